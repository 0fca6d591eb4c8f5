"""Bounds the memory of BE pods while the node is short of it. It needs neither API server nor manager."""

import errno
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from prometheus_client import Gauge

from cotenant.agent.controller import Controller, Snapshot, Tick
from cotenant.agent.controllers.eviction import Departures
from cotenant.agent.inventory import Pod
from cotenant.api.models.nodeslo_status import Verdict
from cotenant.api.node import cgroup_files as files
from cotenant.linux.cgroups import Change, size
from cotenant.linux.memory import Memory
from cotenant.linux.protected_cache import ProtectedCache
from cotenant.linux.usage import CgroupUsage, NodeUsage
from cotenant.policy.features import memory_backstop as backstop
from cotenant.policy.features.eviction import EVICTION, demands
from cotenant.policy.features.memory_backstop import Footprint, Marks
from cotenant.policy.node.feature import NOT_MEASURED

log = logging.getLogger(__name__)

BACKSTOP_PODS = Gauge("cotenant_agent_backstop_pods", "BE pods whose memory the backstop bounds.")
HOLDING: Verdict = (
    "Enforced",
    "Holding",
    "Eviction has not ended the shortage of memory, so BE pods may not grow further and can be OOM-killed. "
    "Check the manager, and the NodeMetric's evictionAnswers.",
)


class Backstop(Controller):
    feature = backstop.MEMORY_BACKSTOP
    worker = "backstop"  # A write to a memory limit can block.

    def prepare(self) -> None:
        self._memory = Memory(self.cgroups)
        self._node = NodeUsage(self.host.root / "proc")
        self._cache = ProtectedCache(self.host.proc, self.cgroups)
        self._departures = Departures()
        self._turn_ends: float | None = None
        self._inherited_until = -math.inf

    def step(self, tick: Tick) -> None:
        snapshot = tick.snapshot
        if not backstop.is_on(snapshot.node):
            self._turn_ends = None
            if snapshot.synced:
                self.restore()
        elif verdict := self._guard(snapshot, snapshot.node.settings.of(EVICTION), tick.now):
            tick.result.verdicts[backstop.MEMORY_BACKSTOP.name] = verdict

    def restore(self) -> list[str]:
        self.writer.undo(self.writer.cgroups_with(files.MEMORY_MAX), files.MEMORY_MAX)
        BACKSTOP_PODS.set(0)
        return []

    def _guard(self, snapshot: Snapshot, threshold: Mapping[str, Any], now: float) -> Verdict | None:
        capacity, memory = self._node.total_bytes(), self._node.memory_bytes()
        if capacity is None or memory is None:
            return NOT_MEASURED
        if self._turn_ends is None:
            # Whether eviction has had its turn under the last agent is unknown, so that one's bounds do not rise.
            self._turn_ends = self._inherited_until = now + backstop.TURN_SECONDS
        start = backstop.threshold_bytes(threshold, capacity)
        may_be_short = memory[0] + self._cache.most_bytes(now) >= start
        kept, kept_in = self._cache.measure(now, {}) if may_be_short else (0, {})
        used = memory[0] + kept
        facts = [pod.facts for pod in snapshot.pods]
        awaited = demands.awaited(facts, threshold, self._departures.lingering(facts, now))
        # An agent that only observes asks for no evictions, so their turn has not begun.
        if used < start or awaited or not snapshot.enforcing:
            self._turn_ends = now + backstop.TURN_SECONDS
        if used < start:
            self._inherited_until = -math.inf
            self.restore()
            return None
        at = backstop.marks(threshold=start, ceiling=self._ceiling(capacity, memory[0]))
        pods = self._be_pods(snapshot, kept_in)
        holding = now >= self._turn_ends
        self._bound(
            pods, at, room=(at.hold if holding else at.brink) - used, may_rise=now >= self._inherited_until
        )
        # cgroup v1 refuses a limit below what it cannot reclaim.
        if holding and used >= at.brink and self.cgroups.layout.version == 2:
            self._squeeze(pods, threshold, excess=used - at.hold)
        BACKSTOP_PODS.set(len(self.writer.cgroups_with(files.MEMORY_MAX)))
        return HOLDING if holding and pods else None

    def _ceiling(self, capacity: int, used: int) -> int:
        """The kubelet limits all pods together, and they may reach that before the node is full."""
        root = self.cgroups.layout.root
        of_pods = CgroupUsage(self.cgroups, root).memory_bytes()
        outside = max(used - of_pods[0], 0) if of_pods else used
        return int(min(capacity, self._memory.amount(root, files.MEMORY_MAX) + outside))

    def _be_pods(self, snapshot: Snapshot, kept_in: Mapping[str, int]) -> list[tuple[Pod, Footprint]]:
        pods = [pod for pod in snapshot.pods if pod.is_set_up and demands.is_be(pod.facts)]
        if snapshot.synced:  # Until then, a pod that is missing may still run.
            bounded, known = self.writer.cgroups_with(files.MEMORY_MAX), {pod.cgroup for pod in pods}
            self.writer.undo([each for each in bounded if each not in known], files.MEMORY_MAX)
        return [
            (pod, has) for pod in pods if (has := self._footprint(pod.cgroup, kept_in.get(pod.cgroup, 0)))
        ]

    def _footprint(self, cgroup: str, kept: int) -> Footprint | None:
        memory, charged = CgroupUsage(self.cgroups, cgroup).memory_bytes(), self._memory.used_bytes(cgroup)
        if memory is None or charged is None:
            return None
        return Footprint(charged, max(memory[1] - memory[0] - kept, 0), self._memory.anonymous_bytes(cgroup))

    def _bound(self, pods: Sequence[tuple[Pod, Footprint]], at: Marks, *, room: int, may_rise: bool) -> None:
        changes = []
        for pod, has in pods:
            entry = self.writer.entry(pod.cgroup, files.MEMORY_MAX)
            earlier = int(entry.value) if entry and entry.value != entry.original else None
            slack = backstop.slack_bytes(at, len(pods))
            bound = backstop.bound_bytes(has, room=room, slack=slack, earlier=earlier)
            if earlier and not may_rise and has.charged <= earlier:
                bound = min(bound, earlier)
            changes += self._change(pod.cgroup, bound)
        self.writer.apply(changes, self._write_bound)

    def _squeeze(
        self, pods: Sequence[tuple[Pod, Footprint]], threshold: Mapping[str, Any], *, excess: int
    ) -> None:
        victim = backstop.victim(((pod.facts, has) for pod, has in pods), threshold)
        for pod, has in pods:
            if pod.facts is victim:
                changes = self._change(pod.cgroup, backstop.squeezed_bytes(has, excess=excess))
                if changes and self.writer.enforcing:
                    log.warning("taking memory from a BE pod that was not evicted", extra={"pod": victim.key})
                self.writer.apply(changes, lambda change: self._memory.shrink(change.cgroup, change.wanted))

    def _change(self, cgroup: str, bound: int) -> list[Change]:
        current = self.cgroups.read(cgroup, files.MEMORY_MAX)
        if current is None:
            return []
        self.writer.note_drift(cgroup, files.MEMORY_MAX, current)
        original = self.writer.underlying(cgroup, files.MEMORY_MAX, current)
        wanted = str(bound) if bound < size(original) else original
        if wanted == current == original:
            self.writer.forget([(cgroup, files.MEMORY_MAX)])
        return [Change(cgroup, files.MEMORY_MAX, current, wanted, original)] if wanted != current else []

    def _write_bound(self, change: Change) -> None:
        try:
            self.cgroups.write(change.cgroup, change.name, change.wanted)
        except OSError as error:
            # On cgroup v1, the pod has outgrown the bound since it was measured. The next round sets another.
            if error.errno != errno.EBUSY:
                raise
