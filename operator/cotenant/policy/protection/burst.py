"""How far a container may exceed its CPU limit: by the kernel's burst allowance, and by a raised quota."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Self

from cotenant.api import cgroup_files as files
from cotenant.policy.batch import cfs_quota_us
from cotenant.policy.node.facts import NodeFacts, PodFacts
from cotenant.policy.node.limits import LARGEST_QUOTA_US, cpu_max, is_normalized
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import BurstSettings, burst_overlay
from cotenant.policy.protection.suppression import best_effort_uids
from cotenant.policy.qos import QoS, declared_qos

LOAD_SECONDS = 5.0

_OWN_CPUS = (QoS.LSE, QoS.LSR)
_OUTSIDE_THE_POOL = (*_OWN_CPUS, QoS.BE)
_SAVING_BELOW_PERCENT = 60


class Pool(Enum):
    """The state of the CPUs that bursting containers share."""

    IDLE = "idle"
    NO_ROOM = "no room"
    OVERLOADED = "overloaded"


@dataclass(frozen=True, slots=True)
class SharedPool:
    capacity: int
    requested: int
    """By the `owners`, which are the LSE and LSR pods."""
    owners: frozenset[str]
    yielding: frozenset[str]
    """The BE pods in the besteffort tier. One outside it competes as a service does."""

    @classmethod
    def of(cls, pods: Sequence[PodFacts], capacity: int) -> Self:
        owners = [pod for pod in pods if declared_qos(pod.labels) in _OWN_CPUS]
        return cls(
            capacity,
            sum(pod.standing.cpu_request for pod in owners),
            frozenset(pod.uid for pod in owners),
            best_effort_uids(pod for pod in pods if declared_qos(pod.labels) is QoS.BE),
        )

    def load_percent(self, sample: Sample) -> float:
        def use_of(uids: Iterable[str]) -> int:
            return sum(sample.pods[uid].cpu for uid in uids if uid in sample.pods)

        # Where the kubelet hands out CPUs, the owners are among those who get them.
        millicores = self.capacity - max(self.requested, sample.exclusive_millicores)
        used = sample.node.cpu - use_of(self.yielding) - max(use_of(self.owners), sample.exclusive_use)
        return used * 100 / millicores if millicores > 0 else 100.0


def pod_burst_settings(node: BurstSettings, pod: PodFacts) -> BurstSettings | None:
    """Return None for a pod that does not burst."""
    settings = burst_overlay(node, pod.standing.burst.fields)
    bursts = (settings.by_kernel or settings.by_quota) and declared_qos(pod.labels) not in _OUTSIDE_THE_POOL
    return settings if bursts else None


def pool_state(load_percent: float | None, threshold_percent: int) -> Pool:
    if load_percent is not None and load_percent >= threshold_percent:
        return Pool.OVERLOADED
    return Pool.NO_ROOM if load_percent is None or load_percent >= 0.9 * threshold_percent else Pool.IDLE


def planned_quota_us(limit: int, pod: PodFacts, node: NodeFacts) -> int:
    """Return the quota that a CPU limit comes to on this node."""
    ratio = node.cpu_ratio if is_normalized(pod) else Fraction(1)
    return max(files.number(cpu_max(limit, ratio).split()[0]), 0)


def burst_us(*, limit: int, percent: int, base_us: int) -> int:
    """The kernel refuses a quota below the burst, so the burst stays within the lowest that anybody writes."""
    return min(cfs_quota_us(limit) * percent // 100, base_us, LARGEST_QUOTA_US - base_us)


def ceiling_us(base_us: int, percent: int) -> int:
    return min(base_us * percent // 100, LARGEST_QUOTA_US // 2)


def next_quota_us(*, current: int, base: int, ceiling: int, throttled: bool, pool: Pool, funded: bool) -> int:
    if pool is Pool.OVERLOADED or not funded:
        current = current * 4 // 5
    elif throttled and pool is Pool.IDLE:
        current = current * 6 // 5
    return max(min(current, ceiling), base)


def budget_size(settings: BurstSettings) -> int:
    """Return what a container can save up or owe, in percent of its limit times seconds."""
    return settings.budget_seconds * (settings.quota_percent - 100)


def next_budget(budget: float, *, size: int, use_percent: float, seconds: float) -> float:
    if use_percent >= 100 or use_percent < _SAVING_BELOW_PERCENT:
        budget += (100 - use_percent) * seconds
    return max(min(budget, size), -size)
