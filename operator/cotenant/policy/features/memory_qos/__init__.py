"""Memory QoS: protection, throttling, watermarks and OOM settings, by class and by pod."""

from collections.abc import Iterator, Sequence

from cotenant.api import keys
from cotenant.api.errors import quoted
from cotenant.api.models.nodeslo_status import Verdict
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.explanation import Source
from cotenant.api.objects import Object
from cotenant.policy.features.memory_qos import values
from cotenant.policy.features.memory_qos.reclaim import STALL_SECONDS
from cotenant.policy.features.memory_qos.settings import (
    ATTRIBUTES,
    ClassSettings,
    MemorySettings,
    class_settings,
    pod_memory_settings,
    read_memory_annotation,
)
from cotenant.policy.node.classes import class_field, settings_class
from cotenant.policy.node.facts import CLASS_OF_TIER, TIER_OF_CLASS, KernelCapabilities, PodFacts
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
from cotenant.policy.qos import effective_qos

_FIRST_KERNEL_WITHOUT_LIVELOCK = (5, 9)
# By file: its entry in the status, its field, and its rule.
_RULES = {
    files.MEMORY_MIN: ("memoryProtection", "minLimitPercent", "{}% of the request"),
    files.MEMORY_LOW: ("memoryProtection", "lowLimitPercent", "{}% of the request, and at least memory.min"),
    files.MEMORY_HIGH: ("memoryThrottling", "throttlingPercent", "{}% of the way from request to limit"),
    files.WMARK_RATIO: ("wmarkRatio", "wmarkRatio", "reclaim from {}% of the limit"),
    files.WMARK_SCALE: ("wmarkRatio", "wmarkScalePermill", "reclaim {}/10000 of the limit"),
    files.WMARK_MIN_ADJ: ("wmarkMinAdj", "wmarkMinAdj", "the node's min watermark moves by {}%"),
    files.USE_PRIORITY_OOM: ("memoryPriority", "priorityEnable", "as set"),
    files.PRIORITY: ("memoryPriority", "priority", "as set"),
    files.OOM_GROUP: ("oomKillGroup", "oomKillGroup", "as set"),
}
_FILES = {name: File(name, entry) for name, (entry, _, _) in _RULES.items()}


class MemoryQos(Feature[ClassSettings]):
    name = "memoryQOS"
    files = tuple(_FILES.values())
    pod_keys = (keys.MEMORY_QOS,)

    def settings(self, spec: Object) -> ClassSettings:
        return class_settings(spec)

    def plan_pod(self, settings: ClassSettings, pod: PodFacts, node: Node) -> Iterator[Want | Notice]:
        if problem := read_memory_annotation(pod.annotations.get(keys.MEMORY_QOS)).problem:
            yield notice(pod, "InvalidMemoryQOS", problem)
        memory, page = pod_memory_settings(settings, pod, node), node.options.page_bytes
        planned = {POD: values.pod_values(values.pod_request(pod), memory, page=page)}
        for name, (request, limit) in (
            {} if node.kata_handler(pod) else values.container_figures(pod)
        ).items():
            ceiling = limit or node.facts.allocatable_memory
            planned[Owner("container", name)] = values.container_values(request, ceiling, memory, page=page)
        reasons = {name: _reason(name, memory, pod, node) for name in set[str]().union(*planned.values())}
        for owner, texts in planned.items():
            for name, value in texts.items():
                if name == files.MEMORY_HIGH and owner.name in pod.released:
                    reason = reasons[name]._replace(rule="released after a stall")
                    yield Want(owner, _FILES[name], files.UNLIMITED, reason)
                    yield _throttle_released(pod, owner.name)
                else:
                    yield Want(owner, _FILES[name], value, reasons[name])

    def plan_node(
        self, settings: ClassSettings, pods: Sequence[PodFacts], node: Node, sample: Sample | None
    ) -> Iterator[Want]:
        sums = dict.fromkeys(files.TIERS, values.Protection())
        for pod in pods:
            memory = pod_memory_settings(settings, pod, node)
            if memory.min_limit_percent or memory.low_limit_percent:
                own = values.protection(values.pod_request(pod), memory)
                for tier in {files.KUBEPODS, TIER_OF_CLASS[pod.kube_class]}:
                    sums[tier] += own
        for tier, qos in CLASS_OF_TIER.items():
            owner = Owner("tier", tier)
            for name, value in values.protection_values(sums[tier], page=node.options.page_bytes).items():
                yield Want(owner, _FILES[name], value, Reason("the sum over its pods", Source.POD_SPEC))
            for name, value in values.priority_values(settings[qos]).items():
                field = class_field(qos, f"memoryQOS.{_RULES[name][1]}")
                yield Want(owner, _FILES[name], value, node.settings.reason("as set", field))

    def status(self, settings: ClassSettings, pods: Sequence[PodFacts], node: Node) -> Status:
        asked = {*settings.values(), *(pod_memory_settings(settings, pod, node) for pod in pods)}
        for name, verdict in _verdicts(asked, node.kernel, released=any(pod.released for pod in pods)):
            yield _FILES[name].entry, verdict


MEMORY_QOS = MemoryQos()


def _reason(name: str, memory: MemorySettings, pod: PodFacts, node: Node) -> Reason:
    _, field, rule = _RULES[name]
    rule = rule.format(getattr(memory, ATTRIBUTES[field]))
    annotation = dict(read_memory_annotation(pod.annotations.get(keys.MEMORY_QOS)).fields)
    if field in annotation:
        return Reason(rule, Source.ANNOTATION, keys.MEMORY_QOS)
    if annotation.get("policy") == "auto":
        return Reason(f"{rule}, by policy auto", Source.ANNOTATION, keys.MEMORY_QOS)
    qos = settings_class(effective_qos(pod.labels, pod.kube_class))
    return node.settings.reason(rule, class_field(qos, f"memoryQOS.{field}"))


def _throttle_released(pod: PodFacts, container: str) -> Notice:
    return notice(
        pod,
        "MemoryThrottleReleased",
        f"container {quoted(container)} stalled at memory.high for {STALL_SECONDS:.0f} s and now runs unthrottled; "
        "raise its memory request or throttlingPercent",
    )


def _verdicts(asked: set[MemorySettings], kernel: KernelCapabilities, *, released: bool) -> Status:
    """Yield them by file."""

    def by_file(name: str) -> Verdict:
        if name in kernel.files:
            return APPLIED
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
        yield files.MEMORY_MIN, by_file(files.MEMORY_MIN)
    if any(each.throttling_percent for each in asked):
        verdict = by_file(files.MEMORY_HIGH)
        if verdict == APPLIED and released:
            verdict = (
                "Enforced",
                "StallReleased",
                "A container stalled and runs unthrottled; see its pod's Events.",
            )
        elif verdict == APPLIED and kernel.version < _FIRST_KERNEL_WITHOUT_LIVELOCK:
            verdict = ("Enforced", "MayLivelock", "Before Linux 5.9 a container can hang at memory.high.")
        yield files.MEMORY_HIGH, verdict
    if any(each.wmark_ratio for each in asked):
        yield files.WMARK_RATIO, watermark(files.WMARK_RATIO)
    if any(each.wmark_min_adj for each in asked):
        yield files.WMARK_MIN_ADJ, watermark(files.WMARK_MIN_ADJ)
    if any(each.priority or each.priority_enable for each in asked):
        yield files.PRIORITY, by_file(files.PRIORITY)
    if any(each.oom_kill_group is not None for each in asked):
        yield files.OOM_GROUP, by_file(files.OOM_GROUP)
