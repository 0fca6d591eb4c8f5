"""What a pod asks for in total: the scheduler's formula, for every part of Cotenant."""

from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Any, Generic, NamedTuple, TypeVar

from cotenant.api.quantity import Amounts, parse_amounts

Number = TypeVar("Number", int, Fraction)


class Granted(NamedTuple, Generic[Number]):
    """What the status of a container or a pod says that it holds."""

    actual: Mapping[str, Number]
    allocated: Mapping[str, Number]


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


def resized_totals(
    *,
    containers: Iterable[tuple[Hashable, Mapping[str, Number]]],
    init_containers: Iterable[tuple[Hashable, Mapping[str, Number], bool]],
    pod_level: Mapping[str, Number],
    overhead: Mapping[str, Number],
    granted: Mapping[Any, Granted[Number]],
    granted_to_pod: Granted[Number] | None,
    infeasible: bool,
) -> dict[str, Number]:
    """Return `pod_totals` with a resize in progress. Each container comes with its name, the key of `granted`."""
    unused = dict(granted)  # Each status counts once, or containers with one name could multiply the work.

    def held(name: Hashable, spec: Mapping[str, Number]) -> Mapping[str, Number]:
        if (has := unused.pop(name, None)) is None:
            return spec
        return resized_request(spec=spec, actual=has.actual, allocated=has.allocated, infeasible=infeasible)

    actual, allocated = granted_to_pod or (None, {})
    return pod_totals(
        containers=[held(name, spec) for name, spec in containers],
        init_containers=[(held(name, spec) if on else spec, on) for name, spec, on in init_containers],
        pod_level=resized_pod_level(
            spec=pod_level, actual=actual, allocated=allocated, infeasible=infeasible
        ),
        overhead=overhead,
    )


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


def held_requests(pod: Mapping[str, Any]) -> dict[str, Fraction]:
    """Return what the scheduler counts for a pod: until a downsize is done, the old amount."""
    spec, status = pod.get("spec") or {}, pod.get("status") or {}
    statuses = [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]
    return resized_totals(
        containers=[(each.get("name"), _requests(each)) for each in spec.get("containers") or ()],
        init_containers=[
            (each.get("name"), _requests(each), is_sidecar(each)) for each in spec.get("initContainers") or ()
        ],
        pod_level=_requests(spec),
        overhead=parse_amounts(spec.get("overhead")),
        granted={each.get("name"): has for each in statuses if (has := _granted(each))},
        granted_to_pod=_granted(status),
        infeasible=any(
            (each.get("type"), each.get("reason")) == ("PodResizePending", "Infeasible")
            for each in status.get("conditions") or ()
        ),
    )


def _granted(status: Mapping[str, Any]) -> Granted[Fraction] | None:
    if status.get("resources") is None:
        return None
    return Granted(_requests(status), parse_amounts(status.get("allocatedResources")))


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
