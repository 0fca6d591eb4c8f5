"""A Batch or Mid pod's figures, and the two annotations that carry them to the node.

A runtime shows its plugins a pod's annotations, but not its spec. Koordinator's annotation has room
for regular containers' batch resources only, so everything else goes into one of ours.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import msgspec

from cotenant.api import keys
from cotenant.api.errors import InvalidField, quoted, shortened
from cotenant.api.objects import Object
from cotenant.api.quantity import InvalidQuantity, stored_quantity

BATCH_SPEC = "cotenant.dev/batch-spec"
MAX_ANNOTATION_CHARS = 256 * 1024  # All that a pod's annotations may hold together.
MAX_ANNOTATED_CONTAINERS = 256  # An agent keeps each for the pod's life, whether it exists or not.

# The kernel takes no larger quota or byte count, and no machine could reach either.
_MOST_MILLICORES = 2**44 // 100
_MOST_BYTES = 2**63 - 1

_MID = (keys.MID_CPU, keys.MID_MEMORY)
_OTHER_RESOURCES = ("cpu", "memory", *_MID)

ContainerKind = Literal["container", "init", "sidecar"]
Quantities = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class BatchFigures:
    """Millicores and bytes. A missing request is 0, and a limit of None is no limit."""

    cpu_request: int = 0
    cpu_limit: int | None = None
    memory_request: int = 0
    memory_limit: int | None = None


@dataclass(frozen=True, slots=True)
class BatchContainer:
    """A container that has a batch resource. `requests` and `limits` keep the spec's own text."""

    name: str
    kind: ContainerKind
    requests: Quantities
    limits: Quantities
    figures: BatchFigures


@dataclass(frozen=True, slots=True)
class OtherResources:
    """Ordinary and mid resources. `requests` and `limits` keep the spec's own text."""

    requests: Quantities = field(default_factory=dict)
    limits: Quantities = field(default_factory=dict)
    native: BatchFigures = field(default_factory=BatchFigures)
    mid: BatchFigures | None = None


@dataclass(frozen=True, slots=True)
class Member:
    """Any container of the pod."""

    name: str
    kind: ContainerKind
    resources: OtherResources


@dataclass(frozen=True, slots=True)
class BatchSpec:
    """Both lists have init containers and sidecars in the order of the spec, then the regular ones."""

    containers: tuple[BatchContainer, ...] = ()
    overhead: Quantities = field(default_factory=dict)
    kata_handler: str | None = None
    members: tuple[Member, ...] = ()
    """Every container. Empty where `containers` says it all, and for a pod with no batch or mid resource."""
    pod_level: OtherResources = field(default_factory=OtherResources)

    @classmethod
    def from_pod(cls, pod: Mapping[str, Any], kata_handler: str | None = None) -> Self:
        """Read a pod's spec. Raise InvalidField for an amount that is no quantity."""
        spec = pod.get("spec") or {}
        listed = [
            (container["name"], _kind(list_name, container), *_both(container))
            for list_name in ("initContainers", "containers")
            for container in spec.get(list_name) or ()
        ]
        batch = tuple(filter(None, (_container(*each) for each in listed)))
        overhead = _overhead(spec.get("overhead") or {})
        if not batch and not any(name in each for row in listed for each in row[2:] for name in _MID):
            return cls((), overhead, kata_handler)
        members = tuple(_member(*each) for each in listed)
        adds_nothing = len(batch) == len(members) and all(m.resources == OtherResources() for m in members)
        return cls(
            batch, overhead, kata_handler, () if adds_nothing else members, _other("Pod", *_both(spec))
        )

    @classmethod
    def from_annotations(cls, annotations: Mapping[str, str]) -> Self:
        """Read the two annotations, which anyone may have written. Raise InvalidField for nonsense."""
        ours = _decode(annotations, BATCH_SPEC, _Ours)
        theirs = _decode(annotations, keys.EXTENDED_RESOURCE_SPEC, _Theirs)
        found = [
            *(
                _container(c.name, "sidecar" if c.sidecar else "init", c.requests, c.limits)
                for c in ours.init
            ),
            *(
                _container(name, "container", c.requests, c.limits)
                for name, c in (theirs.containers or {}).items()
            ),
        ]
        return cls(
            tuple(filter(None, found)),
            _overhead(ours.overhead),
            ours.kata_handler,
            tuple(_member(c.name, c.kind, c.requests, c.limits) for c in ours.every_container),
            _other("Pod", ours.pod_level.requests, ours.pod_level.limits),
        )

    @property
    def has_mid(self) -> bool:
        return any(member.resources.mid for member in self.members)

    @property
    def borrows(self) -> bool:
        """Whether the pod has a batch or a mid resource."""
        return bool(self.containers) or self.has_mid

    def container(self, name: str) -> BatchContainer | None:
        return next((container for container in self.containers if container.name == name), None)

    def to_annotations(self) -> dict[str, str]:
        """Return those of the two annotations that have something to say."""
        regular = {c.name: _lists(c) for c in self.containers if c.kind == "container"}
        extras = {
            "initContainers": [
                {"name": c.name, **({"sidecar": True} if c.kind == "sidecar" else {}), **_lists(c)}
                for c in self.containers
                if c.kind != "container"
            ],
            "overhead": self.overhead,
            "kataHandler": self.kata_handler,
            "everyContainer": [{"name": m.name, "kind": m.kind, **_lists(m.resources)} for m in self.members],
            "podLevel": _lists(self.pod_level),
        }
        extras = {name: value for name, value in extras.items() if value}
        annotations = {}
        if regular:
            annotations[keys.EXTENDED_RESOURCE_SPEC] = _encode({"containers": regular})
        if self.borrows and extras:
            annotations[BATCH_SPEC] = _encode({"version": 1, **extras})
        return annotations


def batch_quantities(resources: Mapping[str, Any] | None) -> dict[str, str]:
    """Pick the batch resources from a resource list. An old name stands for the new one, and loses to it."""
    if not resources:
        return {}
    return {
        new: str(amount)
        for old, new in keys.OLD_BATCH_NAMES.items()
        if (amount := resources.get(new, resources.get(old))) is not None
    }


_FEW = msgspec.Meta(max_length=MAX_ANNOTATED_CONTAINERS)


class _Lists(msgspec.Struct):
    requests: dict[str, str | int | float] | None = None
    limits: dict[str, str | int | float] | None = None


class _InitContainer(_Lists, kw_only=True):
    name: str
    sidecar: bool = False


class _Member(_Lists, kw_only=True):
    name: str
    kind: ContainerKind


class _Theirs(msgspec.Struct):
    containers: Annotated[dict[str, _Lists], _FEW] | None = None


class _Ours(msgspec.Struct, rename="camel"):
    version: Literal[1] = 1
    init: Annotated[list[_InitContainer], _FEW] = msgspec.field(default_factory=list, name="initContainers")
    overhead: dict[str, str] = msgspec.field(default_factory=dict)
    kata_handler: str | None = None
    every_container: Annotated[list[_Member], _FEW] = msgspec.field(default_factory=list)
    pod_level: _Lists = msgspec.field(default_factory=_Lists)


def _decode(annotations: Mapping[str, str], key: str, shape: type[Any]) -> Any:
    text = annotations.get(key) or "{}"
    if len(text) > MAX_ANNOTATION_CHARS:
        cause = f"it has more than {MAX_ANNOTATION_CHARS} characters"
    else:
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            cause = shortened(str(error), 200)
    raise InvalidField(
        obj="Pod", field=f"annotation {key}", cause=cause, remedy="remove it, and the webhook writes it anew"
    )


def _encode(document: Object) -> str:
    return msgspec.json.encode(document, order="sorted").decode()


def _lists(container: BatchContainer | OtherResources) -> Object:
    lists = {"limits": container.limits, "requests": container.requests}
    return {name: quantities for name, quantities in lists.items() if quantities}


def _kind(list_name: str, container: Mapping[str, Any]) -> ContainerKind:
    if list_name == "containers":
        return "container"
    return "sidecar" if container.get("restartPolicy") == "Always" else "init"


def _container(
    name: str, kind: ContainerKind, requests: Mapping[str, Any] | None, limits: Mapping[str, Any] | None
) -> BatchContainer | None:
    requests, limits = batch_quantities(requests), batch_quantities(limits)
    if not requests and not limits:
        return None
    try:
        cpu, memory = keys.BATCH_CPU, keys.BATCH_MEMORY
        figures = _figures(requests.get(cpu), limits.get(cpu), requests.get(memory), limits.get(memory))
    except InvalidQuantity as error:
        raise InvalidField(
            obj=f"container {quoted(name)}", field="resources", cause=str(error), remedy=error.remedy
        ) from None
    return BatchContainer(name, kind, requests, limits, figures)


def _both(holder: Mapping[str, Any]) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    resources = holder.get("resources") or {}
    return resources.get("requests") or {}, resources.get("limits") or {}


def _member(
    name: str, kind: ContainerKind, requests: Mapping[str, Any] | None, limits: Mapping[str, Any] | None
) -> Member:
    return Member(name, kind, _other(f"container {quoted(name)}", requests, limits))


def _other(obj: str, *lists: Mapping[str, Any] | None) -> OtherResources:
    requests, limits = ({n: str(each[n]) for n in _OTHER_RESOURCES if each and n in each} for each in lists)

    def amounts(cpu: str, memory: str) -> tuple[str | None, ...]:
        return requests.get(cpu), limits.get(cpu), requests.get(memory), limits.get(memory)

    try:
        mid = _figures(*amounts(*_MID)) if any(amounts(*_MID)) else None
        return OtherResources(requests, limits, _figures(*amounts("cpu", "memory"), cpu_scale=1000), mid)
    except InvalidQuantity as error:
        raise InvalidField(obj=obj, field="resources", cause=str(error), remedy=error.remedy) from None


def _overhead(overhead: Mapping[str, Any]) -> dict[str, str]:
    quantities = {name: str(overhead[name]) for name in ("cpu", "memory") if name in overhead}
    quantities |= batch_quantities(overhead)
    try:
        for text in quantities.values():
            _whole(text)
    except InvalidQuantity as error:
        raise InvalidField(obj="Pod", field="spec.overhead", cause=str(error), remedy=error.remedy) from None
    return quantities


@lru_cache(maxsize=1024)  # Pods repeat a few amounts, and exact arithmetic is slow.
def _figures(*amounts: str | None, cpu_scale: int = 1) -> BatchFigures:
    cpu_request, cpu_limit, memory_request, memory_limit = map(_whole, amounts, (cpu_scale, cpu_scale, 1, 1))
    return BatchFigures(
        cpu_request=min(cpu_request, _MOST_MILLICORES),
        cpu_limit=cpu_limit if 0 < cpu_limit <= _MOST_MILLICORES else None,
        memory_request=min(memory_request, _MOST_BYTES),
        memory_limit=memory_limit if 0 < memory_limit < _MOST_BYTES else None,
    )


def _whole(text: str | None, scale: int = 1) -> int:
    return 0 if text is None else max(math.ceil(stored_quantity(text) * scale), 0)
