"""The memory QoS of each class, and a pod's annotation laid over that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from cotenant.api import keys
from cotenant.api.models.resource_qos import MemoryQoS
from cotenant.api.models.schema import known_values
from cotenant.api.objects import Object
from cotenant.api.parsing.documents import InvalidDocument, parse_json
from cotenant.api.parsing.validation import conform
from cotenant.policy.node.classes import CLASS_FIELDS, enabled_blocks, settings_class
from cotenant.policy.node.facts import MAX_KEPT_CHARS, Annotation, PodFacts
from cotenant.policy.node.feature import Node
from cotenant.policy.qos import QoS, effective_qos


@dataclass(frozen=True, slots=True)
class MemorySettings:
    """The defaults are "none", which asks for nothing."""

    min_limit_percent: int = 0
    low_limit_percent: int = 0
    throttling_percent: int = 0
    wmark_ratio: int = 0
    wmark_scale_permill: int = 50
    wmark_min_adj: int = 0
    priority_enable: int = 0
    priority: int = 0
    oom_kill_group: int | None = None  # Unless it is named, the kubelet's choice stands.


NO_MEMORY_QOS = MemorySettings()

_BUILT_IN = {
    QoS.LSR: MemorySettings(wmark_ratio=95, wmark_scale_permill=20, wmark_min_adj=-25),
    QoS.LS: MemorySettings(wmark_ratio=95, wmark_scale_permill=20, wmark_min_adj=-25),
    QoS.BE: MemorySettings(wmark_ratio=95, wmark_scale_permill=20, wmark_min_adj=50),
    QoS.SYSTEM: NO_MEMORY_QOS,
}
ATTRIBUTES = {str(MemoryQoS.model_fields[name].alias): name for name in MemorySettings.__slots__}

ClassSettings = Mapping[QoS, MemorySettings]


class PodMemoryQoS(MemoryQoS):
    policy: str | None = known_values("default", "none", "auto")


@lru_cache(maxsize=512)  # Every plan reads each pod's again.
def read_memory_annotation(text: str | None) -> Annotation:
    place = f"annotation {keys.MEMORY_QOS}"
    if not text:
        return Annotation()
    if len(text) > MAX_KEPT_CHARS:
        cause = f"it has more than {MAX_KEPT_CHARS} characters; shorten it"
        return Annotation(problem=f"{place} is ignored: {cause}")
    try:
        read = conform(parse_json(text), PodMemoryQoS)
    except InvalidDocument as error:
        return Annotation(problem=f"{place} is ignored: {error}")
    for mistake in read.errors:
        if not (mistake.path in ATTRIBUTES and type(mistake.value) is int):
            return Annotation(problem=f"{place} is ignored: {mistake}")
    # A number out of range costs only its own field.
    problems = [*read.errors, *read.warnings]
    told = f"{place} is ignored in part: {problems[0]}" if problems else None
    return Annotation(tuple(read.value.items()), told)


def class_settings(spec: Object) -> ClassSettings:
    blocks = enabled_blocks(spec, "memoryQOS")
    return {
        qos: _overlay(_BUILT_IN[qos], blocks[field]) if field in blocks else NO_MEMORY_QOS
        for qos, field in CLASS_FIELDS.items()
    }


def pod_memory_settings(classes: ClassSettings, pod: PodFacts, node: Node) -> MemorySettings:
    fields = dict(read_memory_annotation(pod.annotations.get(keys.MEMORY_QOS)).fields)
    # A sandbox's annotations may be its author's own, so they earn no protection at other pods' cost.
    if not pod.from_spec or fields.get("policy") == "none":
        return NO_MEMORY_QOS
    base = _BUILT_IN if fields.get("policy") == "auto" else classes
    memory = _overlay(base[settings_class(effective_qos(pod.labels, pod.kube_class))], fields)
    if node.kata_handler(pod):
        return replace(memory, throttling_percent=0, wmark_ratio=0, wmark_scale_permill=50, wmark_min_adj=0)
    return memory


def _overlay(base: MemorySettings, fields: Mapping[str, Any]) -> MemorySettings:
    named = {ATTRIBUTES[name]: value for name, value in fields.items() if name in ATTRIBUTES}
    return replace(base, **named) if named else base
