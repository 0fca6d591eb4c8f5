"""Which QoS and priority classes a pod may declare together, and that it keeps them."""

from collections.abc import Iterator

from cotenant.api import keys
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.quantity import format_quantity
from cotenant.policy.qos import Priority, QoS, declared_priority, declared_qos
from cotenant.policy.requests import pod_requests

RESERVE_POD = "scheduling.koordinator.sh/reserve-pod"

_QOS_LABEL = f"label {keys.QOS_CLASS}"

_Violation = tuple[str, str, str]  # Field, cause and remedy.


def class_errors(pod: Object, old_pod: Object | None, *, obj: str) -> list[InvalidField]:
    """An update is refused only for what it brings in."""
    found = list(_violations(pod))
    if old_pod is not None:
        known = set(_violations(old_pod))
        found = [*_changes(pod, old_pod), *(each for each in found if each not in known)]
    return [InvalidField(obj=obj, field=field, cause=cause, remedy=remedy) for field, cause, remedy in found]


def _violations(pod: Object) -> Iterator[_Violation]:
    qos, priority, requests = (
        declared_qos(labels_of(pod)),
        _priority(pod),
        pod_requests(pod.get("spec") or {}),
    )
    has = f"the pod has {priority or 'none of the koord-* priorities'}"
    if qos is not QoS.BE and (batch := [name for name in keys.BATCH_RESOURCES if requests.get(name)]):
        yield _QOS_LABEL, f"the pod requests {batch[0]}, which only BE pods may", "set the label to BE"
    if qos is QoS.BE and priority in (None, Priority.PROD):
        remedy = f"set spec.priorityClassName to {Priority.BATCH}"
        yield _QOS_LABEL, f"BE needs a mid, batch or free priority, and {has}", remedy
    if qos is QoS.LSR and priority is not Priority.PROD:
        remedy = f"set spec.priorityClassName to {Priority.PROD}, or use LS"
        yield _QOS_LABEL, f"LSR needs the priority {Priority.PROD}, and {has}", remedy
    cpu = requests.get("cpu", 0)
    if qos in (QoS.LSR, QoS.LSE) and (cpu == 0 or cpu.denominator != 1):
        cause = f"{qos} needs whole CPUs, and the pod requests {format_quantity(cpu)}"
        yield _QOS_LABEL, cause, "request 1 or more in all, with no fraction, or use LS"
    if RESERVE_POD in annotations_of(pod):
        yield f"annotation {RESERVE_POD}", "it marks Koordinator's own placeholder pods", "remove it"


def _changes(pod: Object, old_pod: Object) -> Iterator[_Violation]:
    labels, old_labels = labels_of(pod), labels_of(old_pod)
    for key, old, new in (
        (keys.QOS_CLASS, declared_qos(old_labels), declared_qos(labels)),
        (keys.PRIORITY_CLASS, _priority(old_pod), _priority(pod)),
        (keys.SUB_PRIORITY, old_labels.get(keys.SUB_PRIORITY), labels.get(keys.SUB_PRIORITY)),
    ):
        if old != new:
            cause = (
                f"it cannot change from {quoted(old) if old else 'none'} to {quoted(new) if new else 'none'}"
            )
            yield f"label {key}", cause, "create a new pod"


def _priority(pod: Object) -> Priority | None:
    return declared_priority(labels_of(pod), (pod.get("spec") or {}).get("priority"))
