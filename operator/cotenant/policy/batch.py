"""What a Batch or Mid pod's containers come to together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from cotenant.api import keys
from cotenant.api.batch_spec import BatchFigures, BatchSpec, ContainerKind
from cotenant.api.node.cgroup_files import CFS_PERIOD_US
from cotenant.api.quantity import parse_amounts
from cotenant.policy.requests import pod_totals

SMALLEST_QUOTA_US = 1000  # The kernel takes no less.


def cfs_quota_us(millicores: int) -> int:
    return max(millicores * CFS_PERIOD_US // 1000, SMALLEST_QUOTA_US)


@dataclass(frozen=True, slots=True)
class Share:
    """One container's part in its pod."""

    name: str
    kind: ContainerKind
    lent: BatchFigures | None
    """Its batch and mid figures, if it has any."""
    native: BatchFigures

    @property
    def figures(self) -> BatchFigures:
        return _first_given(self.lent or BatchFigures(), self.native)


def shares_of(spec: BatchSpec) -> list[Share]:
    if not spec.members:
        return [Share(each.name, each.kind, each.figures, BatchFigures()) for each in spec.containers]
    batch = {each.name: each.figures for each in spec.containers}
    found = []
    for member in spec.members:
        lent = member.resources.mid
        if member.name in batch:
            lent = _first_given(batch[member.name], lent or BatchFigures())
        found.append(Share(member.name, member.kind, lent, member.resources.native))
    return found


def batch_requests(spec: BatchSpec) -> BatchFigures:
    """Return what the scheduler counts of the two batch resources, without overhead."""
    totals = _totals(shares_of(replace(spec, members=())))
    return BatchFigures(cpu_request=totals.cpu_request, memory_request=totals.memory_request)


def pod_figures(spec: BatchSpec, *, ratio: Fraction = Fraction(1)) -> BatchFigures:
    """Return the pod's effective figures over all its containers, without its overhead.

    As in Kubernetes, one container with no limit leaves the pod with none, unless `spec.resources` has one.
    Ordinary CPU limits are multiplied by `ratio`, so that they are still covered when the sum is divided by it.
    """

    def scaled(native: BatchFigures) -> BatchFigures:
        return replace(native, cpu_limit=native.cpu_limit and math.ceil(native.cpu_limit * ratio))

    shares = [replace(each, native=scaled(each.native)) for each in shares_of(spec)]
    totals, own = _totals(shares), scaled(spec.pod_level.native)

    def limit(figure: Callable[[BatchFigures], int | None]) -> int | None:
        if figure(own) or all(figure(each.figures) for each in shares):
            return max(figure(own) or 0, figure(totals) or 0) or None
        return None

    return BatchFigures(
        cpu_request=max(totals.cpu_request, own.cpu_request),
        cpu_limit=limit(lambda figures: figures.cpu_limit),
        memory_request=max(totals.memory_request, own.memory_request),
        memory_limit=limit(lambda figures: figures.memory_limit),
    )


def guest_figures(spec: BatchSpec) -> BatchFigures:
    """Return the limits that a VM needs room for. A container that asks for nothing lives in the VM's base."""
    shares = shares_of(spec)
    totals, whole = _totals(shares), pod_figures(spec)

    def limit(figure: Callable[[BatchFigures], int | None]) -> int | None:
        if not any(each.lent and figure(each.lent) for each in shares):
            return None  # The runtime's own sum of the ordinary limits is right.
        is_open = any(each.lent and not figure(each.figures) for each in shares)
        is_lasting = any(each.kind != "init" and figure(each.figures) for each in shares)
        return figure(whole) or (figure(totals) if is_lasting and not is_open else None)

    return BatchFigures(
        cpu_limit=limit(lambda figures: figures.cpu_limit),
        memory_limit=limit(lambda figures: figures.memory_limit),
    )


def overhead_figures(spec: BatchSpec) -> BatchFigures:
    """Return what the RuntimeClass adds, as both request and limit. A batch amount wins over a native one."""
    amounts = parse_amounts(spec.overhead)
    cpu = max(math.ceil(amounts.get(keys.BATCH_CPU, amounts.get("cpu", 0) * 1000)), 0)
    memory = max(math.ceil(amounts.get(keys.BATCH_MEMORY, amounts.get("memory", 0))), 0)
    return BatchFigures(cpu_request=cpu, cpu_limit=cpu, memory_request=memory, memory_limit=memory)


def _totals(shares: Sequence[Share]) -> BatchFigures:
    """Sum by Kubernetes' rule. A missing limit counts as 0."""

    def amounts(share: Share) -> dict[str, int]:
        figures = share.figures
        return {name: getattr(figures, name) or 0 for name in BatchFigures.__slots__}

    return BatchFigures(
        **pod_totals(
            containers=[amounts(each) for each in shares if each.kind == "container"],
            init_containers=[(amounts(e), e.kind == "sidecar") for e in shares if e.kind != "container"],
        )
    )


def _first_given(one: BatchFigures, other: BatchFigures) -> BatchFigures:
    return BatchFigures(
        cpu_request=one.cpu_request or other.cpu_request,
        cpu_limit=one.cpu_limit or other.cpu_limit,
        memory_request=one.memory_request or other.memory_request,
        memory_limit=one.memory_limit or other.memory_limit,
    )
