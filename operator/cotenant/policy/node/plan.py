"""Everything that the agent sets for a pod, and for the tiers. The agent and `explain` both start here."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from cotenant.api import cgroup_files as files
from cotenant.api.batch_spec import BatchFigures
from cotenant.api.eviction import DEFAULT_KINDS
from cotenant.policy.batch import shares_of
from cotenant.policy.kata import is_kata_handler
from cotenant.policy.node import core_sched, limits, memory_qos
from cotenant.policy.node.facts import TIER_OF_CLASS, NodeFacts, PodFacts
from cotenant.policy.node.memory_qos import Protection, Values
from cotenant.policy.node.settings import NO_MEMORY_QOS, MemorySettings, Settings, pod_memory_settings
from cotenant.policy.qos import KubeClass, QoS, effective_qos

CLASS_OF_TIER = {files.KUBEPODS: QoS.LSR, files.BURSTABLE: QoS.LS, files.BESTEFFORT: QoS.BE}


@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    """What the agent was told at its start."""

    page_bytes: int = 4096
    allow_cpu_idle: bool = False
    eviction_kinds: Collection[str] = DEFAULT_KINDS
    kata_handlers: Collection[str] = ()
    kata_guest_bytes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    node: NodeFacts
    choices: Choices


@dataclass(frozen=True, slots=True)
class CgroupPlan:
    values: Values = field(default_factory=dict)
    originals: Values = field(default_factory=dict)
    """What the kubelet would have in a file, where a resize can change that after we have taken the file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodPlan:
    tier: str
    pod: CgroupPlan
    containers: dict[str, CgroupPlan]
    core_sched_group: str | None
    memory: MemorySettings
    protection: Protection
    """The pod's part of its tier's sums."""
    kata_handler: str | None
    """With one, the containers are in a VM: their values go to the runtime, and never to a file."""


def plan_pod(pod: PodFacts, handler: str | None, context: Context) -> PodPlan:
    """`handler` is that of the pod's RuntimeClass."""
    page = context.choices.page_bytes
    kata = handler if is_kata_handler(handler, context.choices.kata_handlers) else None
    whole, containers = _plan_limits(pod, kata, context)

    # A sandbox's annotations may be its author's own, so they earn no protection at other pods' cost.
    memory = NO_MEMORY_QOS
    if pod.from_spec:
        qos = effective_qos(pod.labels, pod.kube_class)
        memory = pod_memory_settings(context.settings, qos, pod.memory_annotation)
    if kata:
        memory = replace(memory, throttling_percent=0, wmark_ratio=0, wmark_scale_permill=50, wmark_min_adj=0)
    else:
        for name, (request, limit) in memory_qos.container_figures(pod).items():
            values = memory_qos.container_values(
                request, limit or context.node.allocatable_memory, memory, page=page
            )
            containers.setdefault(name, CgroupPlan()).values.update(values)
    request = memory_qos.pod_request(pod)
    whole.values.update(memory_qos.pod_values(request, memory, page=page))
    return PodPlan(
        tier=TIER_OF_CLASS[pod.kube_class],
        pod=whole,
        containers=containers,
        core_sched_group=core_sched.group_of(pod, context.settings),
        memory=memory,
        protection=memory_qos.protection(request, memory),
        kata_handler=kata,
    )


def plan_tiers(pods: Iterable[PodPlan], context: Context) -> dict[str, Values]:
    sums = dict.fromkeys(files.TIERS, Protection())
    for pod in pods:
        for tier in {files.KUBEPODS, pod.tier}:
            sums[tier] += pod.protection
    tiers = {
        tier: memory_qos.protection_values(sums[tier], page=context.choices.page_bytes)
        | memory_qos.priority_values(context.settings.memory[qos])
        for tier, qos in CLASS_OF_TIER.items()
    }
    if context.choices.allow_cpu_idle:
        for tier in core_sched.idle_tiers(context.settings):
            tiers[tier][files.CPU_IDLE] = "1"
    return tiers


def is_quota_lifted(pod: PodFacts, context: Context) -> bool:
    """The tier's quota can take the place of a Batch pod's own only if the pod is in that tier."""
    return context.settings.protection.by_quota and pod.kube_class == KubeClass.BEST_EFFORT


def _plan_limits(
    pod: PodFacts, kata: str | None, context: Context
) -> tuple[CgroupPlan, dict[str, CgroupPlan]]:
    # Kata sizes its VM by the quota, so there it is neither normalized nor lifted.
    ratio = Fraction(1) if kata else context.node.cpu_ratio
    lifted = is_quota_lifted(pod, context) and not kata

    def batch(figures: BatchFigures) -> CgroupPlan:
        figures = replace(figures, cpu_limit=None) if lifted else figures
        values = limits.batch_values(figures, ratio=ratio, page=context.choices.page_bytes)
        if pod.kube_class != KubeClass.BEST_EFFORT:
            # The pod has ordinary resources too, and a missing batch limit must not free it of those.
            values = {name: value for name, value in values.items() if value != files.INITIAL[name]}
        return CgroupPlan(values)

    def normalized(millicores: int | None) -> CgroupPlan:
        if millicores is None:
            return CgroupPlan()
        return CgroupPlan(
            {files.CPU_MAX: limits.cpu_max(millicores, ratio)}, {files.CPU_MAX: limits.cpu_max(millicores)}
        )

    scales = ratio > 1 and limits.is_normalized(pod)
    containers = {each.name: normalized(each.cpu_limit) for each in pod.containers if scales}
    if not limits.is_batch(pod):
        return normalized(pod.cpu_limit if scales else None), containers
    spec = limits.enforced_spec(pod)
    containers |= {each.name: batch(each.lent) for each in shares_of(spec) if each.lent}
    if pod.kube_class != KubeClass.BEST_EFFORT and not (pod.from_spec or spec.members):
        # The pod has ordinary resources, which Koordinator's annotation does not tell. Its spec will.
        return CgroupPlan(), containers
    whole = limits.whole_pod(spec, ratio=ratio)
    if kata:
        whole = limits.around_guest(whole, context.choices.kata_guest_bytes.get(kata))
    return batch(whole), containers
