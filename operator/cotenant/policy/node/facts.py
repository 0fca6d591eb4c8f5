"""The little that the agent keeps of a pod and of its node."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.api.batch_spec import BATCH_SPEC, BatchSpec, ContainerKind
from cotenant.api.errors import InvalidField
from cotenant.api.ignored_annotations import ignored_keys
from cotenant.api.memory_policy import MAX_POLICY_CHARS, is_policy_key, policy_key
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.quantity import stored_quantity
from cotenant.policy.kata import SANDBOX_KEYS
from cotenant.policy.node.settings import MemoryAnnotation, read_memory_annotation
from cotenant.policy.protection.facts import Room, Standing, room_of, standing_of
from cotenant.policy.qos import KubeClass, kube_class
from cotenant.policy.requests import is_sidecar, pod_totals

MOST_BYTES = 2**62  # Beyond any machine, and within what the kernel parses.

TIER_OF_CLASS = {
    KubeClass.GUARANTEED: files.KUBEPODS,
    KubeClass.BURSTABLE: files.BURSTABLE,
    KubeClass.BEST_EFFORT: files.BESTEFFORT,
}
_CLASS_OF_TIER = {tier: each for each, tier in TIER_OF_CLASS.items()}

_LABELS = (keys.QOS_CLASS, keys.CORE_SCHED_GROUP_ID, keys.CORE_SCHED_POLICY)
_SANDBOX_KEYS = frozenset((*_LABELS, keys.EXTENDED_RESOURCE_SPEC, BATCH_SPEC, *SANDBOX_KEYS))
_RATIO = re.compile(r"[0-9]{1,6}(\.[0-9]{0,12})?")


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerFacts:
    """Ordinary resources, in bytes and millicores. None is no limit."""

    name: str
    kind: ContainerKind
    memory_request: int
    memory_limit: int | None
    cpu_limit: int | None
    memory_policy: tuple[str, str] | None
    """The annotation's key and text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodFacts:
    namespace: str
    name: str
    uid: str
    labels: Mapping[str, str]
    kube_class: KubeClass
    batch: BatchSpec
    batch_problem: str | None = None
    sandbox_size: Mapping[str, str]
    """The annotations by which Kata sizes the VM."""
    from_spec: bool = False
    """False while only the runtime has told of the pod. It knows nothing of the fields below."""
    containers: tuple[ContainerFacts, ...] = ()
    memory_request: int = 0
    cpu_limit: int | None = None
    memory_annotation: MemoryAnnotation = field(default_factory=MemoryAnnotation)
    standing: Standing = field(default_factory=Standing)
    runtime_class: str | None = None
    ignored_annotations: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiPod:
    facts: PodFacts
    finished: bool
    running: Mapping[str, str]
    """The `containerID` of each running container, by name."""
    stopping: bool
    """The kubelet is stopping the containers that still run, or is about to."""
    static_uid: str | None
    """What a mirror pod says that its static pod's UID is. Anybody can write that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeFacts:
    allocatable_memory: int | None = None
    cpu_ratio: Fraction = Fraction(1)
    """Quotas are divided by it. It is never below 1."""
    room: Room = field(default_factory=Room)


def is_read_from_sandbox(key: str) -> bool:
    return key in _SANDBOX_KEYS or is_policy_key(key)


def node_facts(node: Object) -> NodeFacts:
    memory = ((node.get("status") or {}).get("allocatable") or {}).get("memory")
    ratio = annotations_of(node).get(keys.CPU_NORMALIZATION_RATIO, "").strip()
    return NodeFacts(
        allocatable_memory=_bytes(memory) or None,
        cpu_ratio=max(Fraction(ratio), Fraction(1)) if _RATIO.fullmatch(ratio) else Fraction(1),
        room=room_of(node),
    )


def sandbox_facts(
    *,
    namespace: str,
    name: str,
    uid: str,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    tier: str,
) -> PodFacts:
    try:
        batch, problem = BatchSpec.from_annotations(annotations), None
    except InvalidField as error:
        batch, problem = BatchSpec(), str(error)
    return PodFacts(
        namespace=namespace,
        name=name,
        uid=uid,
        labels=_our_labels(labels),
        kube_class=_CLASS_OF_TIER[tier],
        batch=batch,
        batch_problem=problem,
        sandbox_size=_sandbox_size(annotations),
    )


def api_pod(pod: Object) -> ApiPod:
    status = pod.get("status") or {}
    return ApiPod(
        facts=pod_facts(pod),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        running={
            each["name"]: each["containerID"]
            for each in _statuses(pod)
            if "running" in (each.get("state") or {}) and each.get("containerID")
        },
        stopping=bool(pod["metadata"].get("deletionTimestamp")) or _has_done_its_work(pod),
        static_uid=annotations_of(pod).get(keys.MIRROR_POD),
    )


def pod_facts(pod: Object) -> PodFacts:
    """Read a pod as an API server stores it."""
    metadata, spec, annotations = pod["metadata"], pod.get("spec") or {}, annotations_of(pod)
    granted = {each["name"]: each.get("resources") or {} for each in _statuses(pod)}
    kinds: list[tuple[Object, ContainerKind]] = [
        *((each, "sidecar" if is_sidecar(each) else "init") for each in spec.get("initContainers") or ()),
        *((each, "container") for each in spec.get("containers") or ()),
    ]
    containers = tuple(
        _container(each, kind, granted.get(each["name"], {}), annotations) for each, kind in kinds
    )
    overhead, whole = spec.get("overhead") or {}, spec.get("resources") or {}
    own_request = _bytes((whole.get("requests") or {}).get("memory"))
    own_limit = _millicores((whole.get("limits") or {}).get("cpu"))
    limited = own_limit or all(each.cpu_limit for each in containers)
    stored_class = (pod.get("status") or {}).get("qosClass")
    totals = pod_totals(
        containers=[_amounts(each) for each in containers if each.kind == "container"],
        init_containers=[
            (_amounts(each), each.kind == "sidecar") for each in containers if each.kind != "container"
        ],
        pod_level={name: amount for name, amount in (("memory", own_request), ("cpu", own_limit)) if amount},
        overhead={"memory": _bytes(overhead.get("memory")), "cpu": _millicores(overhead.get("cpu"))},
    )
    batch = _with_granted_memory(BatchSpec.from_pod(pod), containers)
    return PodFacts(
        namespace=metadata.get("namespace") or "default",
        name=metadata["name"],
        uid=metadata.get("uid") or "",
        labels=_our_labels(labels_of(pod)),
        kube_class=KubeClass(stored_class) if stored_class in TIER_OF_CLASS else kube_class(spec),
        batch=batch,
        sandbox_size=_sandbox_size(annotations),
        from_spec=True,
        containers=containers,
        memory_request=min(totals["memory"], MOST_BYTES),
        cpu_limit=(totals["cpu"] or None) if limited else None,
        memory_annotation=read_memory_annotation(annotations.get(keys.MEMORY_QOS)),
        standing=standing_of(pod, batch),
        runtime_class=spec.get("runtimeClassName"),
        ignored_annotations=ignored_keys(annotations),
    )


def _container(
    container: Object, kind: ContainerKind, granted: Object, annotations: Mapping[str, str]
) -> ContainerFacts:
    asked = container.get("resources") or {}

    def memory(part: str) -> int:
        # During a resize the spec says what is wished for, and the status what the kubelet has granted.
        return _bytes((granted.get(part) or {}).get("memory") or (asked.get(part) or {}).get("memory"))

    key = policy_key(annotations, container["name"])
    return ContainerFacts(
        name=container["name"],
        kind=kind,
        memory_request=memory("requests"),
        memory_limit=memory("limits") or None,
        # Not from the status: that shows the quota which we ourselves have normalized.
        cpu_limit=_millicores((asked.get("limits") or {}).get("cpu")) or None,
        memory_policy=(key, annotations[key][: MAX_POLICY_CHARS + 1]) if key else None,
    )


def _with_granted_memory(batch: BatchSpec, containers: tuple[ContainerFacts, ...]) -> BatchSpec:
    """While a container's limit shrinks, the pod's must cover the one that it still has."""
    members = []
    for member, container in zip(batch.members, containers, strict=False):
        native = member.resources.native
        if native.memory_limit and (container.memory_limit or 0) > native.memory_limit:
            granted = replace(native, memory_limit=container.memory_limit)
            member = replace(member, resources=replace(member.resources, native=granted))
        members.append(member)
    return replace(batch, members=tuple(members)) if members else batch


def _amounts(container: ContainerFacts) -> dict[str, int]:
    return {"memory": container.memory_request, "cpu": container.cpu_limit or 0}


def _statuses(pod: Object) -> list[Object]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def _has_done_its_work(pod: Object) -> bool:
    """Whether every regular container has ended for good, so that only sidecars can be left."""
    policy = (pod.get("spec") or {}).get("restartPolicy")
    statuses = (pod.get("status") or {}).get("containerStatuses") or ()
    ends = [(each.get("state") or {}).get("terminated") for each in statuses]
    return bool(ends) and all(
        end and (policy == "Never" or (policy == "OnFailure" and not end.get("exitCode"))) for end in ends
    )


def _our_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: labels[key] for key in _LABELS if key in labels}


def _sandbox_size(annotations: Mapping[str, str]) -> dict[str, str]:
    return {key: annotations[key][:32] for key in SANDBOX_KEYS if key in annotations}


def _bytes(quantity: Any) -> int:
    return 0 if quantity is None else min(max(math.ceil(stored_quantity(quantity)), 0), MOST_BYTES)


def _millicores(quantity: Any) -> int:
    return 0 if quantity is None else max(math.ceil(stored_quantity(quantity) * 1000), 0)
