"""What a node says of each feature that its NodeSLO or one of its pods asks for."""

import errno
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from cotenant.api import cgroup_files as files
from cotenant.api.ignored_annotations import IGNORED_ANNOTATIONS
from cotenant.api.nodeslo_status import Feature, State, Verdict
from cotenant.policy.node.core_sched import idle_tiers
from cotenant.policy.node.plan import Context
from cotenant.policy.node.settings import MemorySettings, Settings
from cotenant.policy.protection import status as protection
from cotenant.policy.qos import QoS

_APPLIED: Verdict = ("Enforced", "Applied", None)
_FIRST_KERNEL_WITHOUT_LIVELOCK = (5, 9)
_FILES = {
    "batchLimits": files.LIMITS,
    "cpuNormalization": (files.CPU_MAX,),
    "memoryProtection": (files.MEMORY_MIN, files.MEMORY_LOW),
    "memoryThrottling": (files.MEMORY_HIGH,),
    "wmarkRatio": (files.WMARK_RATIO, files.WMARK_SCALE),
    "wmarkMinAdj": (files.WMARK_MIN_ADJ,),
    "memoryPriority": (files.USE_PRIORITY_OOM, files.PRIORITY),
    "oomKillGroup": (files.OOM_GROUP,),
    "schedIdle": (files.CPU_IDLE,),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Kernel:
    version: tuple[int, int] = (0, 0)
    cgroup_version: int = 2
    files: frozenset[str] = frozenset()
    can_reclaim: bool = False
    """Whether it has both memory.reclaim and PSI."""
    core_sched_errno: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What the node's pods ask for by themselves."""

    memory: frozenset[MemorySettings] = frozenset()
    memory_policy: bool = False
    kata_handlers: frozenset[str] = frozenset()
    ignored_annotations: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """How it went. `refused` maps a file to the kernel's error."""

    refused: Mapping[str, str] = field(default_factory=dict)
    ceded: Collection[str] = ()
    replaced: Collection[str] = ()
    cookie_problem: str | None = None
    released: bool = False
    policy_not_applied: bool = False
    kata_not_sized: bool = False
    systemd_problem: str | None = None
    systemd_forgot: Collection[str] = ()
    protection: Mapping[str, Verdict] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Link:
    """The agent's hold on the runtime."""

    problem: str | None = None
    policy_route: Literal["NRI", "RuncWrapper"] | None = None
    policy_problem: str = ""
    waits_for_stop: bool = False


def features(context: Context, kernel: Kernel, usage: Usage, findings: Findings, link: Link) -> list[Feature]:
    verdicts = dict(_asked_for(context, kernel, usage, findings, link))
    for name, verdict in verdicts.items():
        if verdict[0] == "Enforced":
            verdicts[name] = _trouble(_FILES.get(name, ()), findings) or verdict
    return _listed(verdicts | dict(_stored_only(context.settings, usage)))


def all_halted(context: Context, usage: Usage, verdict: Verdict) -> list[Feature]:
    """For an agent that changes nothing at all."""
    names = [name for name, _ in _asked_for(context, Kernel(), usage, Findings(), Link()) if name != "nri"]
    return _listed(dict.fromkeys(names, verdict) | dict(_stored_only(context.settings, usage)))


def _asked_for(
    context: Context, kernel: Kernel, usage: Usage, findings: Findings, link: Link
) -> Iterator[tuple[str, Verdict]]:
    on_time: Verdict = _APPLIED
    if link.problem:
        on_time = ("Enforced", "Late", "Without NRI, a container gets this seconds after its start.")
        cannot = (
            "Limits and cookies come late, memory policies are not set, and Kata containers are not sized."
        )
        reason, remedy = (
            ("WaitingForStop", "the agent connects when it has ended")
            if link.waits_for_stop
            else ("NotConnected", "enable NRI in the runtime")
        )
        yield "nri", ("Unsupported", reason, f"{link.problem}; {remedy}. {cannot}")
    else:
        yield "nri", ("Enforced", "Connected", None)
    yield "batchLimits", on_time
    if context.node.cpu_ratio > 1:
        yield "cpuNormalization", on_time
    yield from _memory({*context.settings.memory.values(), *usage.memory}, kernel, findings)
    yield from _cpu(context, kernel, findings, on_time)
    yield from protection.asked_for(
        context.settings.protection, context.node.room, context.choices.eviction_kinds
    )
    yield from findings.protection.items()
    yield from _systemd(findings)
    if usage.memory_policy:
        yield "memoryPolicy", _memory_policy(findings, link)
    if usage.kata_handlers:
        yield "kata", _kata(usage.kata_handlers - context.choices.kata_guest_bytes.keys(), findings, link)


def _memory(asked: set[MemorySettings], kernel: Kernel, findings: Findings) -> Iterator[tuple[str, Verdict]]:
    def by_file(name: str) -> Verdict:
        if name in kernel.files:
            return _APPLIED
        if name == files.PRIORITY:
            return "Unsupported", "NeedsAnolis", "Only Anolis kernels have OOM priorities."
        if kernel.cgroup_version == 1:
            return "Unsupported", "CgroupV1", f"cgroup v1 has no {name} on this kernel; use cgroup v2."
        return "Unsupported", "KernelTooOld", f"This kernel has no {name}."

    def watermark(name: str) -> Verdict:
        if name in kernel.files or kernel.cgroup_version == 1:
            return by_file(name)
        if kernel.can_reclaim:
            return (
                "Emulated",
                "MemoryReclaim",
                f"This kernel has no {name}, so the agent reclaims by polling.",
            )
        return (
            "Unsupported",
            "NoReclaimOrPSI",
            "It needs memory.reclaim (Linux 5.19) and PSI (psi=1 at boot).",
        )

    if any(each.min_limit_percent or each.low_limit_percent for each in asked):
        yield "memoryProtection", by_file(files.MEMORY_MIN)
    if any(each.throttling_percent for each in asked):
        verdict = by_file(files.MEMORY_HIGH)
        if verdict == _APPLIED and findings.released:
            verdict = (
                "Enforced",
                "StallReleased",
                "A container stalled and runs unthrottled; see its pod's Events.",
            )
        elif verdict == _APPLIED and kernel.version < _FIRST_KERNEL_WITHOUT_LIVELOCK:
            verdict = ("Enforced", "MayLivelock", "Before Linux 5.9 a container can hang at memory.high.")
        yield "memoryThrottling", verdict
    if any(each.wmark_ratio for each in asked):
        yield "wmarkRatio", watermark(files.WMARK_RATIO)
    if any(each.wmark_min_adj for each in asked):
        yield "wmarkMinAdj", watermark(files.WMARK_MIN_ADJ)
    if any(each.priority or each.priority_enable for each in asked):
        yield "memoryPriority", by_file(files.PRIORITY)
    if any(each.oom_kill_group is not None for each in asked):
        yield "oomKillGroup", by_file(files.OOM_GROUP)


def _cpu(
    context: Context, kernel: Kernel, findings: Findings, on_time: Verdict
) -> Iterator[tuple[str, Verdict]]:
    classes = context.settings.core_sched
    if not classes:
        return
    verdict = on_time
    if kernel.core_sched_errno == errno.ENODEV:
        verdict = ("Unsupported", "NoSMT", "This node has no SMT siblings to keep apart.")
    elif kernel.core_sched_errno == errno.EINVAL:
        verdict = ("Unsupported", "KernelLacksSchedCore", "It needs Linux 5.14 built with CONFIG_SCHED_CORE.")
    elif kernel.core_sched_errno:
        verdict = (
            "Unsupported",
            "PrctlRefused",
            f"prctl fails with {errno.errorcode[kernel.core_sched_errno]}.",
        )
    elif findings.cookie_problem:
        verdict = ("Unsupported", "AssignmentFailed", findings.cookie_problem)
    yield "coreScheduling", verdict

    if not any(each.sched_idle for each in classes.values()):
        return
    verdict = _APPLIED
    if not context.choices.allow_cpu_idle:
        risk = "A kubelet cannot restart while a tier is idle, so the chart must allow it (--allow-cpu-idle)."
        verdict = ("Unsupported", "NotAllowed", risk)
    elif files.CPU_IDLE not in kernel.files:
        verdict = ("Unsupported", "KernelTooOld", "cpu.idle needs Linux 5.15.")
    elif QoS.LSR in classes and classes[QoS.LSR].sched_idle:
        state: State = "Enforced" if idle_tiers(context.settings) else "Unsupported"
        verdict = (state, "NotForLSR", "lsrClass is left out: its cgroup holds every pod.")
    yield "schedIdle", verdict


def _systemd(findings: Findings) -> Iterator[tuple[str, Verdict]]:
    if findings.systemd_problem:
        risk = "Until then it resets the tiers' memory protection and CPU quota every minute."
        cause = f"Cannot tell systemd of the tiers' values, and trying again: {findings.systemd_problem}."
        yield "systemd", ("Conflict", "NotTold", f"{cause} {risk}")
    elif findings.systemd_forgot:
        lost = ", ".join(sorted(findings.systemd_forgot))
        yield "systemd", ("Conflict", "Forgotten", f"systemd had lost {lost}, and was told again.")


def _memory_policy(findings: Findings, link: Link) -> Verdict:
    if link.policy_route is None:
        return "Unsupported", "NoRoute", link.policy_problem
    if findings.policy_not_applied:
        return "Conflict", "NotApplied", "A container runs without its policy; see its pod's Events."
    return "Enforced", link.policy_route, None


def _kata(unknown: Collection[str], findings: Findings, link: Link) -> Verdict:
    if link.problem:
        return "Unsupported", "NoNRI", "Only NRI can give limits to the containers in a VM."
    if findings.kata_not_sized:
        return (
            "Conflict",
            "SandboxNotSized",
            "A VM or its container was started without its size; see its pod's Events.",
        )
    if unknown:
        told = f"Pods of {', '.join(sorted(unknown))} get no memory limit on the host; set the guest's base memory."
        return "Enforced", "GuestMemoryUnknown", told
    return _APPLIED


def _trouble(names: Collection[str], findings: Findings) -> Verdict | None:
    for name in names:
        if name in findings.refused:
            return "Conflict", "WriteRefused", f"The kernel refuses {name}: {findings.refused[name]}."
    likely = "The likely writer is the kubelet's MemoryQoS feature; use one of the two."
    for name in names:
        if name in findings.ceded:
            return (
                "Conflict",
                "CededToOtherWriter",
                f"Another writer keeps setting {name}, and now has it. {likely}",
            )
    for name in names:
        if name in findings.replaced:
            return "Conflict", "ReplacedOtherValue", f"Ours has replaced another writer's {name}. {likely}"
    return None


def _stored_only(settings: Settings, usage: Usage) -> Iterator[tuple[str, Verdict]]:
    spec = settings.spec
    memory, cpu = settings.blocks("memoryQOS"), settings.blocks("cpuQOS")
    policy = spec.get("resourceQOSStrategy", {}).get("policies", {}).get("cpuPolicy")
    asked = {
        "groupIdentity": cpu and policy != "coreSched",
        "cgroupRoot": "cgroupRoot" in memory or "cgroupRoot" in cpu,
        "pageCacheLimit": any(block.get("pageCacheEnable") for block in memory.values()),
        **{name: settings.blocks(name) for name in ("resctrlQOS", "blkioQOS", "networkQOS")},
    }
    more = {"groupIdentity": " For core scheduling, set policies.cpuPolicy to coreSched."}
    for name in filter(asked.__getitem__, asked):
        yield name, ("Unsupported", "NotImplemented", f"Stored, not enforced.{more.get(name, '')}")
    if usage.ignored_annotations:
        told = "; ".join(f"{key}: {IGNORED_ANNOTATIONS[key]}" for key in sorted(usage.ignored_annotations))
        yield "podAnnotations", ("Unsupported", "NotImplemented", f"Not acted on: {told}.")


def _listed(verdicts: Mapping[str, Verdict]) -> list[Feature]:
    return [
        Feature(name=name, state=state, reason=reason, message=message)
        for name, (state, reason, message) in sorted(verdicts.items())
    ]
