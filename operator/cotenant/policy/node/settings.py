"""A NodeSLO's spec laid over the agent's defaults, and a pod's memory annotation laid over that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from cotenant.api import keys
from cotenant.api.conform import Problem, conform
from cotenant.api.documents import InvalidDocument, parse_json
from cotenant.api.nodeslo import NodeSLOSpec
from cotenant.api.objects import Object
from cotenant.api.resource_qos import MemoryQoS
from cotenant.api.schema import known_values
from cotenant.policy.protection.settings import Strategy, read_strategy
from cotenant.policy.qos import QoS

MAX_MEMORY_ANNOTATION_CHARS = 4096

CLASS_FIELDS = {QoS.LSR: "lsrClass", QoS.LS: "lsClass", QoS.BE: "beClass", QoS.SYSTEM: "systemClass"}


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


@dataclass(frozen=True, slots=True)
class CpuSettings:
    core_expeller: bool
    sched_idle: bool


@dataclass(frozen=True, slots=True, eq=False)
class Settings:
    spec: Object
    """In the model's spelling, and without what `problems` names."""
    problems: tuple[Problem, ...]
    memory: Mapping[QoS, MemorySettings]
    core_sched: Mapping[QoS, CpuSettings]
    """Only the classes that have core scheduling on."""
    protection: Strategy

    def blocks(self, name: str) -> dict[str, Object]:
        """Return a block, such as cpuQOS, of each class that enables it."""
        return _enabled_blocks(self.spec, name)


def read_settings(spec: Object) -> Settings:
    ours = {name: value for name, value in spec.items() if name != "extensions"}
    read = conform(ours, NodeSLOSpec, stored=True)
    spec = read.value
    memory, cpu = _enabled_blocks(spec, "memoryQOS"), _enabled_blocks(spec, "cpuQOS")
    if spec.get("resourceQOSStrategy", {}).get("policies", {}).get("cpuPolicy") != "coreSched":
        cpu = {}
    return Settings(
        spec=spec,
        problems=(*read.errors, *read.warnings),
        memory={
            qos: _overlay(_BUILT_IN[qos], memory[field]) if field in memory else NO_MEMORY_QOS
            for qos, field in CLASS_FIELDS.items()
        },
        core_sched={
            qos: CpuSettings(cpu[field].get("coreExpeller", qos != QoS.BE), bool(cpu[field].get("schedIdle")))
            for qos, field in CLASS_FIELDS.items()
            if field in cpu and qos != QoS.SYSTEM
        },
        protection=read_strategy(spec),
    )


def settings_class(qos: QoS) -> QoS:
    return QoS.LSR if qos == QoS.LSE else qos


class PodMemoryQoS(MemoryQoS):
    policy: str | None = known_values("default", "none", "auto")


@dataclass(frozen=True, slots=True)
class MemoryAnnotation:
    fields: tuple[tuple[str, Any], ...] = ()
    problem: str | None = None


@lru_cache(maxsize=64)  # Every change of a pod's status brings its annotation again.
def _read_memory_annotation(text: str) -> MemoryAnnotation:
    place = f"annotation {keys.MEMORY_QOS}"
    try:
        read = conform(parse_json(text), PodMemoryQoS)
    except InvalidDocument as error:
        return MemoryAnnotation(problem=f"{place} is ignored: {error}")
    for mistake in read.errors:
        if not (mistake.path in ATTRIBUTES and type(mistake.value) is int):
            return MemoryAnnotation(problem=f"{place} is ignored: {mistake}")
    # A number out of range costs only its own field.
    problems = [*read.errors, *read.warnings]
    told = f"{place} is ignored in part: {problems[0]}" if problems else None
    return MemoryAnnotation(tuple(read.value.items()), told)


def read_memory_annotation(text: str | None) -> MemoryAnnotation:
    if not text:
        return MemoryAnnotation()
    if len(text) > MAX_MEMORY_ANNOTATION_CHARS:
        cause = f"it has more than {MAX_MEMORY_ANNOTATION_CHARS} characters; shorten it"
        return MemoryAnnotation(problem=f"annotation {keys.MEMORY_QOS} is ignored: {cause}")
    return _read_memory_annotation(text)


def pod_memory_settings(settings: Settings, qos: QoS, annotation: MemoryAnnotation) -> MemorySettings:
    fields = dict(annotation.fields)
    if fields.get("policy") == "none":
        return NO_MEMORY_QOS
    base = _BUILT_IN if fields.get("policy") == "auto" else settings.memory
    return _overlay(base[settings_class(qos)], fields)


def _overlay(base: MemorySettings, fields: Mapping[str, Any]) -> MemorySettings:
    named = {ATTRIBUTES[name]: value for name, value in fields.items() if name in ATTRIBUTES}
    return replace(base, **named) if named else base


def _enabled_blocks(spec: Object, name: str) -> dict[str, Object]:
    strategy = spec.get("resourceQOSStrategy", {})
    blocks = {field: each.get(name, {}) for field, each in strategy.items() if field != "policies"}
    return {field: block for field, block in blocks.items() if block.get("enable")}
