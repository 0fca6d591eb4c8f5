"""Memory pressure as a share of time, and the containers that stall at memory.high."""

from collections.abc import Iterator, Mapping

from cotenant.linux.memory import Memory
from cotenant.policy.node.reclaim import STALL_SECONDS, is_stalling

_SHORTEST_SPAN_SECONDS = 0.9
_LONGEST_SPAN_SECONDS = 10.0  # An older reading would average a fresh stall away.


class PressureMeter:
    def __init__(self, memory: Memory, cgroup: str) -> None:
        self._memory = memory
        self._cgroup = cgroup
        self._last: tuple[float, int] | None = None
        self._share: float | None = None

    def share(self, now: float) -> float | None:
        """Return the share of the last second or so in which some task waited for memory. None without PSI."""
        if self._last and now - self._last[0] < _SHORTEST_SPAN_SECONDS:
            return self._share
        total = self._memory.stalled_us(self._cgroup)
        if total is None:
            return None
        self._share = 0.0
        if self._last and now - self._last[0] <= _LONGEST_SPAN_SECONDS:
            self._share = max(total - self._last[1], 0) / 1e6 / (now - self._last[0])
        self._last = now, total
        return self._share


class StallWatch:
    """Without swap, a container that needs more than memory.high crawls for ever and never meets the OOM killer."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._highs: Mapping[str, int] = {}
        self._meters: dict[str, PressureMeter] = {}
        self._since: dict[str, float] = {}

    def watch(self, highs: Mapping[str, int]) -> None:
        self._highs = highs
        self._meters = {each: self._meters.get(each) or PressureMeter(self._memory, each) for each in highs}
        self._since = {cgroup: since for cgroup, since in self._since.items() if cgroup in highs}

    def stalled(self, now: float) -> Iterator[str]:
        for cgroup, high in self._highs.items():
            used = self._memory.used_bytes(cgroup) or 0
            # Far below the mark, the pressure is not worth reading.
            if used > high // 2 and is_stalling(
                used=used, high=high, pressure=self._meters[cgroup].share(now)
            ):
                if now - self._since.setdefault(cgroup, now) >= STALL_SECONDS:
                    yield cgroup
            else:
                self._since.pop(cgroup, None)
