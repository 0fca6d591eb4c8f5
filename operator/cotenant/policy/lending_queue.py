"""Pods that wait for a node, and whether one could take the place of a pod that runs on a floor."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cotenant.api.protobuf import Schema
from cotenant.policy.capacity import tenant
from cotenant.policy.lending_records import POD_SCHEMA, spec_object

WAITING_SELECTOR = "spec.nodeName=,status.phase=Pending"
WAITING_SCHEMA: Schema = {
    **POD_SCHEMA,
    "Spec": {
        **POD_SCHEMA["Spec"],
        "nodeSelector": (7, "map<string, string>"),
        "schedulingGates": (38, "repeated bytes"),
    },
    "Status": {"conditions": (2, "repeated Condition")},
    "Condition": {"type": (1, "string"), "status": (2, "string")},
}


class Want(NamedTuple):
    """What a pod needs of a node. Affinities and taints are not read, so it may fit fewer nodes than it seems to."""

    requests: tuple[tuple[str, int], ...]  # Of batch and mid resources.
    node_selector: frozenset[tuple[str, str]]


class WaitingPod(NamedTuple):
    want: Want
    refused: bool  # A scheduler has tried it, and found no node.


def waiting_pod(pod: Any) -> WaitingPod | None:
    """Return None for one that asks for nothing that is lent, or that no scheduler may place."""
    if pod.spec.schedulingGates or pod.metadata.HasField("deletionTimestamp"):
        return None
    requests = tenant({"metadata": {}, "spec": spec_object(pod.spec)}).lent
    if not requests:
        return None
    refused = any((each.type, each.status) == ("PodScheduled", "False") for each in pod.status.conditions)
    return WaitingPod(Want(tuple(requests.items()), frozenset(pod.spec.nodeSelector.items())), refused)


def uncontested(
    floor: Mapping[str, int], offer: Mapping[str, int], labels: Mapping[str, str], wants: Iterable[Want]
) -> dict[str, int]:
    """Return the part of a floor that no waiting pod could use, however many of the node's pods end."""
    figures, kept = {**offer, **floor}, dict(floor)
    for want in wants:
        if not kept:
            break
        if want.node_selector <= labels.items() and all(
            amount <= figures.get(name, 0) for name, amount in want.requests
        ):
            for name, _ in want.requests:
                kept.pop(name, None)
    return kept
