"""Write the CRDs from the models, or with --check say which files are out of date."""

import sys

import yaml
from generated import ROOT, write_or_check

from cotenant.api.models import colocation_profile, membercluster, nodemetric, nodeslo

# Helm reads no file outside the chart, and a wheel holds no links, so the chart has copies.
FOLDERS = (ROOT / "crds", ROOT / "charts/cotenant/files/crds")
HEADER = "# Generated from operator/cotenant/api by `make crds`. Do not edit.\n"


class Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def main() -> int:
    texts = {}
    for crd in (nodeslo.crd(), nodemetric.crd(), colocation_profile.crd(), membercluster.crd()):
        text = HEADER + yaml.dump(crd, Dumper=Dumper, sort_keys=False, width=120)
        texts |= {folder / f"{crd['metadata']['name']}.yaml": text for folder in FOLDERS}
    return write_or_check(texts, make_target="crds")


if __name__ == "__main__":
    sys.exit(main())
