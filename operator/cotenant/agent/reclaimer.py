"""Background reclaim in place of Anolis' watermarks. Its writes block, so it has a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from cotenant.agent import metrics
from cotenant.agent.pressure import PressureMeter
from cotenant.api import cgroup_files as files
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.memory import Memory
from cotenant.linux.procfs import Procfs, Zones
from cotenant.policy.node import reclaim

log = logging.getLogger(__name__)

SLOW_POLL_SECONDS = 1.0
FAST_POLL_SECONDS = 0.1  # For a cgroup that is near its mark.
MARKS_SECONDS = 5.0
ZONES_SECONDS = 60.0
LONGEST_BACKOFF_SECONDS = 30.0
PIECES_PER_TURN = 4  # One hungry cgroup must not keep the others waiting.


@dataclass(frozen=True, slots=True)
class Wish:
    ratio: int = 0
    scale: int = 0
    min_adj: int = 0


@dataclass(slots=True)
class _Watched:
    wish: Wish
    meter: PressureMeter
    marks: tuple[int, int] | None = None
    marks_due: float = -math.inf
    poll_due: float = -math.inf
    draining: bool = False
    resting_until: float = -math.inf
    backoff: float = SLOW_POLL_SECONDS


class Reclaimer:
    def __init__(self, cgroups: Cgroups, proc: Procfs) -> None:
        self.wishes: Mapping[str, Wish] = {}
        """By cgroup. Another thread may put a new mapping here."""
        self._memory = Memory(cgroups)
        self._proc = proc
        self._services = PressureMeter(self._memory, cgroups.layout.tier(files.BURSTABLE))
        self._followed: Mapping[str, Wish] = {}
        self._watched: dict[str, _Watched] = {}
        self._zones = Zones(0, 0, frozenset())
        self._zones_due = self._node_due = -math.inf

    def run(self, stopping: threading.Event) -> None:
        pause = 0.0
        while not stopping.wait(pause):
            try:
                pause = self.step(time.monotonic())
            except Exception:
                log.exception("background reclaim failed")
                pause = LONGEST_BACKOFF_SECONDS

    def step(self, now: float) -> float:
        """Do what is due, and return the seconds until more may be."""
        if (wishes := self.wishes) is not self._followed:
            self._followed, earlier, self._watched = wishes, self._watched, {}
            for cgroup, wish in wishes.items():
                same = cgroup in earlier and earlier[cgroup].wish == wish
                self._watched[cgroup] = (
                    earlier[cgroup] if same else _Watched(wish, PressureMeter(self._memory, cgroup))
                )
        if now >= self._node_due:
            self._node_due = now + SLOW_POLL_SECONDS
            self._relieve_node(now)
        due = self._node_due
        for cgroup, watched in self._watched.items():
            if watched.wish.ratio:
                if now >= watched.poll_due:
                    watched.poll_due = max(now + self._poll(cgroup, watched, now), watched.resting_until)
                due = min(due, watched.poll_due)
        return max(due - now, FAST_POLL_SECONDS)

    def _poll(self, cgroup: str, watched: _Watched, now: float) -> float:
        if now >= watched.marks_due:
            ceiling = min(self._memory.amount(cgroup, name) for name in (files.MEMORY_HIGH, files.MEMORY_MAX))
            watched.marks = reclaim.watermarks(ceiling, watched.wish.ratio, watched.wish.scale)
            watched.marks_due = now + MARKS_SECONDS
        if watched.marks is None:
            return SLOW_POLL_SECONDS
        start, stop = watched.marks
        used = self._memory.used_bytes(cgroup) or 0
        watched.draining = used > (stop if watched.draining else start)
        if watched.draining:
            excess = used - stop
            watched.draining = self._take(cgroup, watched, excess, now, "wmarkRatio") < excess
        return FAST_POLL_SECONDS if used > start * 3 // 4 else SLOW_POLL_SECONDS

    def _relieve_node(self, now: float) -> None:
        givers = {cgroup: each for cgroup, each in self._watched.items() if each.wish.min_adj > 0}
        if not givers or (free := self._proc.free_bytes()) is None:
            return
        if now >= self._zones_due:
            self._zones, self._zones_due = self._proc.zones(), now + ZONES_SECONDS
        shortfall = reclaim.node_shortfall(
            free=free,
            min_mark=self._zones.min_bytes,
            high_mark=self._zones.high_bytes,
            service_pressure=self._services.share(now) or 0.0,
        )
        if shortfall:
            offers = {
                cgroup: (each.wish.min_adj, self._available(cgroup))
                for cgroup, each in givers.items()
                if now >= each.resting_until
            }
            for cgroup, amount in reclaim.shares_of(shortfall, offers).items():
                self._take(cgroup, givers[cgroup], amount, now, "wmarkMinAdj")

    def _available(self, cgroup: str) -> int:
        protected = max(self._memory.amount(cgroup, name) for name in (files.MEMORY_MIN, files.MEMORY_LOW))
        used = self._memory.used_bytes(cgroup) or 0
        cache = self._memory.cache_bytes(cgroup)
        return reclaim.reclaimable_bytes(used=used, protected=int(min(protected, used)), cache=cache)

    def _take(self, cgroup: str, watched: _Watched, wanted: int, now: float, cause: str) -> int:
        allowed = min(wanted, self._available(cgroup), PIECES_PER_TURN * reclaim.PIECE_BYTES)
        allowed = reclaim.braked(allowed, watched.meter.share(now) or 0.0)
        taken = 0
        if not allowed:
            watched.resting_until = now + SLOW_POLL_SECONDS
        while taken < allowed:
            piece = min(allowed - taken, reclaim.PIECE_BYTES)
            try:
                enough = self._memory.reclaim(cgroup, piece)
            except OSError:
                metrics.WRITE_FAILURES.labels("memory.reclaim").inc()
                enough = False
            if not enough:
                watched.resting_until = now + watched.backoff
                watched.backoff = min(watched.backoff * 2, LONGEST_BACKOFF_SECONDS)
                break
            watched.backoff = SLOW_POLL_SECONDS
            taken += piece
        metrics.RECLAIMED_BYTES.labels(cause).inc(taken)
        return taken
