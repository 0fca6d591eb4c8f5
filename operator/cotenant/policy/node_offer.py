"""What a Node offers for lending, and when a new figure is worth a write."""

import json
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from cotenant.api import keys
from cotenant.api.objects import Object
from cotenant.api.quantity import format_quantity
from cotenant.policy.capacity import Capacity


class Offer(NamedTuple):
    """The lent resources in a Node's status, and those in its annotation, if it has one."""

    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]
    origin: Mapping[str, int] | None


NO_OFFER = Offer({}, {}, None)


def offer_of(plan: Capacity) -> Offer:
    return NO_OFFER if plan.withheld else Offer(plan.resources, plan.resources, plan.origin)


def is_urgent(held: Offer, wanted: Offer, threshold: float) -> bool:
    """Return whether a resource appears, goes, or moves by more than `threshold` times what is held."""
    if (held.origin is None) != (wanted.origin is None) or held.capacity != held.allocatable:
        return True
    share = Fraction(str(threshold))
    return any(
        old.keys() != new.keys() or any(abs(new[name] - old[name]) > old[name] * share for name in old)
        for old, new in ((held.allocatable, wanted.allocatable), (held.origin or {}, wanted.origin or {}))
    )


def status_patch(wanted: Offer) -> Object:
    """Return a merge patch for /status, which takes annotations too. Only a null removes a shared field."""
    origin = None
    if wanted.origin is not None:
        origin = json.dumps({"resources": _quantities(wanted.origin)}, separators=(",", ":"), sort_keys=True)
    amounts = dict.fromkeys(keys.LENT_RESOURCES) | _quantities(wanted.allocatable)
    return {
        "metadata": {"annotations": {keys.ORIGIN_ALLOCATABLE: origin}},
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def describe_change(held: Offer, wanted: Offer) -> str:
    old, new = _quantities(held.allocatable), _quantities(wanted.allocatable)
    changes = [
        f"{name} from {old.get(name, 'none')} to {new.get(name, 'none')}"
        for name in keys.LENT_RESOURCES
        if old.get(name) != new.get(name)
    ]
    return ", ".join(changes) or f"the annotation {keys.ORIGIN_ALLOCATABLE}"


def _quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: format_quantity(amount, binary=name.endswith("memory")) for name, amount in amounts.items()}
