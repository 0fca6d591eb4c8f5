"""Holds BE pods to their allowance under the configured policy, and undoes the other."""

import math
from collections.abc import Iterable, Sequence

from prometheus_client import Gauge

from cotenant.agent.controller import Controller, NodeCpus, Tick
from cotenant.agent.controllers.cpu_suppression.tier_cpuset import TierCpuset
from cotenant.agent.controllers.cpu_suppression.tier_quota import TierQuota
from cotenant.api.models.nodeslo_status import Verdict
from cotenant.api.node import cgroup_files as files
from cotenant.linux.quotas import quota_us
from cotenant.policy.features import cpu_suppression
from cotenant.policy.features.batch_limits import BATCH_LIMITS
from cotenant.policy.features.cpu_suppression import CPU_SUPPRESSION
from cotenant.policy.features.cpu_suppression.cpusets import pinned_cpus
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import NOT_MEASURED, Node, Want, some_names
from cotenant.policy.node.sample import Sample
from cotenant.policy.qos import QoS

BE_MILLICORES = Gauge(
    "cotenant_agent_be_millicores",
    "While suppression is on: the allowance of BE pods, the limit that holds them to it, and their use.",
    ["figure"],
)

NO_QUOTAS: Verdict = (
    "Unsupported",
    "NoCfsBandwidth",
    "This kernel has no CPU quotas; use the cpuset policy.",
)
NO_CPUSETS: Verdict = (
    "Unsupported",
    "NoCpusetController",
    "The besteffort cgroup has no cpuset; use the cfsQuota policy.",
)
NO_TOPOLOGY: Verdict = (
    "Unsupported",
    "NoTopology",
    "The node's /sys/devices/system/cpu cannot be read; check the agent's mounts.",
)
NO_ELIGIBLE_CPU: Verdict = (
    "Unsupported",
    "NoEligibleCPU",
    "Every CPU is reserved or pinned; free some, or use the cfsQuota policy.",
)
BY_CONTAINER: Verdict = (
    "Enforced",
    "CpusetByContainer",
    "The kubelet's CPU policy is static or unknown, so each BE container is narrowed a second after its start.",
)
KATA_FLOOR: Verdict = (
    "Enforced",
    "FlooredByKata",
    "On cgroup v1, BE pods keep at least the CPU limit of the largest Kata pod; use cgroup v2 or the cpuset policy.",
)


class Suppressor(Controller):
    feature = CPU_SUPPRESSION
    worker = "sample"

    def prepare(self) -> None:
        self.quota, self._cpuset = TierQuota(self.cgroups, self.writer), TierCpuset(self.cgroups, self.writer)
        self._best_effort = frozenset[str]()
        self._barred_cpus = self._lsr_cpus = frozenset[int]()
        self._floor_us = 0
        self._not_held: list[str] = []
        self._verdict: Verdict | None = None

    def configure(self, tick: Tick) -> None:
        node, pods = tick.snapshot.node, [pod.facts for pod in tick.snapshot.pods]
        settings = node.settings.of(CPU_SUPPRESSION)
        if not settings.is_on:
            self._verdict = None
            BE_MILLICORES.clear()
            return
        self._best_effort = cpu_suppression.best_effort_uids(pods)
        self._barred_cpus = node.facts.barred_cpus | pinned_cpus(pods, QoS.LSE)
        self._lsr_cpus = pinned_cpus(pods, QoS.LSR)
        self._not_held = sorted(pod.key for pod in cpu_suppression.not_held(pods))
        has_floor = settings.by_quota and self.cgroups.layout.version == 1
        self._floor_us = (
            _largest_quota_us((p for p in pods if p.uid in self._best_effort), node) if has_floor else 0
        )

    def step(self, tick: Tick) -> None:
        node = tick.snapshot.node
        is_on = node.settings.of(CPU_SUPPRESSION).is_on
        if not is_on and tick.snapshot.synced:
            self.restore()
        elif tick.sample is None or not node.facts.capacity.cpu:
            self.quota.hold()
        else:
            tick.be_limit = self._suppress(node, tick.sample, tick.cpus)
        if verdict := NOT_MEASURED if is_on and tick.long_unmeasured else self._verdict:
            tick.result.verdicts[CPU_SUPPRESSION.name] = verdict

    def restore(self) -> list[str]:
        self.quota.undo()
        self._cpuset.undo()
        return []

    def _suppress(self, node: Node, sample: Sample, cpus: NodeCpus) -> int:
        allowed = cpu_suppression.allowance(node, sample, self._best_effort).total
        capacity = node.facts.capacity.cpu
        if node.settings.of(CPU_SUPPRESSION).by_quota:
            limit, verdict = self._by_quota(allowed, capacity, cpus)
        else:
            limit, verdict = self._by_cpuset(allowed, cpus)
        self._verdict = _not_held(self._not_held, verdict) if limit and self._not_held else verdict
        limit = limit or capacity
        for figure, value in (("allowance", allowed), ("limit", limit), ("use", sample.tier_millicores)):
            BE_MILLICORES.labels(figure).set(math.nan if value is None else value)
        return limit

    def _by_quota(self, allowed: int, capacity: int, cpus: NodeCpus) -> tuple[int | None, Verdict | None]:
        self._cpuset.lift(cpus.kubelet)
        limit = self.quota.limit(allowed, capacity=capacity, floor_us=self._floor_us)
        return limit, NO_QUOTAS if limit is None else KATA_FLOOR if self._floor_us else None

    def _by_cpuset(self, allowed: int, cpus: NodeCpus) -> tuple[int | None, Verdict | None]:
        self.quota.lift()
        if not cpus.online or not self._cpuset.available:
            return None, NO_CPUSETS if cpus.online else NO_TOPOLOGY
        count = self._cpuset.limit(allowed, cpus=cpus, barred=self._barred_cpus, lsr_cpus=self._lsr_cpus)
        by_container = BY_CONTAINER if self._cpuset.by_container(cpus.kubelet) else None
        return count * 1000, by_container if count else NO_ELIGIBLE_CPU


def _largest_quota_us(pods: Iterable[PodFacts], node: Node) -> int:
    """cgroup v1 refuses a tier less than any cgroup in it has, and Kata pods keep their quota."""
    wants = (
        each for pod in pods for each in BATCH_LIMITS.plan_pod(None, pod, node) if isinstance(each, Want)
    )
    return max((quota_us(want.value) or 0 for want in wants if want.file.name == files.CPU_MAX), default=0)


def _not_held(pods: Sequence[str], besides: Verdict | None) -> Verdict:
    told = (
        f"The use of {some_names(pods)} counts as that of services and is not limited: "
        "a BE pod is held only if it has no ordinary cpu or memory."
    )
    return "Enforced", "BEPodsNotHeld", f"{told} {besides[2]}" if besides else told
