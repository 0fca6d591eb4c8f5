"""A cache with a limit in bytes, since its keys come from members."""

from collections.abc import Callable
from typing import TypeVar

_ENTRY_BYTES = 200

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """`memo[key]` is `compute(key)`. A full memo starts afresh, so a hit costs no more than a dict's."""

    def __init__(self, compute: Callable[[K], V], *, size_of: Callable[[K], int], max_bytes: int) -> None:
        self._compute, self._size_of, self._max_bytes = compute, size_of, max_bytes
        self._bytes = 0

    def __missing__(self, key: K) -> V:
        size = _ENTRY_BYTES + self._size_of(key)
        if self._bytes + size > self._max_bytes:
            self.clear()
            self._bytes = 0
        value = self[key] = self._compute(key)
        self._bytes += size
        return value
