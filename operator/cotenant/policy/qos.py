"""A pod's classes: Kubernetes' QoS class, and Koordinator's QoS and priority."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from cotenant.api import keys
from cotenant.api.quantity import stored_quantity


class KubeClass(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


class QoS(StrEnum):
    LSE = "LSE"
    LSR = "LSR"
    LS = "LS"
    BE = "BE"
    SYSTEM = "SYSTEM"


class Priority(StrEnum):
    PROD = "koord-prod"
    MID = "koord-mid"
    BATCH = "koord-batch"
    FREE = "koord-free"


BORROWING_PRIORITIES = frozenset({Priority.BATCH, Priority.FREE})  # They run on what others leave idle.

_QOS_BY_NAME = {qos.value: qos for qos in QoS}
_QOS_BY_KUBE_CLASS = {
    KubeClass.GUARANTEED: QoS.LSR,
    KubeClass.BURSTABLE: QoS.LS,
    KubeClass.BEST_EFFORT: QoS.BE,
}
_PRIORITY_BY_NAME = {priority.value: priority for priority in Priority}
_PRIORITY_BY_THOUSAND = {9: Priority.PROD, 7: Priority.MID, 5: Priority.BATCH, 3: Priority.FREE}
_MIDDLE_OF_BAND = {priority: thousand * 1000 + 500 for thousand, priority in _PRIORITY_BY_THOUSAND.items()}


def kube_class(spec: Mapping[str, Any]) -> KubeClass:
    """Work out the class from a pod's spec, also from one that no API server has defaulted yet."""
    pod_level = _cpu_and_memory(spec)
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    pairs = (
        pod_level if any(map(any, pod_level)) else [p for each in containers for p in _cpu_and_memory(each)]
    )
    if not any(map(any, pairs)):
        return KubeClass.BEST_EFFORT
    return (
        KubeClass.GUARANTEED
        if all(request == limit != 0 for request, limit in pairs)
        else KubeClass.BURSTABLE
    )


def declared_qos(labels: Mapping[str, str]) -> QoS | None:
    return _QOS_BY_NAME.get(labels.get(keys.QOS_CLASS, ""))


def effective_qos(labels: Mapping[str, str], kubernetes_class: KubeClass) -> QoS:
    return declared_qos(labels) or _QOS_BY_KUBE_CLASS[kubernetes_class]


def declared_priority(labels: Mapping[str, str], priority: int | None) -> Priority | None:
    """The label wins even when its value is unknown. Otherwise the band of `spec.priority` decides."""
    if keys.PRIORITY_CLASS in labels:
        return _PRIORITY_BY_NAME.get(labels[keys.PRIORITY_CLASS])
    return _PRIORITY_BY_THOUSAND.get((priority or 0) // 1000)


def effective_priority(
    labels: Mapping[str, str], priority: int | None, kubernetes_class: KubeClass
) -> Priority:
    best_effort = effective_qos(labels, kubernetes_class) is QoS.BE
    return declared_priority(labels, priority) or (Priority.BATCH if best_effort else Priority.PROD)


def priority_value(labels: Mapping[str, str], priority: int | None, kubernetes_class: KubeClass) -> int:
    """Return `spec.priority`. 0 stands for the middle of the pod's band, or a service would rank lowest."""
    return priority or _MIDDLE_OF_BAND[effective_priority(labels, priority, kubernetes_class)]


def _cpu_and_memory(holder: Mapping[str, Any]) -> list[tuple[object, object]]:
    """Return (request, limit) of each. A missing request takes the limit, as on an API server."""
    resources = holder.get("resources") or {}
    requests, limits = resources.get("requests") or {}, resources.get("limits") or {}
    return [
        (stored_quantity(requests.get(name, limits.get(name, 0))), stored_quantity(limits.get(name, 0)))
        for name in ("cpu", "memory")
    ]
