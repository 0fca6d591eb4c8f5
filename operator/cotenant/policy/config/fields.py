"""A spec as a flat map from paths to values. A list is one value, as it is for server-side apply."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

from cotenant.api.objects import Object
from cotenant.api.parsing.validation import join_path

Path = tuple[str, ...]
Fields = dict[Path, Any]


def flatten(tree: Mapping[str, Any], prefix: Path = ()) -> Fields:
    """An empty map sets nothing, and leaves no trace here."""
    fields: Fields = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            fields |= flatten(value, (*prefix, name))
        elif value is not None:
            fields[*prefix, name] = value
    return fields


def nest(fields: Mapping[Path, Any]) -> Object:
    tree: Object = {}
    for path, value in fields.items():
        node = tree
        for parent in path[:-1]:
            node = node.setdefault(parent, {})
        node[path[-1]] = value
    return tree


def differing(one: Fields, other: Fields) -> list[Path]:
    if one == other:
        return []
    return sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))


def removal_patch(unwanted: Collection[Path], *, keep: Collection[Path]) -> Object:
    """Return a merge patch that removes `unwanted`, and with it the maps that would be left empty."""
    needed = {path[:length] for path in keep for length in range(1, len(path))}
    tops = {next(path[:n] for n in range(1, len(path) + 1) if path[:n] not in needed) for path in unwanted}
    return nest(dict.fromkeys(tops))


def show_path(path: Path) -> str:
    return reduce(join_path, path, "")
