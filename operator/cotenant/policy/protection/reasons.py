"""What `explain` tells of burst, of the tier's quota and of kernel settings."""

from collections.abc import Iterator, Sequence

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.api.explanation import Setting, Source
from cotenant.policy.capacity import Sum
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.plan import Context
from cotenant.policy.node.reasons import Reason, configured
from cotenant.policy.protection import burst, suppression, system

NODE = "node"


def burst_values(pod: PodFacts, context: Context) -> dict[str | None, str]:
    """Return cpu.max.burst by container, and under None for the pod, where no container is in a VM."""
    settings = burst.pod_burst_settings(context.settings.protection.burst, pod)
    if settings is None or not settings.by_kernel:
        return {}
    amounts: dict[str | None, int] = {
        each.name: burst.burst_us(
            limit=each.cpu_limit,
            percent=settings.burst_percent,
            base_us=burst.planned_quota_us(each.cpu_limit, pod, context.node),
        )
        for each in pod.containers
        if each.cpu_limit
    }
    if amounts and pod.cpu_limit:
        lasting = sum(amounts.get(each.name, 0) for each in pod.containers if each.kind != "init")
        amounts[None] = min(lasting, burst.planned_quota_us(pod.cpu_limit, pod, context.node))
    return {name: str(amount) for name, amount in amounts.items()}


def burst_settings(pod: PodFacts, context: Context) -> Iterator[Setting]:
    own = dict(pod.standing.burst.fields).keys() & {"policy", "cpuBurstPercent"}
    source = (Source.ANNOTATION, keys.CPU_BURST) if own else (Source.NODE_SLO, "cpuBurstStrategy.policy")
    for name, value in burst_values(pod, context).items():
        rule = "cpuBurstPercent of the CPU limit" if name else "the sum over its containers"
        owner = f"{pod.key}/{name}" if name else pod.key
        yield Reason(f"{rule}, and at most the quota", *source).of(owner, files.CPU_BURST, value)


def tier_quota(allowance: Sum | None, context: Context) -> Sequence[Setting]:
    """The cpuset policy needs the node's CPU topology, which no object holds."""
    if allowance is None or not context.settings.protection.by_quota:
        return ()
    capacity = context.node.room.capacity.cpu
    quota = suppression.next_quota_us(allowed=allowance.total, current_us=None, capacity=capacity)
    reason = Reason("the BE allowance", Source.NODE_SLO, "resourceUsedThresholdWithBE.cpuSuppressPolicy")
    return (reason.of(files.BESTEFFORT, files.CPU_MAX, files.cpu_max(quota)),)


def kernel_settings(context: Context) -> Iterator[Setting]:
    plan = system.plan_system(context.settings.protection.system, context.node.room.capacity.memory)
    for setting, value in plan.values.items():
        field = system.field_of(setting)
        rule = "that many 10,000ths of the node's memory" if field == "minFreeKbytesFactor" else "as set"
        yield Reason(rule, Source.NODE_SLO, f"systemStrategy.{field}").of(NODE, setting, value)


def adjustment_reason(name: str, pod: PodFacts | None, context: Context) -> Reason:
    """Return why a running agent has laid a value over a file of a pod or, with no `pod`, of a tier."""
    if name == files.MEMORY_MAX:
        field = "resourceUsedThresholdWithBE.memoryEvictThresholdPercent"
        return configured("the backstop's bound, while the node is above this", field, context)
    if pod is None or name == files.CPUSET:
        field = "resourceUsedThresholdWithBE.cpuSuppressThresholdPercent"
        return configured("the BE allowance", field, context)
    field, rule = ("cpuBurstPercent", "that share of the CPU limit, and at most the quota")
    if name == files.CPU_MAX:
        field, rule = ("cfsQuotaBurstPercent", "raised while throttled, up to that share of the limit")
    if dict(pod.standing.burst.fields).keys() & {"policy", field}:
        return Reason(rule, Source.ANNOTATION, keys.CPU_BURST)
    return configured(rule, f"cpuBurstStrategy.{field}", context)
