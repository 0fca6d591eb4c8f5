"""The Node annotation that says where a Node's batch and mid figures are no offer, and why lending is halted."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from cotenant.api import keys
from cotenant.api.amount import whole
from cotenant.api.objects import Object, annotations_of
from cotenant.api.parsing.documents import InvalidDocument, parse_json
from cotenant.api.quantity import InvalidQuantity, format_quantity

ANNOTATION = "cotenant.dev/offer"
VERSION = 1
MAX_CHARS = 4096


class OfferNote(NamedTuple):
    floor: Mapping[str, int]
    """The figures that only cover the requests of running pods."""
    offer: Mapping[str, int]
    """What is offered of those resources. One that is withdrawn is absent."""
    halted: str | None = None

    def text(self) -> str:
        parts = {"floor": quantities(self.floor), "offer": quantities(self.offer), "halted": self.halted}
        document = {"version": VERSION} | {name: part for name, part in parts.items() if part}
        return json.dumps(document, separators=(",", ":"), sort_keys=True)

    def offered(self, allocatable: Mapping[str, int]) -> dict[str, int]:
        """A floor counts only while the Node holds that very figure: another manager leaves the note behind."""
        return {
            name: self.offer[name] if self.floor.get(name) == amount else amount
            for name, amount in allocatable.items()
            if name in self.offer or self.floor.get(name) != amount
        }


def read_note(text: str | None) -> OfferNote | None:
    """One that cannot be read says nothing. It equals no note that we write, and so is replaced."""
    if text is None:
        return None
    try:
        document = parse_json(text, max_chars=MAX_CHARS)
        if document["version"] == VERSION and isinstance(halted := document.get("halted"), str | None):
            floor, offer = (lent_amounts(document.get(part, {})) for part in ("floor", "offer"))
            return OfferNote(floor, offer, halted)
    except (InvalidDocument, InvalidQuantity, LookupError, TypeError):
        pass
    return OfferNote({}, {})


def note_of(node: Object) -> OfferNote:
    return read_note(annotations_of(node).get(ANNOTATION)) or OfferNote({}, {})


def offered(node: Object) -> dict[str, int]:
    """Return what a Node offers, by batch or mid resource. A floor is no offer."""
    return note_of(node).offered(lent_amounts((node.get("status") or {}).get("allocatable") or {}))


def lent_amounts(resources: Mapping[str, Any]) -> dict[str, int]:
    return {name: whole(resources[name]) for name in keys.LENT_RESOURCES if name in resources}


def quantities(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: format_quantity(amount, binary=name.endswith("memory")) for name, amount in amounts.items()}
