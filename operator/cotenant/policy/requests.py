"""What a pod asks for in total: the scheduler's formula, for every part of Cotenant."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, TypeVar

from cotenant.api.quantity import Amounts, parse_amounts

Number = TypeVar("Number", int, Fraction)


def pod_totals(
    *,
    containers: Iterable[Mapping[str, Number]],
    init_containers: Iterable[tuple[Mapping[str, Number], bool]] = (),
    pod_level: Mapping[str, Number] | None = None,
    overhead: Mapping[str, Number] | None = None,
) -> dict[str, Number]:
    """Return the most that the pod needs at any one time, by resource.

    `init_containers` holds, in the order of the spec, each one's amounts and whether it is a sidecar.
    """
    sidecars: dict[str, Number] = {}
    init_peak: dict[str, Number] = {}
    for amounts, is_sidecar in init_containers:
        # Only its own resources: for any other, the sidecars' final sum is at least as large.
        for name, amount in amounts.items():
            held = sidecars.get(name, 0) + amount
            if is_sidecar:
                sidecars[name] = held
            else:
                init_peak[name] = max(init_peak.get(name, held), held)
    totals: dict[str, Number] = _largest([_sum([sidecars, _sum(containers)]), init_peak])
    totals.update(
        (name, amount)
        for name, amount in (pod_level or {}).items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    )
    return _sum([totals, overhead or {}])


def resized_request(
    *,
    spec: Mapping[str, Number],
    actual: Mapping[str, Number],
    allocated: Mapping[str, Number],
    infeasible: bool,
) -> dict[str, Number]:
    """Return what a container holds during an in-place resize. A resize that can never happen holds nothing."""
    return _largest([actual, allocated] if infeasible else [spec, actual, allocated])


def resized_pod_level(
    *,
    spec: Mapping[str, Number],
    actual: Mapping[str, Number] | None,
    allocated: Mapping[str, Number],
    infeasible: bool,
) -> Mapping[str, Number]:
    """Return what pod-level requests hold during a resize. `actual` is None where the status has none.

    The status of a pod sums up its containers too, so it counts only for resources that the spec names.
    """
    if actual is None:
        return spec
    held = resized_request(spec=spec, actual=actual, allocated=allocated, infeasible=infeasible)
    return {name: held.get(name, amount) for name, amount in spec.items()}


def is_sidecar(init_container: Mapping[str, Any]) -> bool:
    return init_container.get("restartPolicy") == "Always"


def pod_requests(spec: Mapping[str, Any]) -> dict[str, Fraction]:
    """Return the total requests of a pod's spec, leaving a resize in progress aside."""
    return pod_totals(
        containers=[_requests(container) for container in spec.get("containers") or ()],
        init_containers=[(_requests(each), is_sidecar(each)) for each in spec.get("initContainers") or ()],
        pod_level=_requests(spec),
        overhead=parse_amounts(spec.get("overhead")),
    )


def _requests(holder: Mapping[str, Any]) -> Amounts:
    return parse_amounts((holder.get("resources") or {}).get("requests"))


def _sum(lists: Iterable[Mapping[str, Number]]) -> dict[str, Number]:
    total: dict[str, Number] = {}
    for amounts in lists:
        for name, amount in amounts.items():
            total[name] = total[name] + amount if name in total else amount
    return total


def _largest(lists: Iterable[Mapping[str, Number]]) -> dict[str, Number]:
    largest: dict[str, Number] = {}
    for amounts in lists:
        for name, amount in amounts.items():
            largest[name] = max(largest.get(name, amount), amount)
    return largest
