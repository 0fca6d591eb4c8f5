"""`cpu` and `memory` to the resources of a pod's tier."""

from collections.abc import Callable, Mapping
from typing import Any

from cotenant.api import keys
from cotenant.api.amount import whole
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.profile_record import record_of
from cotenant.api.quantity import format_quantity
from cotenant.policy.admission.pods import CONTAINER_LISTS, LIMIT_RANGER, Prepared, is_mirror
from cotenant.policy.qos import KubeClass, Priority, effective_priority, kube_class

_TIER_NAMES = {Priority.BATCH: keys.BATCH_RESOURCES, Priority.MID: (keys.MID_CPU, keys.MID_MEMORY)}


def declared_tier(pod: Object) -> tuple[str, str] | None:
    """Return the names of the tier that the pod is in whatever its containers ask for."""
    return _TIER_NAMES.get(
        effective_priority(labels_of(pod), pod["spec"].get("priority"), KubeClass.BURSTABLE)
    )


def translated(pod: Object) -> Prepared:
    """`spec.overhead` stays as it is: the API server refuses one that differs from the RuntimeClass."""
    spec = pod["spec"]
    names = _TIER_NAMES.get(effective_priority(labels_of(pod), spec.get("priority"), kube_class(spec)))
    if names is None:
        return Prepared(pod)
    warning = (
        f"the pod-level spec.resources cannot hold {names[0]} or {names[1]}, and keeps reserving native "
        "resources; move the amounts to the containers"
    )
    return Prepared(
        _with_containers(pod, lambda each: _in_tier(each, *names)),
        (warning,) if spec.get("resources") else (),
    )


def with_late_containers_translated(pod: Object) -> Object:
    """Translate what other webhooks, such as a service mesh's, have added to a new pod since its profiles did."""
    # A LimitRange that has filled amounts in may also refuse a container without them.
    if not record_of(pod).translated or LIMIT_RANGER in annotations_of(pod) or is_mirror(pod):
        return pod
    if (names := declared_tier(pod)) is None:
        return pod

    def late(container: Object) -> Object:
        resources = container.get("resources") or {}
        asked = {*(resources.get("requests") or ()), *(resources.get("limits") or ())}
        return _in_tier(container, *names) if asked.isdisjoint(names) else container

    return _with_containers(pod, late)


def without_refilled_amounts(pod: Object) -> Object:
    """Drop what a LimitRange has put back into a translated pod, or it would replace the pod's own amounts."""
    if not record_of(pod).translated or (names := declared_tier(pod)) is None:
        return pod
    in_tier = dict(zip(("cpu", "memory"), names, strict=True))

    def own(container: Object) -> Object:
        resources = container.get("resources") or {}
        lists = {
            part: {name: amount for name, amount in amounts.items() if in_tier.get(name) not in amounts}
            for part in ("requests", "limits")
            if (amounts := resources.get(part))
        }
        return container | {"resources": resources | lists} if lists else container

    return _with_containers(pod, own)


def _with_containers(pod: Object, changed: Callable[[Object], Object]) -> Object:
    spec = pod["spec"]
    lists = {part: list(map(changed, spec[part])) for part in CONTAINER_LISTS if spec.get(part)}
    return pod | {"spec": spec | lists}


def _in_tier(container: Object, cpu: str, memory: str) -> Object:
    def renamed(amounts: Mapping[str, Any]) -> Object:
        moved = dict(amounts)
        if "cpu" in moved:
            moved[cpu] = format_quantity(whole(moved.pop("cpu"), scale=1000))
        if "memory" in moved:
            moved[memory] = moved.pop("memory")
        return moved

    resources = container.get("resources") or {}
    limits = renamed(resources.get("limits") or {})
    requests = {name: limits[name] for name in (cpu, memory) if name in limits} | renamed(
        resources.get("requests") or {}
    )
    lists = {part: amounts for part, amounts in (("limits", limits), ("requests", requests)) if amounts}
    return container | {"resources": resources | lists} if lists else container
