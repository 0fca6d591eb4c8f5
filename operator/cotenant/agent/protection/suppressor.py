"""Holds BE pods to their allowance under the configured policy, and undoes the other."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotenant.agent.host import Host
from cotenant.agent.protection import metrics
from cotenant.agent.protection.ledger import Ledger
from cotenant.agent.protection.tier_cpuset import TierCpuset
from cotenant.agent.protection.tier_quota import TierQuota
from cotenant.api.nodeslo_status import Verdict
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.cpu_manager import CpuManager
from cotenant.linux.topology import Topology
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.protection import cpusets, status, suppression
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Strategy
from cotenant.policy.qos import KubeClass, QoS


@dataclass(frozen=True, slots=True, kw_only=True)
class _Node:
    strategy: Strategy
    room: Room
    best_effort: frozenset[str]
    barred_cpus: frozenset[int]
    lsr_cpus: frozenset[int]
    floor_us: int


class Suppressor:
    def __init__(self, host: Host, cgroups: Cgroups, ledger: Ledger) -> None:
        self.verdict: Verdict | None = None
        """What to say in place of the usual status."""
        self._v1 = cgroups.layout.version == 1
        self._quota, self._cpuset = TierQuota(cgroups, ledger), TierCpuset(cgroups, ledger)
        self._topology, self._kubelet = Topology(host.root / "sys/devices/system/cpu"), CpuManager(host.proc)
        self._node: _Node | None = None

    def configure(
        self, strategy: Strategy, room: Room, pods: Sequence[PodFacts], kata: Sequence[PodFacts]
    ) -> None:
        in_tier = (pod for pod in kata if pod.kube_class == KubeClass.BEST_EFFORT)
        self.verdict, self._node = None, None
        if strategy.suppresses:
            self._node = _Node(
                strategy=strategy,
                room=room,
                best_effort=suppression.best_effort_uids(pods),
                barred_cpus=room.barred_cpus | cpusets.pinned_cpus(pods, QoS.LSE),
                lsr_cpus=cpusets.pinned_cpus(pods, QoS.LSR),
                floor_us=suppression.largest_quota_us(in_tier) if self._v1 else 0,
            )
        else:
            metrics.BE_MILLICORES.clear()

    def run(self, sample: Sample | None, now: float) -> int | None:
        """Return the millicores that BE pods may now use, if that is known."""
        node = self._node
        if node is None:
            self.undo()
            return None
        if sample is None or not node.room.capacity.cpu:
            self.hold()
            return None
        allowed = suppression.allowance(node.strategy, node.room, sample, node.best_effort).total
        limit = (self._by_quota if node.strategy.by_quota else self._by_cpuset)(node, allowed, now)
        limit = limit or node.room.capacity.cpu
        for figure, value in (("allowance", allowed), ("limit", limit), ("use", sample.tier_millicores or 0)):
            metrics.BE_MILLICORES.labels(figure).set(value)
        return limit

    def hold(self) -> None:
        self._quota.hold()

    def undo(self) -> None:
        self._quota.undo()
        self._cpuset.undo()

    def _by_quota(self, node: _Node, allowed: int, now: float) -> int | None:
        self._cpuset.lift(self._kubelet.checkpoint(now))
        limit = self._quota.limit(allowed, capacity=node.room.capacity.cpu, floor_us=node.floor_us)
        self.verdict = status.NO_QUOTAS if limit is None else status.KATA_FLOOR if node.floor_us else None
        return limit

    def _by_cpuset(self, node: _Node, allowed: int, now: float) -> int | None:
        self._quota.lift()
        cpus, kubelet = self._topology.cpus(), self._kubelet.checkpoint(now)
        if not cpus or not self._cpuset.available:
            self.verdict = status.NO_CPUSETS if cpus else status.NO_TOPOLOGY
            return None
        count = self._cpuset.limit(
            allowed, cpus=cpus, barred=node.barred_cpus, lsr_cpus=node.lsr_cpus, kubelet=kubelet
        )
        by_container = status.BY_CONTAINER if self._cpuset.by_container(kubelet) else None
        self.verdict = by_container if count else status.NO_ELIGIBLE_CPU
        return count * 1000
