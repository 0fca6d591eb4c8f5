"""Build and publish a release from its tag: `release.py build|publish TAG REPOSITORY`.

`build` publishes nothing, and `publish` only what `build` has left. docs/public-surface.md has the rest.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import yaml

from cotenant.sandbox.tools import ensure_tools

ROOT = Path(__file__).parents[1]
CHART = ROOT / "charts" / "cotenant"
PLATFORMS = "linux/amd64,linux/arm64"
SUMS = "SHA256SUMS"

_REPOSITORY = re.compile(r"[a-z0-9][a-z0-9.-]*(:[0-9]+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)+")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Release:
    version: str
    repository: str
    folder: Path

    @property
    def image(self) -> str:
        return f"{self.repository}:{self.version}"

    @property
    def chart(self) -> Path:
        return self.folder / f"cotenant-{self.version}.tgz"

    @property
    def wheel(self) -> Path:
        return self.folder / f"cotenant-{self.version}-py3-none-any.whl"

    def sums(self) -> str:
        files = (self.chart, self.wheel)
        return "".join(f"{hashlib.sha256(each.read_bytes()).hexdigest()}  {each.name}\n" for each in files)


def release_of(tag: str, repository: str, folder: Path) -> Release:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    versions = {
        "pyproject.toml: version": tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"],
        "Chart.yaml: version": chart["version"],
        "Chart.yaml: appVersion": chart["appVersion"],
    }
    # Python and Helm spell a pre-release differently, so one tag could not name both.
    if not re.fullmatch(r"v[0-9]+\.[0-9]+\.[0-9]+", tag):
        raise Refused(f"the tag {tag!r} is not of the form v1.2.3")
    for field, version in versions.items():
        if f"v{version}" != tag:
            raise Refused(f"{field} is {version}, and the tag is {tag}; make them agree, and tag again")
    # An owner's name may have capitals, and an image's may not.
    if not _REPOSITORY.fullmatch(repository.lower()):
        raise Refused(
            f"{repository!r} is not HOST/PATH; in a workflow, set the variable REGISTRY to the host"
        )
    return Release(tag[1:], repository.lower(), folder.absolute())


def run(*command: str | Path) -> None:
    # The sandbox's Helm serves where there is no other.
    path = os.pathsep.join((os.environ["PATH"], str(ensure_tools())))
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)


def build_image(release: Release, *flags: str) -> None:
    run("docker", "buildx", "build", f"--platform={PLATFORMS}", f"--tag={release.image}", *flags, ".")


def build(release: Release) -> None:
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={release.folder}")
    with tempfile.TemporaryDirectory() as scratch:
        chart = Path(shutil.copytree(CHART, Path(scratch) / "cotenant"))
        # As text, to keep the comments. No digest is pinned, since it would overrule a user's image.tag.
        values = chart / "values.yaml"
        values.write_text(
            values.read_text().replace("repository: cotenant", f"repository: {release.repository}")
        )
        run("helm", "lint", "--strict", chart)
        run("helm", "package", chart, f"--destination={release.folder}")
    build_image(release)
    (release.folder / SUMS).write_text(release.sums())


def publish(release: Release) -> None:
    """The image goes first, and the announcement last, so that nothing public names what is not there."""
    sums = release.folder / SUMS
    if not all(map(Path.exists, (sums, release.chart, release.wheel))) or sums.read_text() != release.sums():
        raise Refused(f"{release.folder} holds no whole build of {release.version}; run `build` first")
    tag = f"v{release.version}"
    if subprocess.run(["gh", "release", "view", tag], cwd=ROOT, capture_output=True).returncode == 0:
        raise Refused(f"{tag} is released, and its image must not change; tag a new version")
    build_image(release, "--push")
    charts = f"oci://{release.repository}/charts"
    run("helm", "push", release.chart, charts)
    notes = f"Image: `{release.image}`\n\nChart: `{charts}/cotenant`, version `{release.version}`"
    files = (release.chart, release.wheel, sums)
    run("gh", "release", "create", tag, *files, "--verify-tag", "--generate-notes", f"--notes={notes}")


def main() -> None:
    steps = {"build": build, "publish": publish}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("tag", help="such as v1.2.3")
    parser.add_argument("repository", help="of the image, such as registry.example.com/team/cotenant")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "release")
    arguments = parser.parse_args()
    try:
        steps[arguments.step](release_of(arguments.tag, arguments.repository, arguments.folder))
    except (Refused, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
