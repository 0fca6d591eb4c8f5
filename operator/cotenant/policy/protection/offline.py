"""What a node's agent would decide, from the node's last report in place of a fresh sample."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cotenant.api.amount import Amount, parse_amount
from cotenant.api.eviction import EvictionKind
from cotenant.api.objects import Object
from cotenant.policy.capacity import Sum
from cotenant.policy.measurements import read_measurements
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.protection import eviction, suppression
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.report import read_collecting
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Strategy

_BY_MEMORY_USE = (EvictionKind.BE_MEMORY, EvictionKind.MEMORY)


@dataclass(frozen=True, slots=True)
class Preview:
    allowance: Sum | None = None
    """None while suppression is off or nothing is measured."""
    demands: tuple[eviction.Demand, ...] = ()
    limit: int | None = None
    """The millicores that BE pods get of the allowance."""


def counts_page_cache(nodemetric: Object) -> bool:
    """Eviction never does, so such a report does not show how near it is."""
    return read_collecting(nodemetric.get("spec") or {}).with_page_cache


def preview_of(
    strategy: Strategy, room: Room, pods: Iterable[PodFacts], nodemetric: Object | None
) -> Preview:
    """Raise ValueError for a bad time or quantity in the NodeMetric."""
    status = (nodemetric or {}).get("status") or {}
    measured = read_measurements(status)
    if measured is None or not strategy.suppresses or not room.capacity.cpu:
        return Preview()
    # A report knows pods by name.
    pods = [replace(pod, uid=pod.key) for pod in pods]
    sample = Sample(
        node=measured.node,
        pods={use.key: Amount(use.cpu, use.memory) for use in measured.pods},
        applications={
            each.get("name", ""): parse_amount((each.get("usage") or {}).get("resources"))
            for each in status.get("hostApplicationMetric") or ()
        },
    )
    best_effort = suppression.best_effort_uids(pods)
    allowance = suppression.allowance(strategy, room, sample, best_effort)
    limit = suppression.settled_millicores(
        allowance.total, by_quota=strategy.by_quota, capacity=room.capacity.cpu
    )
    tier_use = sum(use.cpu for key, use in sample.pods.items() if key in best_effort)
    figures = eviction.cpu_figures(pods, sample, tier_use=tier_use, tier_limit=limit)
    scene = eviction.Scene(
        threshold=strategy.threshold, room=room, pods=pods, sample=sample, cpu=(figures, figures)
    )
    unforeseeable = _BY_MEMORY_USE if counts_page_cache(nodemetric or {}) else ()
    kinds = (kind for kind in eviction.working_kinds(strategy.threshold) if kind not in unforeseeable)
    demands = (eviction.demand(kind, scene) for kind in kinds)
    return Preview(allowance, tuple(filter(None, demands)), limit)
