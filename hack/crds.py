"""Write the CRDs from the models, or with --check say which files are out of date."""

import sys
from pathlib import Path

import yaml

from cotenant.api import colocation_profile, membercluster, nodemetric, nodeslo

ROOT = Path(__file__).resolve().parent.parent
# Helm reads no file outside the chart, and a wheel holds no links, so the chart has copies.
FOLDERS = (ROOT / "crds", ROOT / "charts/cotenant/files/crds")
HEADER = "# Generated from operator/cotenant/api by `make crds`. Do not edit.\n"


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def main() -> int:
    stale = []
    for crd in (nodeslo.crd(), nodemetric.crd(), colocation_profile.crd(), membercluster.crd()):
        text = HEADER + yaml.dump(crd, Dumper=Dumper, sort_keys=False, width=120)
        for path in (folder / f"{crd['metadata']['name']}.yaml" for folder in FOLDERS):
            if path.exists() and path.read_text() == text:
                continue
            if "--check" in sys.argv:
                stale.append(path)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
    for path in stale:
        print(f"{path.relative_to(ROOT)} is out of date; run `make crds`", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
