"""Take back what Cotenant has written on objects that stay."""

from collections.abc import Callable, Iterable

from cotenant.api import keys, offer_note
from cotenant.api.objects import Object, annotations_of
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.resources import NODES, Resource
from cotenant.lifecycle.installation import NAME, write_each
from cotenant.policy.lending.node_offer import NO_OFFER, status_patch


def our_status_fields(obj: Object, manager: str = NAME) -> set[str]:
    """Return the status fields that a field manager of ours has written. Koordinator's are not among them."""
    return {
        field.removeprefix("f:")
        for entry in obj["metadata"].get("managedFields", ())
        if entry.get("manager", "").startswith(manager)
        for field in entry.get("fieldsV1", {}).get("f:status", {})
    }


def agents_fields(nodeslo: Object) -> set[str]:
    return our_status_fields(nodeslo, f"{NAME}-agent")


def lending_withdrawn(node: Object, *, inherited: bool) -> Object | None:
    """Return the patch that takes lent capacity off a Node, or None if it has none of that origin.

    The manager never writes a value that is right already, so after a takeover its figures can still be
    under Koordinator's name. Those are `inherited`.
    """
    status = node.get("status", {})
    offered = {*status.get("capacity", ()), *status.get("allocatable", ()), *annotations_of(node)}
    if offered.isdisjoint((*keys.LENT_RESOURCES, keys.ORIGIN_ALLOCATABLE, offer_note.ANNOTATION)):
        return None
    return None if bool(our_status_fields(node)) == inherited else status_patch(NO_OFFER)


async def withdraw_lent_capacity(client: Client, *, inherited: bool) -> None:
    await _patch_statuses(client, NODES, lambda node: lending_withdrawn(node, inherited=inherited))


async def clear_statuses(
    client: Client, resource: Resource, fields_of: Callable[[Object], Iterable[str]]
) -> None:
    """Remove the status fields that nobody keeps true any more."""

    def patch_of(obj: Object) -> Object | None:
        spent = (obj.get("status") or {}).keys() & fields_of(obj)
        return {"status": dict.fromkeys(spent)} if spent else None

    await _patch_statuses(client, resource, patch_of)


async def _patch_statuses(
    client: Client, resource: Resource, patch_of: Callable[[Object], Object | None]
) -> None:
    try:
        patches = {
            obj["metadata"]["name"]: patch async for obj in client.each(resource) if (patch := patch_of(obj))
        }
    except NotFound:
        return  # The CRD is not installed.
    await write_each(patches, lambda name: client.patch(resource, name, patches[name], subresource="status"))
