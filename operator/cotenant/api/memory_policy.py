"""NUMA memory policies in pod annotations, checked by the rules of set_mempolicy(2)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.node.id_list import format_id_list, parse_id_list
from cotenant.api.parsing.documents import InvalidDocument, parse_yaml

PREFIXES = ("memory-policy.noderesource.dev", "memory-policy.nri.io")
MAX_POLICY_CHARS = 8192
HIGHEST_NODE = 1023  # No kernel can be built for more.

_CONTAINER_SCOPE = "container."
_EXAMPLE = '{mode: MPOL_INTERLEAVE, nodes: "0,2-3"}'


class Mode(IntEnum):
    """NRI and the kernel use the same numbers."""

    MPOL_DEFAULT = 0
    MPOL_PREFERRED = 1
    MPOL_BIND = 2
    MPOL_INTERLEAVE = 3
    MPOL_LOCAL = 4
    MPOL_PREFERRED_MANY = 5
    MPOL_WEIGHTED_INTERLEAVE = 6


class Flag(IntEnum):
    """The numbers are NRI's. The kernel has a bit for each."""

    MPOL_F_STATIC_NODES = 0
    MPOL_F_RELATIVE_NODES = 1
    MPOL_F_NUMA_BALANCING = 2

    @property
    def kernel_bit(self) -> int:
        return 1 << (15 - self.value)


@dataclass(frozen=True, slots=True)
class MemoryPolicy:
    mode: Mode
    nodes: tuple[int, ...] = ()
    flags: tuple[Flag, ...] = ()
    ignored_fields: tuple[str, ...] = ()

    @property
    def node_list(self) -> str:
        return format_id_list(self.nodes)

    @property
    def kernel_mode(self) -> int:
        """The mode with its flag bits, as get_mempolicy(2) reports it."""
        return self.mode + sum(flag.kernel_bit for flag in self.flags)


def policy_key(annotations: Mapping[str, str], container: str) -> str | None:
    """Return the annotation that governs a container. The first one present wins, with no merging."""
    scopes = (f"/{_CONTAINER_SCOPE}{container}", "/pod", "")
    return next(
        (key for scope in scopes for prefix in PREFIXES if (key := prefix + scope) in annotations), None
    )


def policy_for(annotations: Mapping[str, str], container: str, *, obj: str = "Pod") -> MemoryPolicy | None:
    """Return a container's policy, if it has one. Raise InvalidField for an invalid one."""
    key = policy_key(annotations, container)
    if key is None:
        return None
    return parse_policy(key, annotations[key], obj=f"{obj}, container {quoted(container)}")


def is_policy_key(key: str) -> bool:
    prefix, slash, scope = key.partition("/")
    return prefix in PREFIXES and (not slash or scope == "pod" or scope.startswith(_CONTAINER_SCOPE))


def container_of(key: str) -> str | None:
    """Return the container that a policy key names, or None for a key that covers the pod."""
    scope = key.partition("/")[2]
    return scope.removeprefix(_CONTAINER_SCOPE) if scope.startswith(_CONTAINER_SCOPE) else None


def parse_policy(key: str, text: str, *, obj: str) -> MemoryPolicy:
    """Parse one annotation, and refuse what every kernel would refuse."""
    try:
        document = _document(text)
        policy = MemoryPolicy(
            mode=_mode(document.get("mode")),
            nodes=_nodes(document.get("nodes")),
            flags=_flags(document.get("flags")),
            ignored_fields=tuple(name for name in document if name not in ("mode", "nodes", "flags")),
        )
        _check_nodes(policy)
        _check_flags(policy)
    except _Mistake as mistake:
        field, cause, remedy = mistake.args
        place = f"annotation {key}" + (f", field {field}" if field else "")
        raise InvalidField(obj=obj, field=place, cause=cause, remedy=remedy) from None
    return policy


class _Mistake(Exception):
    """Holds field, cause and remedy until `parse_policy` adds the object."""


def _document(text: str) -> dict[str, Any]:
    # A pod may carry hundreds of policies, so the parser's allowance for aliases would add up.
    if re.search(r"&[\w-]", text) and re.search(r"\*[\w-]", text):
        raise _Mistake("", "it uses a YAML alias", "write the values out")
    try:
        documents = parse_yaml(text, max_chars=MAX_POLICY_CHARS)
    except InvalidDocument as error:
        raise _Mistake("", error.cause, error.remedy) from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise _Mistake("", f"{quoted(text)} is not one YAML map", f"write it like {_EXAMPLE}")
    return documents[0]


def _mode(name: object) -> Mode:
    if isinstance(name, str) and name in Mode.__members__:
        return Mode[name]
    cause = "it is missing" if name is None else f"{quoted(name)} is not a mode"
    raise _Mistake("mode", cause, f"use one of {', '.join(Mode.__members__)}")


def _nodes(value: object) -> tuple[int, ...]:
    remedy = 'write a list in quotes, such as "0,2-3"'
    if value is None:
        return ()
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise _Mistake("nodes", f"{quoted(value)} is neither text nor a whole number", remedy)
    try:
        return parse_id_list(str(value), highest=HIGHEST_NODE)
    except ValueError as error:
        raise _Mistake("nodes", str(error), remedy) from None


def _flags(names: object) -> tuple[Flag, ...]:
    if names is None:
        return ()
    if not isinstance(names, list):
        raise _Mistake("flags", f"{quoted(names)} is not a list", "write it like [MPOL_F_STATIC_NODES]")
    for name in names:
        if not isinstance(name, str) or name not in Flag.__members__:
            raise _Mistake("flags", f"{quoted(name)} is not a flag", f"use {', '.join(Flag.__members__)}")
    return tuple(sorted({Flag[name] for name in names}))


def _check_nodes(policy: MemoryPolicy) -> None:
    name = policy.mode.name
    if policy.mode in (Mode.MPOL_DEFAULT, Mode.MPOL_LOCAL):
        if policy.nodes:
            raise _Mistake("nodes", f"{name} takes no nodes", "remove them, or choose another mode")
    elif policy.mode != Mode.MPOL_PREFERRED and not policy.nodes:
        raise _Mistake("nodes", f"{name} needs at least one node", 'add a list such as "0,2-3"')


def _check_flags(policy: MemoryPolicy) -> None:
    numbering = [flag.name for flag in policy.flags if flag != Flag.MPOL_F_NUMA_BALANCING]
    if len(numbering) > 1:
        raise _Mistake("flags", f"{' and '.join(numbering)} exclude each other", "keep one of them")
    if numbering and not policy.nodes and policy.mode != Mode.MPOL_DEFAULT:
        cause = f"{numbering[0]} says how to read nodes, and this {policy.mode.name} has none"
        raise _Mistake("flags", cause, "remove the flag")
    if Flag.MPOL_F_NUMA_BALANCING in policy.flags and policy.mode not in (
        Mode.MPOL_BIND,
        Mode.MPOL_PREFERRED_MANY,
    ):
        cause = f"MPOL_F_NUMA_BALANCING does not work with {policy.mode.name}"
        raise _Mistake("flags", cause, "remove the flag, or use MPOL_BIND or MPOL_PREFERRED_MANY")
