"""How far a container may exceed its CPU limit: by the kernel's burst allowance, and by a raised quota."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from typing import Self

from cotenant.api import keys
from cotenant.api.models.nodeslo import CPUBurstStrategy
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.explanation import Source
from cotenant.api.node.journal import OVERLAY
from cotenant.api.objects import Object
from cotenant.api.parsing.documents import InvalidDocument, parse_json
from cotenant.api.parsing.validation import conform
from cotenant.policy.batch import cfs_quota_us
from cotenant.policy.config import config_keys
from cotenant.policy.features.batch_limits import LARGEST_QUOTA_US, cpu_max, is_normalized
from cotenant.policy.features.cpu_suppression import best_effort_uids
from cotenant.policy.node.facts import MAX_KEPT_CHARS, Annotation, NodeFacts, PodFacts
from cotenant.policy.node.feature import (
    APPLIED,
    POD,
    Feature,
    File,
    Node,
    Notice,
    Owner,
    Reason,
    Status,
    Want,
    notice,
)
from cotenant.policy.node.sample import Sample
from cotenant.policy.qos import QoS, declared_qos

LOAD_SECONDS = 5.0

_OWN_CPUS = (QoS.LSE, QoS.LSR)
_OUTSIDE_THE_POOL = (*_OWN_CPUS, QoS.BE)
_SAVING_BELOW_PERCENT = 60
_BURST = File(files.CPU_BURST, "cpuBurst", OVERLAY)
_RULES = {
    files.CPU_BURST: ("cpuBurstPercent", "that share of the CPU limit, and at most the quota"),
    files.CPU_MAX: ("cfsQuotaBurstPercent", "raised while throttled, up to that share of the limit"),
}
_BURST_FIELDS = {
    "policy": "policy",
    "cpuBurstPercent": "burst_percent",
    "cfsQuotaBurstPercent": "quota_percent",
    "cfsQuotaBurstPeriodSeconds": "budget_seconds",
    "sharePoolThresholdPercent": "pool_threshold_percent",
}


@dataclass(frozen=True, slots=True)
class BurstSettings:
    policy: str
    burst_percent: int
    quota_percent: int
    budget_seconds: int
    pool_threshold_percent: int

    @property
    def by_kernel(self) -> bool:
        return self.policy in ("cpuBurstOnly", "auto")

    @property
    def by_quota(self) -> bool:
        return self.policy in ("cfsQuotaBurstOnly", "auto")


class CpuBurst(Feature[BurstSettings]):
    name = _BURST.entry
    files = (_BURST,)
    pod_keys = (keys.CPU_BURST,)

    def settings(self, spec: Object) -> BurstSettings:
        block = config_keys.CPU_BURST.defaults | spec.get("cpuBurstStrategy", {})
        return BurstSettings(**{name: block[field] for field, name in _BURST_FIELDS.items()})

    def plan_pod(self, settings: BurstSettings, pod: PodFacts, node: Node) -> Iterator[Want | Notice]:
        if problem := _annotation(pod).problem:
            yield notice(pod, "InvalidCPUBurst", problem)
        own = pod_burst_settings(settings, pod, node)
        if own is None or not own.by_kernel:
            return
        source = Source.NODE_SLO, "cpuBurstStrategy.policy"
        if _annotates(pod, "cpuBurstPercent"):
            source = Source.ANNOTATION, keys.CPU_BURST
        reason, lasting = Reason("cpuBurstPercent of the CPU limit, and at most the quota", *source), []
        for each in pod.containers:
            if each.cpu_limit:
                base = planned_quota_us(each.cpu_limit, pod, node.facts)
                amount = burst_us(limit=each.cpu_limit, percent=own.burst_percent, base_us=base)
                lasting += [amount] * (each.kind != "init")
                yield Want(Owner("container", each.name), _BURST, str(amount), reason)
        if pod.cpu_limit:
            amount = pod_burst_us(lasting, planned_quota_us(pod.cpu_limit, pod, node.facts))
            yield Want(
                POD,
                _BURST,
                str(amount),
                Reason("the sum over its containers, and at most the quota", *source),
            )

    def status(self, settings: BurstSettings, pods: Sequence[PodFacts], node: Node) -> Status:
        asked = {settings, *filter(None, (pod_burst_settings(settings, pod, node) for pod in pods))}
        by_kernel, by_quota = any(each.by_kernel for each in asked), any(each.by_quota for each in asked)
        lacking = (
            "cpu.max.burst needs Linux 5.14" if by_kernel and _BURST.name not in node.kernel.files else None
        )
        if lacking and by_quota:
            yield self.name, ("Enforced", "QuotaOnly", f"{lacking}, so only quotas are raised.")
        elif lacking:
            yield self.name, ("Unsupported", "KernelTooOld", f"{lacking}; use the policy cfsQuotaBurstOnly.")
        elif by_kernel or by_quota:
            yield self.name, APPLIED

    def why_overlaid(self, name: str, pod: PodFacts | None, node: Node) -> Reason | None:
        if pod is None or name not in _RULES:
            return None
        field, rule = _RULES[name]
        if _annotates(pod, field):
            return Reason(rule, Source.ANNOTATION, keys.CPU_BURST)
        return node.settings.reason(rule, f"cpuBurstStrategy.{field}")


CPU_BURST = CpuBurst()


@lru_cache(maxsize=512)  # Every plan reads each pod's again.
def read_burst_annotation(text: str | None) -> Annotation:
    if not text:
        return Annotation()
    place = f"annotation {keys.CPU_BURST}"
    try:
        read = conform(parse_json(text, max_chars=MAX_KEPT_CHARS), CPUBurstStrategy, stored=True)
    except InvalidDocument as error:
        return Annotation(problem=f"{place} is ignored: {error}")
    if read.errors:
        return Annotation(problem=f"{place} is ignored: {read.errors[0]}")
    told = f"{place} is ignored in part: {read.warnings[0]}" if read.warnings else None
    return Annotation(tuple(read.value.items()), told)


def pod_burst_settings(settings: BurstSettings, pod: PodFacts, node: Node) -> BurstSettings | None:
    """Return None for a pod that does not burst."""
    if named := {
        _BURST_FIELDS[name]: value for name, value in _annotation(pod).fields if name in _BURST_FIELDS
    }:
        settings = replace(settings, **named)
    if not (settings.by_kernel or settings.by_quota) or declared_qos(pod.labels) in _OUTSIDE_THE_POOL:
        return None
    return settings if any(each.cpu_limit for each in pod.containers) and not node.kata_handler(pod) else None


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
            sum(pod.cpu_request for pod in owners),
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


def pod_burst_us(of_containers: Iterable[int], quota_us: int) -> int:
    return min(sum(of_containers), quota_us)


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


def _annotation(pod: PodFacts) -> Annotation:
    return read_burst_annotation(pod.annotations.get(keys.CPU_BURST))


def _annotates(pod: PodFacts, field: str) -> bool:
    return any(name in ("policy", field) for name, _ in _annotation(pod).fields)
