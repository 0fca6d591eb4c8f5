"""What a Node offers for lending, and when a new figure is worth a write."""

import json
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from cotenant.api import keys, offer_note
from cotenant.api.objects import Object
from cotenant.api.offer_note import OfferNote, quantities
from cotenant.api.quantity import LARGEST
from cotenant.policy.lending.capacity import HALTS, Capacity


class Offer(NamedTuple):
    """The lent resources in a Node's status, and its two annotations about them, if it has those."""

    capacity: Mapping[str, int]
    allocatable: Mapping[str, int]
    origin: Mapping[str, int] | None
    note: OfferNote | None = None

    @property
    def offered(self) -> Mapping[str, int]:
        return self.note.offered(self.allocatable) if self.note else self.allocatable

    @property
    def floor(self) -> Mapping[str, int]:
        return self.note.floor if self.note else {}

    @property
    def halted(self) -> str | None:
        return self.note.halted if self.note else None


NO_OFFER = Offer({}, {}, None)


def floor_of(offer: Mapping[str, int], requested: Mapping[str, int]) -> dict[str, int]:
    """Return the figures that a restarting kubelet needs to admit the running pods, where the offer is less."""
    return {name: min(amount, LARGEST) for name, amount in requested.items() if amount > offer.get(name, 0)}


def offer_of(plan: Capacity, floor: Mapping[str, int] | None = None) -> Offer:
    note = OfferNote({}, {}, plan.withheld if plan.withheld in HALTS else None)
    bare = Offer(plan.resources, plan.resources, None if plan.withheld else plan.origin, note)
    return with_floor(bare, floor or {})


def with_floor(held: Offer, floor: Mapping[str, int]) -> Offer:
    """Return the same offer over another floor."""
    offer = held.offered
    note = OfferNote(floor, {name: offer[name] for name in floor if name in offer}, held.halted)
    figures = {**offer, **floor}
    return Offer(figures, figures, held.origin, note if floor or held.halted else None)


def is_urgent(held: Offer, wanted: Offer, threshold: float) -> bool:
    """Return whether a resource appears, goes, or moves by more than `threshold` times what is held."""
    if (held.origin is None) != (wanted.origin is None) or held.capacity != held.allocatable:
        return True
    # A floor is exact: any more lets a new pod in, and any less fails a running one.
    if (held.floor, held.halted) != (wanted.floor, wanted.halted):
        return True
    share = Fraction(str(threshold))
    return any(
        old.keys() != new.keys() or any(abs(new[name] - old[name]) > old[name] * share for name in old)
        for old, new in (
            (held.allocatable, wanted.allocatable),
            (held.offered, wanted.offered),
            (held.origin or {}, wanted.origin or {}),
        )
    )


def status_patch(wanted: Offer) -> Object:
    """Return a merge patch for /status, which takes annotations too. Only a null removes a shared field."""
    origin = None
    if wanted.origin is not None:
        origin = json.dumps({"resources": quantities(wanted.origin)}, separators=(",", ":"), sort_keys=True)
    note = wanted.note.text() if wanted.note else None
    amounts = dict.fromkeys(keys.LENT_RESOURCES) | quantities(wanted.allocatable)
    return {
        "metadata": {"annotations": {keys.ORIGIN_ALLOCATABLE: origin, offer_note.ANNOTATION: note}},
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def describe_change(held: Offer, wanted: Offer) -> str:
    old, new = quantities(held.allocatable), quantities(wanted.allocatable)
    changes = [
        f"{name} from {old.get(name, 'none')} to {new.get(name, 'none')}"
        for name in keys.LENT_RESOURCES
        if old.get(name) != new.get(name)
    ]
    return ", ".join(changes) or f"the annotation {keys.ORIGIN_ALLOCATABLE}"
