"""Holds BE pods to their allowance under the configured policy, and undoes the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cotenant.agent.inventory import Pod
from cotenant.agent.protection import metrics
from cotenant.agent.protection.ledger import Ledger
from cotenant.agent.protection.node_cpus import NodeCpus
from cotenant.agent.protection.tier_cpuset import TierCpuset
from cotenant.agent.protection.tier_quota import TierQuota
from cotenant.api.nodeslo_status import Verdict
from cotenant.linux.cgroups import Cgroups
from cotenant.policy.node.plan import Context, plan_pod
from cotenant.policy.protection import cpusets, status, suppression
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Strategy
from cotenant.policy.qos import QoS


@dataclass(frozen=True, slots=True, kw_only=True)
class _Node:
    strategy: Strategy
    room: Room
    best_effort: frozenset[str]
    barred_cpus: frozenset[int]
    lsr_cpus: frozenset[int]
    floor_us: int
    not_held: Verdict | None


class Suppressor:
    def __init__(self, cgroups: Cgroups, ledger: Ledger) -> None:
        self.verdict: Verdict | None = None
        """What to say in place of the usual status."""
        self._v1 = cgroups.layout.version == 1
        self._quota, self._cpuset = TierQuota(cgroups, ledger), TierCpuset(cgroups, ledger)
        self._node: _Node | None = None

    def configure(self, context: Context, pods: Sequence[Pod]) -> None:
        strategy, room, facts = context.settings.protection, context.node.room, [pod.facts for pod in pods]
        if not strategy.suppresses:
            self.verdict, self._node = None, None
            metrics.BE_MILLICORES.clear()
            return
        best_effort = suppression.best_effort_uids(facts)
        plans = (plan_pod(pod.facts, pod.handler, context) for pod in pods if pod.facts.uid in best_effort)
        not_held = sorted(pod.key for pod in suppression.not_held(facts))
        self._node = _Node(
            strategy=strategy,
            room=room,
            best_effort=best_effort,
            barred_cpus=room.barred_cpus | cpusets.pinned_cpus(facts, QoS.LSE),
            lsr_cpus=cpusets.pinned_cpus(facts, QoS.LSR),
            floor_us=suppression.largest_quota_us(plans) if self._v1 and strategy.by_quota else 0,
            not_held=status.not_held(not_held) if not_held else None,
        )

    def run(self, sample: Sample | None, cpus: NodeCpus) -> int | None:
        """Return the millicores that BE pods may now use, if that is known."""
        node = self._node
        if node is None:
            self.undo()
            return None
        if sample is None or not node.room.capacity.cpu:
            self.hold()
            return None
        allowed = suppression.allowance(node.strategy, node.room, sample, node.best_effort).total
        limit, verdict = (self._by_quota if node.strategy.by_quota else self._by_cpuset)(node, allowed, cpus)
        self.verdict = status.combined(node.not_held, verdict) if limit else verdict
        limit = limit or node.room.capacity.cpu
        for figure, value in (("allowance", allowed), ("limit", limit), ("use", sample.tier_millicores)):
            metrics.BE_MILLICORES.labels(figure).set(math.nan if value is None else value)
        return limit

    def hold(self) -> None:
        self._quota.hold()

    def undo(self) -> None:
        self._quota.undo()
        self._cpuset.undo()

    def _by_quota(self, node: _Node, allowed: int, cpus: NodeCpus) -> tuple[int | None, Verdict | None]:
        self._cpuset.lift(cpus.kubelet)
        limit = self._quota.limit(allowed, capacity=node.room.capacity.cpu, floor_us=node.floor_us)
        return limit, status.NO_QUOTAS if limit is None else status.KATA_FLOOR if node.floor_us else None

    def _by_cpuset(self, node: _Node, allowed: int, cpus: NodeCpus) -> tuple[int | None, Verdict | None]:
        self._quota.lift()
        if not cpus.online or not self._cpuset.available:
            return None, status.NO_CPUSETS if cpus.online else status.NO_TOPOLOGY
        count = self._cpuset.limit(allowed, cpus=cpus, barred=node.barred_cpus, lsr_cpus=node.lsr_cpus)
        by_container = status.BY_CONTAINER if self._cpuset.by_container(cpus.kubelet) else None
        return count * 1000, by_container if count else status.NO_ELIGIBLE_CPU
