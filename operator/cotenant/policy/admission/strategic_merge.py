"""Kubernetes' strategic merge patch, for Pods. The result shares its unchanged parts with the original."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any

from cotenant.api.errors import quoted
from cotenant.api.objects import Object

MAX_DEPTH = 64
MAX_REPEATS = 4  # Of one item in a list. Each merges the whole item again. A port may come once a protocol.

_DIRECTIVE, _RETAIN = "$patch", "$retainKeys"
_ORDER, _REMOVE = "$setElementOrder/", "$deleteFromPrimitiveList/"

_CONTAINER_LISTS = {
    "env": "name",
    "ports": "containerPort",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
}
# The lists that merge, and the field that tells their items apart ("" for plain values). Any other is replaced.
_MERGE_KEYS = {
    "metadata.finalizers": "",
    "metadata.ownerReferences": "uid",
    "spec.hostAliases": "ip",
    "spec.topologySpreadConstraints": "topologyKey",
    **{
        f"spec.{name}": "name"
        for name in ("volumes", "imagePullSecrets", "schedulingGates", "resourceClaims")
    },
    **{
        f"spec.{containers}{below}": key
        for containers in ("containers", "initContainers", "ephemeralContainers")
        for below, key in {"": "name", **{f".{name}": key for name, key in _CONTAINER_LISTS.items()}}.items()
    },
}


class InvalidPatch(ValueError):
    pass


def patched_pod(pod: Object, patch: Object) -> Object:
    """Raise InvalidPatch with the path and the cause."""
    return _merged_map(pod, patch, "", 0)


def _merged(old: Any, patch: Any, path: str, depth: int) -> Any:
    if isinstance(patch, dict):
        return _merged_map(old if isinstance(old, dict) else {}, patch, path, depth + 1)
    if isinstance(patch, list) and path in _MERGE_KEYS:
        return _merged_list(old if isinstance(old, list) else [], patch, path, depth + 1)
    return patch


def _merged_map(old: Object, patch: Object, path: str, depth: int) -> Object:
    if depth > MAX_DEPTH:
        raise InvalidPatch(f"it is nested more than {MAX_DEPTH} levels deep")
    directive = patch.get(_DIRECTIVE)
    if directive == "delete":
        return {}
    if directive not in (None, "replace"):
        raise InvalidPatch(f"{path or 'the top'}: {quoted(directive)} is not a value of {_DIRECTIVE}")
    merged = {} if directive else dict(old)
    if _RETAIN in patch:
        retained = _plain_values(patch, _RETAIN)
        merged = {name: value for name, value in merged.items() if name in retained}
    prefix = f"{path}." if path else ""
    for name, value in patch.items():
        if name in (_DIRECTIVE, _RETAIN) or name.startswith((_ORDER, _REMOVE)):
            continue
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value, prefix + name, depth)
    for name in patch:
        field = name.partition("/")[2]
        if name.startswith(_REMOVE) and isinstance(merged.get(field), list):
            removed = _plain_values(patch, name)
            merged[field] = [item for item in merged[field] if not _is_plain(item) or item not in removed]
        elif name.startswith(_ORDER) and field in merged and prefix + field in _MERGE_KEYS:
            merged[field] = _ordered(
                merged[field], _listed(patch, name), old.get(field) or (), prefix + field
            )
    return merged


def _merged_list(old: list[Any], patch: list[Any], path: str, depth: int) -> list[Any]:
    if {_DIRECTIVE: "replace"} in patch:
        old, patch = [], [item for item in patch if item != {_DIRECTIVE: "replace"}]
    deleted = {_identity(item, path) for item in patch if _is_deletion(item)}
    changes = [item for item in patch if not _is_deletion(item)]
    for identity, count in Counter(_identity(item, path) for item in changes).most_common(1):
        if count > MAX_REPEATS:
            raise InvalidPatch(f"{path}: {quoted(identity)} is listed more than {MAX_REPEATS} times")
    merged = [item for item in old if _identity(item, path) not in deleted]
    places = _places(merged, path)
    for item in changes:
        place = places.setdefault(_identity(item, path), len(merged))
        if place == len(merged):
            merged.append(None)
        merged[place] = _merged(merged[place], item, path, depth)
    return _ordered(merged, changes, old, path)


def _ordered(items: Sequence[Any], order: Sequence[Any], old: Sequence[Any], path: str) -> list[Any]:
    """The items that `order` names keep its order. Each other one stays ahead of those that it was ahead of."""
    wanted, before = _places(order, path), _places(old, path)
    named = sorted(
        (item for item in items if _identity(item, path) in wanted),
        key=lambda item: wanted[_identity(item, path)],
    )
    others = deque(item for item in items if _identity(item, path) not in wanted)
    result = []
    for item in named:
        while others and before.get(_identity(others[0], path), len(old)) < before.get(
            _identity(item, path), -1
        ):
            result.append(others.popleft())
        result.append(item)
    return [*result, *others]


def _places(items: Sequence[Any], path: str) -> dict[Hashable, int]:
    return {_identity(item, path): place for place, item in reversed(list(enumerate(items)))}


def _identity(item: Any, path: str) -> Hashable:
    key = _MERGE_KEYS[path]
    identity = item if not key else item.get(key) if isinstance(item, dict) else None
    if not isinstance(identity, str | int):
        raise InvalidPatch(
            f"{path}: the item {quoted(item)} " + (f"has no {key}" if key else "is not a string")
        )
    return identity


def _is_deletion(item: Any) -> bool:
    return isinstance(item, dict) and item.get(_DIRECTIVE) == "delete"


def _is_plain(item: Any) -> bool:
    return not isinstance(item, dict | list)


def _plain_values(patch: Object, directive: str) -> set[Hashable]:
    return set(filter(_is_plain, _listed(patch, directive)))


def _listed(patch: Object, directive: str) -> list[Any]:
    if not isinstance(listed := patch[directive], list):
        raise InvalidPatch(f"{quoted(directive)} is not a list")
    return listed
