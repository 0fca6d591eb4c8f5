"""What a node says of suppression, burst, eviction and its kernel settings."""

from collections.abc import Collection, Iterator, Sequence

from cotenant.api import kernel_settings as kernel
from cotenant.api.errors import quoted
from cotenant.api.nodeslo_status import Verdict
from cotenant.policy.eviction_rules import is_configured
from cotenant.policy.protection import backstop, eviction, system
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.settings import BurstSettings, Strategy

SUPPRESSION = "cpuSuppression"
BURST = "cpuBurst"
APPLICATIONS = "hostApplications"
BACKSTOP = "memoryBackstop"
POD_USAGE = "podUsage"

APPLIED: Verdict = ("Enforced", "Applied", None)
NOT_MEASURED: Verdict = (
    "Unsupported",
    "NotMeasured",
    "The node's /proc/stat or /proc/meminfo cannot be read; check the agent's mounts.",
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
HOLDING: Verdict = (
    "Enforced",
    "Holding",
    "Eviction has not ended the shortage of memory, so BE pods may not grow further and can be OOM-killed. "
    "Check the manager, and the NodeMetric's evictionAnswers.",
)
FAILED: Verdict = ("Conflict", "InternalError", "The agent has failed at this; its log has the cause.")

_NAMES_SHOWN = 5
_MOUNT = "the chart value agent.mountKernelSettings"


def asked_for(
    strategy: Strategy, room: Room, eviction_kinds: Collection[str]
) -> Iterator[tuple[str, Verdict]]:
    """Yield each configured feature with what is said of it while nothing goes wrong on the node."""
    if strategy.suppresses:
        yield SUPPRESSION, ("Enforced", "CfsQuota" if strategy.by_quota else "Cpuset", room.problem)
    if strategy.burst.by_kernel or strategy.burst.by_quota:
        yield BURST, APPLIED
    if strategy.applications:
        yield APPLICATIONS, ("Enforced", "Measured", None)
    yield from _evictions(strategy, eviction_kinds)
    if backstop.is_on(strategy.threshold, eviction_kinds):
        yield BACKSTOP, ("Enforced", "Standby", None)
    skipped = system.plan_system(strategy.system, room.capacity.memory).skipped
    for field in strategy.system:
        if field not in system.FIELDS:
            yield field, ("Unsupported", "NotImplemented", "Stored, not enforced.")
        else:
            yield field, ("Unsupported", "OutOfRange", skipped[field]) if field in skipped else APPLIED


def needing_samples(strategy: Strategy) -> list[str]:
    return [SUPPRESSION, *eviction.working_kinds(strategy.threshold)] if strategy.suppresses else []


def burst_verdict(asked: Collection[BurstSettings], *, kernel_has_burst: bool) -> Verdict | None:
    by_kernel, by_quota = any(each.by_kernel for each in asked), any(each.by_quota for each in asked)
    if by_kernel and not kernel_has_burst:
        lacking = "cpu.max.burst needs Linux 5.14"
        if by_quota:
            return "Enforced", "QuotaOnly", f"{lacking}, so only quotas are raised."
        return "Unsupported", "KernelTooOld", f"{lacking}; use the policy cfsQuotaBurstOnly."
    return APPLIED if by_kernel or by_quota else None


def not_found(applications: Sequence[str]) -> Verdict:
    return (
        "Unsupported",
        "CgroupNotFound",
        f"The use of {_some(applications)} counts as the system's; check its cgroupPath.",
    )


def not_held(pods: Sequence[str]) -> Verdict:
    return (
        "Enforced",
        "BEPodsNotHeld",
        f"The use of {_some(pods)} counts as that of services and is not limited: "
        "a BE pod is held only if it has no ordinary cpu or memory.",
    )


def pods_not_measured(pods: Sequence[str]) -> Verdict:
    return (
        "Unsupported",
        "NotMeasured",
        f"The use of {_some(pods)} counts as the system's, since the VM is outside the pod's cgroup; "
        "set Kata's sandbox_cgroup_only to true.",
    )


def combined(*verdicts: Verdict | None) -> Verdict | None:
    """The first gives state and reason, and all give their messages."""
    given = list(filter(None, verdicts))
    return (given[0][0], given[0][1], " ".join(each[2] for each in given if each[2])) if given else None


def no_such_setting(setting: str) -> Verdict:
    if setting.startswith(kernel.FEATURE_PREFIX):
        return "Unsupported", "NoSuchSetting", f"{setting} is not in debugfs; check its name and {_MOUNT}."
    unseen = f", or the agent cannot see it without {_MOUNT}" if setting == kernel.REAP_BACKGROUND else ""
    return "Unsupported", "NoSuchSetting", f"This kernel has no {setting}{unseen}."


def not_mounted(setting: str) -> Verdict:
    return "Unsupported", "NotMounted", f"{setting} is read-only to the agent; turn on {_MOUNT}."


def refused(name: str, cause: str) -> Verdict:
    return "Conflict", "WriteRefused", f"The kernel refuses {name}: {cause}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(map(quoted, names[:_NAMES_SHOWN])) + (f" and {more} more" if more > 0 else "")


def _evictions(strategy: Strategy, allowed: Collection[str]) -> Iterator[tuple[str, Verdict]]:
    for kind in eviction.KINDS:
        if not is_configured(kind, strategy.threshold):
            continue
        if problem := eviction.settings_problem(kind, strategy.threshold):
            yield kind.value, ("Unsupported", "InvalidSettings", problem)
        elif kind in allowed:
            yield kind.value, ("Enforced", "Watching", None)
        else:
            told = "It only reports what it would evict. To let it act, add it to the chart value eviction.kinds."
            yield kind.value, ("Unsupported", "NotAllowed", told)
