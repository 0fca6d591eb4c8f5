"""Everything that the features want for a pod, and for its node. The agent and `explain` both start here."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from cotenant.api.node import cgroup_files as files
from cotenant.api.node.explanation import Setting
from cotenant.api.node.journal import FILES, OVERLAY
from cotenant.policy.features import FEATURES
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import NODE, POD, Feature, File, Node, Notice, Owner, Reason, Want
from cotenant.policy.node.sample import Sample

Contain = Callable[[Feature[Any]], AbstractContextManager[object]]
"""What each call of a feature runs in. The agent catches exceptions there, and a command lets them through."""


@dataclass(frozen=True, slots=True)
class PodPlan:
    facts: PodFacts
    wants: list[Want]
    notices: list[Notice]

    def values(self, owner: Owner = POD) -> dict[str, str]:
        return values_of(self.wants, owner)

    def setting(self, want: Want) -> Setting:
        owner = self.facts.key if want.owner == POD else f"{self.facts.key}/{want.owner.name}"
        return want.reason.of(owner, want.file.name, want.value)


def plan_pod(pod: PodFacts, node: Node, contain: Contain = nullcontext) -> PodPlan:
    found: list[Want | Notice] = []
    for feature in FEATURES:
        with contain(feature):
            found += list(feature.plan_pod(node.settings.of(feature), pod, node))
    owners = (POD, *(Owner("container", each.name) for each in pod.containers))
    return PodPlan(pod, _in_order(found, owners), [each for each in found if isinstance(each, Notice)])


def plan_node(
    pods: Sequence[PodFacts], node: Node, sample: Sample | None = None, contain: Contain = nullcontext
) -> list[Want]:
    found: list[Want] = []
    for feature in FEATURES:
        with contain(feature):
            found += list(feature.plan_node(node.settings.of(feature), pods, node, sample))
    in_tiers = _in_order(
        (each for each in found if each.owner != NODE), (Owner("tier", each) for each in files.TIERS)
    )
    return in_tiers + [each for each in found if each.owner == NODE]


def values_of(wants: Iterable[Want], owner: Owner) -> dict[str, str]:
    return {want.file.name: want.value for want in wants if want.owner == owner and want.file.backend}


def node_setting(want: Want) -> Setting:
    return want.reason.of(want.owner.name, want.file.name, want.value)


def why_overlaid(name: str, pod: PodFacts | None, node: Node) -> Reason | None:
    return next(filter(None, (feature.why_overlaid(name, pod, node) for feature in FEATURES)), None)


def declared_files() -> list[File]:
    return [file for feature in FEATURES for file in feature.files]


def user_of(backend: str) -> Feature[Any] | None:
    return next((feature for feature in FEATURES for file in feature.files if file.backend == backend), None)


def is_probed(file: File) -> bool:
    return file.backend in (FILES, OVERLAY)


def _in_order(found: Iterable[Want | Notice], owners: Iterable[Owner]) -> list[Want]:
    """By owner, and then the overlays as they came."""
    by_owner: dict[Owner, list[Want]] = {owner: [] for owner in owners}
    overlays: list[Want] = []
    for each in found:
        if isinstance(each, Want):
            (overlays if each.file.backend == OVERLAY else by_owner.setdefault(each.owner, [])).append(each)
    return [want for wants in (*by_owner.values(), overlays) for want in wants]
