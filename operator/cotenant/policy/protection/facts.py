"""What protection needs to know of a pod and of its node, beyond what the rest of the agent keeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from cotenant.api import keys
from cotenant.api.amount import Amount, parse_amount
from cotenant.api.batch_spec import BatchSpec
from cotenant.api.errors import InvalidField
from cotenant.api.id_list import parse_id_list
from cotenant.api.lending_annotations import HIGHEST_CPU, Reservation, parse_reservation, read_node_annotation
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.offer_note import offered
from cotenant.api.schema import Model
from cotenant.policy import eviction_rules
from cotenant.policy.batch import batch_requests
from cotenant.policy.protection.settings import BurstAnnotation, read_burst_annotation
from cotenant.policy.requests import pod_requests

MAX_RESOURCE_STATUS_CHARS = 16384

_LABELS = (keys.QOS_CLASS, keys.PRIORITY_CLASS, keys.SUB_PRIORITY, keys.EVICTION_ENABLED)
_MID_RESOURCES = (keys.MID_CPU, keys.MID_MEMORY)


@dataclass(frozen=True, slots=True, kw_only=True)
class Standing:
    """A pod's rank and claims."""

    priority: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    leaving: bool = False
    cpu_request: int = 0
    lent_requests: Mapping[str, int] = field(default_factory=dict)
    """By batch or mid resource."""
    pinned_cpus: tuple[int, ...] = ()
    burst: BurstAnnotation = field(default_factory=BurstAnnotation)


@dataclass(frozen=True, slots=True, kw_only=True)
class Room:
    """A node's size, and the parts of it that are not for Batch pods."""

    capacity: Amount = field(default_factory=Amount)
    reserved_millicores: int = 0
    barred_cpus: frozenset[int] = frozenset()
    lent: Mapping[str, int] = field(default_factory=dict)
    """What the manager offers, by batch or mid resource."""
    problem: str | None = None


class _SystemResource(Model):
    cpuset: str | None = None
    cpuset_exclusive: bool | None = None


class _ResourceStatus(msgspec.Struct):
    cpuset: str = ""


def standing_of(pod: Object, batch: BatchSpec) -> Standing:
    spec, labels, annotations = pod.get("spec") or {}, labels_of(pod), annotations_of(pod)
    requests, figures = pod_requests(spec), batch_requests(batch)
    lent = {keys.BATCH_CPU: figures.cpu_request, keys.BATCH_MEMORY: figures.memory_request}
    lent |= {name: int(requests.get(name, 0)) for name in _MID_RESOURCES}
    cores = requests.get("cpu", 0)
    return Standing(
        priority=spec.get("priority"),
        labels={key: labels[key] for key in _LABELS if key in labels},
        annotations={key: annotations[key] for key in eviction_rules.ANNOTATIONS if key in annotations},
        leaving=bool(pod["metadata"].get("deletionTimestamp")),
        cpu_request=int(cores * 1000),
        lent_requests={name: amount for name, amount in lent.items() if amount > 0},
        # Any author can write the annotation, and so must get no more by it than the scheduler has granted.
        pinned_cpus=_pinned_cpus(annotations.get(keys.RESOURCE_STATUS))[: max(math.ceil(cores), 1)],
        burst=read_burst_annotation(annotations.get(keys.CPU_BURST)),
    )


def room_of(node: Object) -> Room:
    status, annotations = node.get("status") or {}, annotations_of(node)
    name = (node.get("metadata") or {}).get("name", "")
    allocatable = status.get("allocatable") or status.get("capacity") or {}
    capacity = parse_amount(status.get("capacity") or allocatable)
    reservation, system_cpus, problem = Reservation(), tuple[int, ...](), None
    try:
        reservation = parse_reservation(annotations.get(keys.NODE_RESERVATION) or "{}", node=name)
    except InvalidField as error:
        problem = str(error)
    try:
        system_cpus = _system_cpus(annotations.get(keys.SYSTEM_QOS_RESOURCE) or "{}", node=name)
    except InvalidField as error:
        problem = str(error)
    return Room(
        capacity=capacity,
        reserved_millicores=max(capacity.cpu - parse_amount(allocatable).cpu, reservation.amount.cpu),
        barred_cpus=frozenset((*reservation.cpus, *system_cpus)),
        lent=offered(node),
        problem=problem,
    )


def _system_cpus(text: str, *, node: str) -> tuple[int, ...]:
    document = read_node_annotation(text, _SystemResource, node=node, key=keys.SYSTEM_QOS_RESOURCE)
    try:
        cpus = parse_id_list(document.get("cpuset", ""), highest=HIGHEST_CPU)
    except ValueError as error:
        raise InvalidField(
            obj=f"Node {node}",
            field=f"annotation {keys.SYSTEM_QOS_RESOURCE}",
            cause=f"cpuset: {error}, so the annotation is ignored",
            remedy='write a list such as "0-3,8"',
        ) from None
    return cpus if document.get("cpusetExclusive", True) else ()


def _pinned_cpus(text: str | None) -> tuple[int, ...]:
    if not text or len(text) > MAX_RESOURCE_STATUS_CHARS:
        return ()
    try:
        cpuset = msgspec.json.decode(text, type=_ResourceStatus).cpuset
        return parse_id_list(cpuset, highest=HIGHEST_CPU)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return ()
