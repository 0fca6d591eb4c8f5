"""The JSON patch between a pod and its changed copy."""

from collections.abc import Iterator
from typing import Any

from cotenant.api.objects import Object


def json_patch(old: Object, new: Object) -> list[Object]:
    """Return the operations that turn `old` into `new`, naming only what differs.

    Our copies share their unchanged parts with the original, and those are skipped unread. The cost
    therefore follows the size of the change. `jsonpatch.make_patch` would walk the whole pod.
    """
    return list(_operations("", old, new))


def _operations(path: str, old: Any, new: Any) -> Iterator[Object]:
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield {"op": "remove", "path": _below(path, key)}
        for key, value in new.items():
            if key not in old:
                yield {"op": "add", "path": _below(path, key), "value": value}
            elif value is not old[key]:
                yield from _operations(_below(path, key), old[key], value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from _operations(f"{path}/{index}", old_item, new_item)
    elif type(old) is not type(new) or old != new:
        yield {"op": "replace", "path": path, "value": new}


def _below(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
