"""The kernel's counters of CPU time, memory in use and pressure. None stands for one that cannot be read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cotenant.linux.cgroups import Cgroups, read

_US_PER_TICK = 1_000_000 // os.sysconf("SC_CLK_TCK")
_BUSY_COLUMNS = (1, 2, 3, 6, 7)  # user, nice, system, irq and softirq
_HELD = ("active_anon", "inactive_anon", "unevictable")
_CACHED = ("active_file", "inactive_file")
_STALL = re.compile(r"^(some|full) .*\btotal=(\d+)", re.MULTILINE)


class NodeUsage:
    def __init__(self, proc: Path) -> None:
        self._stat, self._meminfo = f"{proc}/stat", f"{proc}/meminfo"

    def cpu_us(self) -> int | None:
        columns = (read(self._stat) or "").partition("\n")[0].split()
        try:
            return sum(int(columns[place]) for place in _BUSY_COLUMNS) * _US_PER_TICK
        except (IndexError, ValueError):
            return None

    def memory_bytes(self) -> tuple[int, int] | None:
        """Return what is used without the page cache, and with it."""
        text = read(self._meminfo) or ""
        total, available, free = (
            re.search(rf"^{name}: +(\d+) kB", text, re.MULTILINE)
            for name in ("MemTotal", "MemAvailable", "MemFree")
        )
        if not (total and available and free):
            return None
        return max(int(total[1]) - int(available[1]), 0) << 10, max(int(total[1]) - int(free[1]), 0) << 10


class CgroupUsage:
    """One cgroup with all below it, so a Kata pod's VM is counted too."""

    __slots__ = ("_cpu", "_memory", "_stat", "_v2")

    def __init__(self, cgroups: Cgroups, cgroup: str) -> None:
        self._v2 = cgroups.layout.version == 2
        self._stat = cgroups.path(cgroup, "cpu.stat")
        self._cpu = self._stat if self._v2 else cgroups.path(cgroup, "cpuacct.usage")
        self._memory = cgroups.path(cgroup, "memory.stat")

    def cpu_us(self) -> int | None:
        text = read(self._cpu) or ""
        if self._v2:
            return _total(text, ("\nusage_usec ",))
        return int(text) // 1000 if text.isdigit() else None

    def throttled_periods(self) -> int | None:
        return _total(read(self._stat) or "", ("\nnr_throttled ",))

    def memory_bytes(self, *, with_cache: bool) -> tuple[int, int] | None:
        """Return what is used without the page cache and, if asked, with it."""
        text = read(self._memory) or ""
        held = _total(text, _KEYS[self._v2, _HELD])
        cached = _total(text, _KEYS[self._v2, _CACHED]) if with_cache else 0
        return None if held is None or cached is None else (held, held + cached)


def stalls_us(cgroups: Cgroups, cgroup: str, resource: str) -> Iterator[tuple[str, int]]:
    """Yield for how long `some` tasks, and the `full` set of them, have waited. Nothing without PSI."""
    for kind, total in _STALL.findall(cgroups.read(cgroup, f"{resource}.pressure") or ""):
        yield kind, int(total)


# cgroup v1 counts the cgroups below only in the lines that start with total_.
_KEYS = {
    (v2, names): tuple(f"\n{'' if v2 else 'total_'}{name} " for name in names)
    for v2 in (False, True)
    for names in (_HELD, _CACHED)
}


def _total(text: str, keys: tuple[str, ...]) -> int | None:
    """Sum the numbers after these keys. It runs for each pod each second, so it splits no lines."""
    text, total = f"\n{text}\n", 0
    for key in keys:
        start = text.find(key) + len(key)
        number = text[start : text.find("\n", start)]
        if start < len(key) or not number.isdigit():
            return None
        total += int(number)
    return total
