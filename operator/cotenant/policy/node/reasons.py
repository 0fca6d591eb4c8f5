"""Why the agent wants each value: the rule, and the field that feeds it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.explanation import Setting, Source
from cotenant.api.ignored_annotations import IGNORED_ANNOTATIONS
from cotenant.api.memory_policy import parse_policy
from cotenant.policy.fields import flatten
from cotenant.policy.node import core_sched, limits, numa
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.plan import CLASS_OF_TIER, Context, PodPlan, is_quota_lifted
from cotenant.policy.node.settings import ATTRIBUTES, CLASS_FIELDS, MemorySettings, settings_class
from cotenant.policy.qos import KubeClass, QoS, effective_qos

CORE_SCHED_GROUP = "coreSchedGroup"
MEMORY_POLICY = "memoryPolicy"
IGNORED = "ignored"

_MEMORY_RULES = {
    files.MEMORY_MIN: ("minLimitPercent", "{}% of the request"),
    files.MEMORY_LOW: ("lowLimitPercent", "{}% of the request, and at least memory.min"),
    files.MEMORY_HIGH: ("throttlingPercent", "{}% of the way from request to limit"),
    files.WMARK_RATIO: ("wmarkRatio", "reclaim from {}% of the limit"),
    files.WMARK_SCALE: ("wmarkScalePermill", "reclaim {}/10000 of the limit"),
    files.WMARK_MIN_ADJ: ("wmarkMinAdj", "the node's min watermark moves by {}%"),
    files.USE_PRIORITY_OOM: ("priorityEnable", "as set"),
    files.PRIORITY: ("priority", "as set"),
    files.OOM_GROUP: ("oomKillGroup", "as set"),
}
_BATCH_RULES = {
    files.CPU_SHARES: "the {}-cpu request",
    files.CPU_MAX: "the {}-cpu limit",
    files.MEMORY_MAX: "the {}-memory limit",
}
_SUPPRESS_POLICY = "resourceUsedThresholdWithBE.cpuSuppressPolicy"


@dataclass(frozen=True, slots=True)
class Reason:
    rule: str
    source: Source
    field: str | None = None

    def of(self, owner: str, name: str, wanted: str) -> Setting:
        return Setting(
            owner=owner, name=name, wanted=wanted, rule=self.rule, source=self.source, field=self.field
        )


def pod_settings(pod: PodFacts, plan: PodPlan, context: Context) -> Iterator[Setting]:
    for name, value in plan.pod.values.items():
        yield pod_reason(name, pod, plan, context, whole=True).of(pod.key, name, value)
    if plan.core_sched_group is not None:
        yield _group_reason(pod, context).of(pod.key, CORE_SCHED_GROUP, quoted(plan.core_sched_group))
    for key in pod.ignored_annotations:
        yield Reason(IGNORED_ANNOTATIONS[key], Source.ANNOTATION, key).of(pod.key, key, IGNORED)
    policies = {each.name: each.memory_policy for each in pod.containers}
    for container in policies | dict(plan.containers):
        owner = f"{pod.key}/{container}"
        for name, value in (
            plan.containers[container].values if container in plan.containers else {}
        ).items():
            yield pod_reason(name, pod, plan, context, whole=False).of(owner, name, value)
        if annotation := policies.get(container):
            try:
                wanted = numa.describe(parse_policy(*annotation, obj=pod.key))
            except InvalidField:
                wanted = "invalid"
            yield Reason("as set", Source.ANNOTATION, annotation[0]).of(owner, MEMORY_POLICY, wanted)


def tier_settings(tiers: Mapping[str, Mapping[str, str]], context: Context) -> Iterator[Setting]:
    for tier, values in tiers.items():
        for name, value in values.items():
            yield tier_reason(name, tier, context).of(tier, name, value)


def pod_reason(name: str, pod: PodFacts, plan: PodPlan, context: Context, *, whole: bool) -> Reason:
    if name in _MEMORY_RULES:
        field = _MEMORY_RULES[name][0]
        annotation = dict(pod.memory_annotation.fields)
        rule = _memory_rule(name, plan.memory)
        if field in annotation:
            return Reason(rule, Source.ANNOTATION, keys.MEMORY_QOS)
        if annotation.get("policy") == "auto":
            return Reason(f"{rule}, by policy auto", Source.ANNOTATION, keys.MEMORY_QOS)
        qos = settings_class(effective_qos(pod.labels, pod.kube_class))
        return configured(rule, _class_field(qos, f"memoryQOS.{field}"), context)
    if name == files.CPU_MAX and not plan.kata_handler:
        if limits.is_batch(pod) and is_quota_lifted(pod, context):
            return configured("lifted: the tier's quota holds Batch pods", _SUPPRESS_POLICY, context)
        if context.node.cpu_ratio > 1:
            rule = f"the CPU limit over the node's ratio, {float(context.node.cpu_ratio):g}"
            return Reason(rule, Source.ANNOTATION, keys.CPU_NORMALIZATION_RATIO)
    rule = _BATCH_RULES.get(name, name).format("batch" if limits.enforced_spec(pod).containers else "mid")
    around_guest = whole and plan.kata_handler and name == files.MEMORY_MAX
    if around_guest and plan.kata_handler not in context.choices.kata_guest_bytes:
        return Reason("no limit: the guest's base memory is unknown", Source.POD_SPEC)
    if whole and name != files.CPU_SHARES and plan.pod.values.get(name) == files.INITIAL.get(name):
        return Reason("no limit: a container has none", Source.POD_SPEC)
    if whole and pod.kube_class != KubeClass.BEST_EFFORT:
        rule = f"{rule} and the ordinary ones"
    if around_guest:
        rule = f"{rule} plus the guest's base"
    return Reason(f"{rule}, with overhead" if whole and pod.batch.overhead else rule, Source.POD_SPEC)


def tier_reason(name: str, tier: str, context: Context) -> Reason:
    """A cgroup above the tiers counts as kubepods."""
    qos = CLASS_OF_TIER.get(tier, QoS.LSR)
    if name == files.CPU_IDLE:
        return configured("as set", _class_field(qos, "cpuQOS.schedIdle"), context)
    if name in (files.PRIORITY, files.USE_PRIORITY_OOM):
        return configured("as set", _class_field(qos, f"memoryQOS.{_MEMORY_RULES[name][0]}"), context)
    return Reason("the sum over its pods", Source.POD_SPEC)


def configured(rule: str, field: str, context: Context) -> Reason:
    """`field` is a path in the NodeSLO's spec. What the spec leaves out is a default of the agent's."""
    named = tuple(field.split(".")) in flatten(context.settings.spec)
    return Reason(rule, Source.NODE_SLO if named else Source.DEFAULT, field)


def _group_reason(pod: PodFacts, context: Context) -> Reason:
    if pod.labels.get(keys.CORE_SCHED_POLICY) == "exclusive":
        return Reason("a cookie of its own", Source.LABEL, keys.CORE_SCHED_POLICY)
    if keys.CORE_SCHED_GROUP_ID in pod.labels:
        return Reason("the cookie of its group", Source.LABEL, keys.CORE_SCHED_GROUP_ID)
    qos = core_sched.class_of(pod, context.settings)
    return configured("the cookie of all pods with no group", _class_field(qos, "cpuQOS.enable"), context)


def _memory_rule(name: str, memory: MemorySettings) -> str:
    field, rule = _MEMORY_RULES[name]
    return rule.format(getattr(memory, ATTRIBUTES[field]))


def _class_field(qos: QoS, field: str) -> str:
    return f"resourceQOSStrategy.{CLASS_FIELDS[qos]}.{field}"
