"""hack/release.py builds the real wheel and chart. What needs Docker or a remote service is only recorded."""

import os
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from cotenant.sandbox.release import Release
from cotenant.sandbox.tools import ensure_tools, run_tool

SCRIPT = Path(__file__).parents[2] / "hack" / "release.py"
VERSION = version("cotenant")
TAG, REPOSITORY = f"v{VERSION}", "registry.example.com/team/cotenant"
STAND_IN = """#!/bin/sh
call="$(basename "$0") $*"
case "$call" in "helm lint"* | "helm package"*) exec "$HELM" "$@" ;; esac
echo "$call" | head -n 1 >> "$CALLS"
case "$call" in "gh release view"*) test -n "$RELEASED" ;; *"${FAIL:-nothing}"*) exit 1 ;; esac
"""


@pytest.fixture
def release(tmp_path):
    """Runs the script, and returns its error and the calls that it made."""
    (tmp_path / "bin").mkdir()
    for name in ("docker", "gh", "helm"):
        (tmp_path / "bin" / name).write_text(STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)
    calls = tmp_path / "calls"

    def run(step, tag=TAG, repository="registry.example.com/Team/cotenant", **env):
        calls.write_text("")
        env |= {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "HELM": ensure_tools() / "helm"}
        command = [sys.executable, SCRIPT, step, tag, repository, "--folder", tmp_path / "out"]
        done = subprocess.run(
            command, env=os.environ | env | {"CALLS": calls}, capture_output=True, text=True
        )
        return done.stderr if done.returncode else None, calls.read_text().splitlines()

    return run


def test_the_chart_names_the_image_and_nothing_is_announced_before_it_is_there(release, tmp_path):
    out, image = tmp_path / "out", f"{REPOSITORY}:{VERSION}"
    chart, wheel = out / f"cotenant-{VERSION}.tgz", out / f"cotenant-{VERSION}-py3-none-any.whl"
    building = f"docker buildx build --platform=linux/amd64,linux/arm64 --tag={image}"
    assert release("build") == (None, [f"{building} ."])
    packaged = Release.parse(run_tool("helm", "template", chart))
    assert packaged.pod_spec("agent")["containers"][0]["image"] == image
    with zipfile.ZipFile(wheel) as archive:
        assert "cotenant/sandbox/chart/Chart.yaml" in archive.namelist()
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=out, check=True)

    error, (asked, pushed, chart_pushed, announced) = release("publish")
    assert (error, pushed) == (None, f"{building} --push .")
    assert chart_pushed == f"helm push {chart} oci://{REPOSITORY}/charts"
    assert announced.startswith(f"gh release create {TAG} {chart} {wheel} {out / 'SHA256SUMS'} --verify-tag")

    error, calls = release("publish", FAIL="--push")
    assert ("exit status 1" in error, calls) == (True, [asked, pushed])
    error, calls = release("publish", RELEASED="yes")
    assert ("is released" in error, calls) == (True, [asked])
    wheel.write_text("damaged")
    error, calls = release("publish")
    assert ("no whole build" in error, calls) == (True, [])


@pytest.mark.parametrize(
    ("step", "arguments", "complaint"),
    [
        ("build", {"tag": "v99.0.0"}, f"pyproject.toml: version is {VERSION}, and the tag is v99.0.0"),
        ("build", {"tag": f"{TAG}-rc.1"}, "not of the form v1.2.3"),
        ("build", {"repository": "/team/cotenant"}, "set the variable REGISTRY"),
        ("publish", {}, "run `build` first"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(release, step, arguments, complaint):
    error, calls = release(step, **arguments)
    assert (complaint in error, calls) == (True, [])
