"""From the protobuf of a Node or Pod to its share of the sums.

Parsing is cheap, and touching the result from Python is dear. So an object is cut down to the fields
that its share depends on, and those bytes look the share up. The replicas of a workload all hit.
"""

import math
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from cotenant.api.protobuf import message_classes
from cotenant.api.quantity import InvalidQuantity, parse_quantity
from cotenant.fleet.memo import Memo
from cotenant.kube.protobuf_decoder import ProtobufDecoder, SlimKind
from cotenant.policy.requests import pod_totals, resized_request
from cotenant.policy.summary import MILLI, Share, is_resource_name, node_share, pod_share

# An object beyond these limits is counted, but its resources are left out.
MAX_SLIM_BYTES = 64 << 10
MAX_CONTAINERS = 256
MAX_POD_NAMES = 64
MAX_AMOUNT = 2**63 - 1  # What Kubernetes itself can count.

# A resource list is a map on the wire. Left as its entries' bytes, each of them is parsed only once.
_RESOURCE_LIST = "repeated bytes"
_ENTRY = message_classes(
    "resources",
    {"Entry": {"name": (1, "string"), "amount": (2, "Quantity")}, "Quantity": {"text": (1, "string")}},
)["Entry"]

POD = SlimKind(
    "Pod",
    {
        "Pod": {"metadata": (1, "Metadata"), "spec": (2, "Spec"), "status": (3, "Status")},
        "Spec": {
            "containers": (2, "repeated Container"),
            "nodeName": (10, "string"),
            "initContainers": (20, "repeated Container"),
            "overhead": (32, _RESOURCE_LIST),
            "resources": (40, "Resources"),
        },
        "Container": {"name": (1, "string"), "resources": (8, "Resources"), "restartPolicy": (24, "string")},
        "Resources": {"requests": (2, _RESOURCE_LIST)},
        "Status": {
            "phase": (1, "string"),
            "conditions": (2, "repeated Condition"),
            "containerStatuses": (8, "repeated ContainerStatus"),
            "initContainerStatuses": (10, "repeated ContainerStatus"),
        },
        "Condition": {"type": (1, "string"), "reason": (5, "string")},
        "ContainerStatus": {
            "name": (1, "string"),
            "allocatedResources": (10, _RESOURCE_LIST),
            "resources": (11, "Resources"),
        },
    },
)
NODE = SlimKind(
    "Node",
    {
        "Node": {"metadata": (1, "Metadata"), "status": (3, "Status")},
        "Status": {"allocatable": (2, _RESOURCE_LIST), "conditions": (4, "repeated Condition")},
        "Condition": {"type": (1, "string"), "status": (2, "string")},
    },
)


class _Unreadable(Exception):
    """An object's resources are malformed or beyond the limits."""


def _pod_record(pod: Any) -> Share:
    pod.ClearField("metadata")
    spec = pod.spec
    if bound := spec.nodeName:
        spec.nodeName = "-"  # Only whether there is one matters.
    slim = pod.SerializeToString()
    if len(slim) > MAX_SLIM_BYTES:
        return pod_share(phase=pod.status.phase, bound=bool(bound), requests=None)
    return _pod_shares[slim]


def _node_record(node: Any) -> Share:
    node.ClearField("metadata")
    slim = node.SerializeToString()
    return _node_shares[slim] if len(slim) <= MAX_SLIM_BYTES else node_share(ready=False, allocatable=None)


def _read_pod(slim: bytes) -> Share:
    pod = POD.messages["Pod"].FromString(slim)
    try:
        requests = _pod_requests(pod.spec, pod.status)
    except _Unreadable:
        requests = None
    return _shared(pod_share(phase=pod.status.phase, bound=bool(pod.spec.nodeName), requests=requests))


def _read_node(slim: bytes) -> Share:
    status = NODE.messages["Node"].FromString(slim).status
    ready = any(each.type == "Ready" and each.status == "True" for each in status.conditions)
    try:
        return _shared(node_share(ready=ready, allocatable=_amounts(status.allocatable)))
    except _Unreadable:
        return node_share(ready=ready, allocatable=None)


def _pod_requests(spec: Any, status: Any) -> dict[str, int]:
    statuses = [*status.containerStatuses, *status.initContainerStatuses]
    if max(len(spec.containers) + len(spec.initContainers), len(statuses)) > MAX_CONTAINERS:
        raise _Unreadable
    resizable = {each.name: each for each in statuses if each.HasField("resources")}
    infeasible = any(
        each.type == "PodResizePending" and each.reason == "Infeasible" for each in status.conditions
    )

    def request(container: Any, *, runs_on: bool) -> dict[str, int]:
        wanted = _amounts(container.resources.requests)
        # Each status counts once, or containers with one name could multiply the work.
        if not runs_on or (state := resizable.pop(container.name, None)) is None:
            return wanted
        actual, allocated = _amounts(state.resources.requests), _amounts(state.allocatedResources)
        return resized_request(spec=wanted, actual=actual, allocated=allocated, infeasible=infeasible)

    containers = [request(each, runs_on=True) for each in spec.containers]
    sidecars = [each.restartPolicy == "Always" for each in spec.initContainers]
    inits = [request(each, runs_on=on) for each, on in zip(spec.initContainers, sidecars, strict=True)]
    pod_level, overhead = _amounts(spec.resources.requests), _amounts(spec.overhead)
    if len(set(overhead).union(pod_level, *containers, *inits)) > MAX_POD_NAMES:
        raise _Unreadable
    return pod_totals(
        containers=containers,
        init_containers=zip(inits, sidecars, strict=True),
        pod_level=pod_level,
        overhead=overhead,
    )


def _amounts(entries: Iterable[bytes]) -> dict[str, int]:
    return dict(map(_entries.__getitem__, entries))


def _read_entry(content: bytes) -> tuple[str, int]:
    try:
        entry = _ENTRY.FromString(content)
        amount = parse_quantity(entry.amount.text)
    except (DecodeError, InvalidQuantity):
        raise _Unreadable from None
    if not (0 <= amount <= MAX_AMOUNT and is_resource_name(entry.name)):
        raise _Unreadable
    # An API server rounds every stored amount up to a thousandth, so this loses nothing.
    return entry.name, math.ceil(amount * MILLI)


def _shared(share: Share) -> Share:
    """Workloads differ in their containers' names far more often than in what they request."""
    return _shares[share.counters, share.total, share.amounts]


_entries = Memo(_read_entry, size_of=len, max_bytes=256 << 10)
_pod_shares = Memo(_read_pod, size_of=len, max_bytes=2 << 20)
_node_shares = Memo(_read_node, size_of=len, max_bytes=1 << 20)
_shares: Memo[Any, Share] = Memo(
    lambda fields: Share(*fields), size_of=lambda fields: Share(*fields).size_bytes, max_bytes=512 << 10
)

POD_DECODER = ProtobufDecoder(POD, _pod_record)
NODE_DECODER = ProtobufDecoder(NODE, _node_record)
