"""The Node annotations that take capacity out of lending."""

from typing import NamedTuple

from pydantic import Field

from cotenant.api import keys
from cotenant.api.amount import Amount, parse_amount, whole
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.models.schema import Model, Quantity
from cotenant.api.node.id_list import parse_id_list
from cotenant.api.objects import Object
from cotenant.api.parsing.documents import InvalidDocument, parse_json
from cotenant.api.parsing.validation import conform

MAX_ANNOTATION_CHARS = 64 * 1024
HIGHEST_CPU = 8191  # The most that a kernel can be built for.


class _Reservation(Model):
    resources: dict[str, Quantity] | None = None
    reserved_cpus: str | None = Field(None, alias="reservedCPUs")
    apply_policy: str | None = None  # For the scheduler.


class _Allocation(Model):
    priority: str | None = None
    resources: dict[str, Quantity] | None = None


class _Allocations(Model):
    allocations: list[_Allocation] | None = None


class Reservation(NamedTuple):
    amount: Amount = Amount()
    cpus: tuple[int, ...] = ()


def parse_reservation(text: str, *, node: str, doubts: list[InvalidField] | None = None) -> Reservation:
    """The number of reserved CPUs, where they are listed, replaces `resources.cpu`. Raises InvalidField."""
    document = read_node_annotation(text, _Reservation, node=node, key=keys.NODE_RESERVATION, doubts=doubts)
    try:
        cpus = parse_id_list(document.get("reservedCPUs", ""), highest=HIGHEST_CPU)
    except ValueError as error:
        remedy = 'write a list such as "0-3,8"'
        raise _ignored(node, keys.NODE_RESERVATION, f"reservedCPUs: {error}", remedy) from None
    amount = parse_amount(document.get("resources"))
    return Reservation(amount._replace(cpu=len(cpus) * 1000) if cpus else amount, cpus)


def parse_third_party_batch(text: str, *, node: str) -> Amount:
    """Return the batch resources that other schedulers have taken. Raises InvalidField."""
    document = read_node_annotation(text, _Allocations, node=node, key=keys.THIRD_PARTY_ALLOCATIONS)
    taken = [
        each.get("resources", {})
        for each in document.get("allocations", ())
        if each.get("priority") == "koord-batch"
    ]
    return Amount(*(sum(whole(each.get(name, 0)) for each in taken) for name in keys.BATCH_RESOURCES))


def read_node_annotation(
    text: str, model: type[Model], *, node: str, key: str, doubts: list[InvalidField] | None = None
) -> Object:
    """Return an annotation's JSON in the model's spelling, or raise InvalidField for its first mistake.

    The first field or value that the model does not know is added to `doubts`.
    """
    try:
        conformed = conform(parse_json(text, max_chars=MAX_ANNOTATION_CHARS), model)
    except InvalidDocument as error:
        raise _ignored(node, key, error.cause, error.remedy) from None
    if conformed.errors:
        first = conformed.errors[0]
        raise _ignored(node, key, f"{first.path}: {first.cause}" if first.path else first.cause, first.remedy)
    if doubts is not None and conformed.warnings:
        first = conformed.warnings[0]
        doubts.append(_mistake(node, key, f"{first.path}: {first.cause}", first.remedy))
    return conformed.value


def _ignored(node: str, key: str, cause: str, remedy: str) -> InvalidField:
    return _mistake(node, key, f"{cause}, so the annotation is ignored", remedy)


def _mistake(node: str, key: str, cause: str, remedy: str) -> InvalidField:
    return InvalidField(obj=f"Node {node}", field=f"annotation {quoted(key)}", cause=cause, remedy=remedy)
