"""The kernel's list format for CPUs and NUMA nodes, such as `0,2-3`."""

import re
from collections.abc import Iterable
from itertools import groupby

from cotenant.api.errors import quoted

_ITEM = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def parse_id_list(text: str, *, highest: int) -> tuple[int, ...]:
    """Return the ids in ascending order, each once. Raise ValueError with the cause."""
    if not text.strip():
        return ()
    spans = []
    for item in text.split(","):
        match = _ITEM.fullmatch(item.strip())
        if not match:
            raise ValueError(f"{quoted(item)} is neither a number nor a range")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise ValueError(f"the range {first}-{last} runs backwards")
        if last > highest:
            raise ValueError(f"{last} is above {highest}")
        spans.append((first, last))
    ids: list[int] = []
    for first, last in sorted(spans):
        # Skipping what is already there keeps many wide ranges from costing their product.
        ids.extend(range(max(first, ids[-1] + 1) if ids else first, last + 1))
    return tuple(ids)


def format_id_list(ids: Iterable[int]) -> str:
    """Return the shortest list that names exactly these ids."""
    items = []
    for _, run in groupby(enumerate(sorted(set(ids))), key=lambda pair: pair[1] - pair[0]):
        members = [member for _, member in run]
        items.append(str(members[0]) if len(members) == 1 else f"{members[0]}-{members[-1]}")
    return ",".join(items)
