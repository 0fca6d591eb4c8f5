"""What a node's agent would decide, from the node's last report in place of a fresh sample."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from cotenant.api.amount import Amount, parse_amount
from cotenant.api.models.eviction import EvictionKind
from cotenant.api.objects import Object
from cotenant.policy.features.cpu_suppression import (
    CPU_SUPPRESSION,
    allowance,
    best_effort_uids,
    settled_millicores,
)
from cotenant.policy.features.eviction import EVICTION, Turns
from cotenant.policy.features.eviction.demands import (
    Demand,
    EvictionInput,
    cpu_figures,
    demand,
    working_kinds,
)
from cotenant.policy.lending.capacity import Sum
from cotenant.policy.measurements import read_measurements
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import Node
from cotenant.policy.node.report import read_collect_policy
from cotenant.policy.node.sample import Sample

_BY_MEMORY_USE = (EvictionKind.BE_MEMORY, EvictionKind.MEMORY)


@dataclass(frozen=True, slots=True)
class Preview:
    allowance: Sum | None = None
    """None while suppression is off or nothing is measured."""
    demands: tuple[Demand, ...] = ()
    limit: int | None = None
    """The millicores that BE pods get of the allowance."""

    def evictions(self, allowed: Collection[str]) -> Iterator[Demand]:
        """Leave out the demands that would wait for another."""
        turns = Turns(allowed)
        for each in self.demands:
            if not turns.must_wait(each.kind):
                turns.take(each.kind)
                yield each


def counts_page_cache(nodemetric: Object) -> bool:
    """Eviction never does, so such a report does not show how near it is."""
    return read_collect_policy(nodemetric.get("spec") or {}).with_page_cache


def by_name(pods: Iterable[PodFacts]) -> list[PodFacts]:
    """A report knows pods by name, so that stands for the UID."""
    return [replace(pod, uid=pod.key) for pod in pods]


def sample_of(nodemetric: Object | None) -> Sample | None:
    """Raise ValueError for a bad time or quantity."""
    status = (nodemetric or {}).get("status") or {}
    measured = read_measurements(status)
    if measured is None:
        return None
    return Sample(
        node=measured.node,
        pods={use.key: Amount(use.cpu, use.memory) for use in measured.pods},
        applications={
            each.get("name", ""): parse_amount((each.get("usage") or {}).get("resources"))
            for each in status.get("hostApplicationMetric") or ()
        },
    )


def preview_of(pods: Iterable[PodFacts], node: Node, nodemetric: Object | None) -> Preview:
    """Raise ValueError for a bad time or quantity in the NodeMetric."""
    settings, threshold = node.settings.of(CPU_SUPPRESSION), node.settings.of(EVICTION)
    sample, capacity, pods = sample_of(nodemetric), node.facts.capacity.cpu, by_name(pods)
    if sample is None or not settings.is_on or not capacity:
        return Preview()
    best_effort = best_effort_uids(pods)
    allowed = allowance(node, sample, best_effort)
    limit = settled_millicores(allowed.total, by_quota=settings.by_quota, capacity=capacity)
    tier_use = sum(use.cpu for key, use in sample.pods.items() if key in best_effort)
    figures = cpu_figures(pods, sample, tier_use=tier_use, tier_limit=limit)
    given = EvictionInput(
        threshold=threshold, node=node.facts, pods=pods, sample=sample, cpu=(figures, figures)
    )
    unforeseeable = _BY_MEMORY_USE if counts_page_cache(nodemetric or {}) else ()
    demands = (demand(kind, given) for kind in working_kinds(threshold) if kind not in unforeseeable)
    return Preview(allowed, tuple(filter(None, demands)), limit)
