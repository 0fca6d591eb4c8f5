"""Background reclaim in place of Anolis' watermarks. Its writes block, so it has a worker of its own."""

import math
from dataclasses import dataclass

from prometheus_client import Counter

from cotenant.agent import metrics
from cotenant.agent.controller import Controller, Tick
from cotenant.agent.controllers.memory_qos.stalls import PressureMeter
from cotenant.agent.inventory import Pod
from cotenant.api.node import cgroup_files as files
from cotenant.linux.memory import Memory
from cotenant.linux.procfs import Zones
from cotenant.policy.features.memory_qos import MEMORY_QOS, reclaim
from cotenant.policy.features.memory_qos.settings import pod_memory_settings
from cotenant.policy.node.feature import Node

RECLAIMED_BYTES = Counter("cotenant_agent_reclaimed_bytes", "Memory freed to emulate a watermark.", ["cause"])

SLOW_POLL_SECONDS = 1.0
FAST_POLL_SECONDS = 0.1  # For a cgroup that is near its mark.
MARKS_SECONDS = 5.0
ZONES_SECONDS = 60.0
LONGEST_BACKOFF_SECONDS = 30.0
PIECES_PER_TURN = 4  # One hungry cgroup must not keep the others waiting.


@dataclass(frozen=True, slots=True)
class ReclaimTarget:
    ratio: int = 0
    scale: int = 0
    min_adj: int = 0


@dataclass(slots=True)
class _Watched:
    target: ReclaimTarget
    meter: PressureMeter
    marks: tuple[int, int] | None = None
    marks_due: float = -math.inf
    poll_due: float = -math.inf
    draining: bool = False
    resting_until: float = -math.inf
    backoff: float = SLOW_POLL_SECONDS


class Reclaimer(Controller):
    feature = MEMORY_QOS
    worker = "reclaim"

    def prepare(self) -> None:
        self._memory, self._proc = Memory(self.cgroups), self.host.proc
        self._services = PressureMeter(self._memory, self.cgroups.layout.tier(files.BURSTABLE))
        self._watched: dict[str, _Watched] = {}
        self._zones = Zones(0, 0, frozenset())
        self._zones_due = self._node_due = -math.inf

    def configure(self, tick: Tick) -> None:
        earlier, self._watched, node = self._watched, {}, tick.snapshot.node
        for pod in tick.snapshot.pods if tick.snapshot.enforcing and node.kernel.can_reclaim else ():
            for cgroup, target in _targets(pod, node).items():
                same = cgroup in earlier and earlier[cgroup].target == target
                self._watched[cgroup] = (
                    earlier[cgroup] if same else _Watched(target, PressureMeter(self._memory, cgroup))
                )

    def step(self, tick: Tick) -> None:
        now = tick.now
        if now >= self._node_due:
            self._node_due = now + SLOW_POLL_SECONDS
            self._relieve_node(now)
        due = self._node_due
        for cgroup, watched in self._watched.items():
            if watched.target.ratio:
                if now >= watched.poll_due:
                    watched.poll_due = max(now + self._poll(cgroup, watched, now), watched.resting_until)
                due = min(due, watched.poll_due)
        tick.result.pause = max(due - now, FAST_POLL_SECONDS)

    def _poll(self, cgroup: str, watched: _Watched, now: float) -> float:
        if now >= watched.marks_due:
            ceiling = min(self._memory.amount(cgroup, name) for name in (files.MEMORY_HIGH, files.MEMORY_MAX))
            watched.marks = reclaim.watermarks(ceiling, watched.target.ratio, watched.target.scale)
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
        givers = {cgroup: each for cgroup, each in self._watched.items() if each.target.min_adj > 0}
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
                cgroup: (each.target.min_adj, self._available(cgroup))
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
        RECLAIMED_BYTES.labels(cause).inc(taken)
        return taken


def _targets(pod: Pod, node: Node) -> dict[str, ReclaimTarget]:
    memory = pod_memory_settings(node.settings.of(MEMORY_QOS), pod.facts, node)
    ratio = 0 if files.WMARK_RATIO in node.kernel.files else memory.wmark_ratio
    min_adj = 0 if files.WMARK_MIN_ADJ in node.kernel.files else max(memory.wmark_min_adj, 0)
    lasting = {each.name for each in pod.facts.containers if each.kind != "init" and ratio}
    targets = {
        c.cgroup: ReclaimTarget(ratio, memory.wmark_scale_permill)
        for c in pod.containers
        if c.name in lasting
    }
    if ratio or min_adj:
        targets[pod.cgroup] = ReclaimTarget(ratio, memory.wmark_scale_permill, min_adj)
    return targets
