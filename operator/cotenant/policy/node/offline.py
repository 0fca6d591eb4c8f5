"""A node made of files: what its agent would set, were every pod in them running there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.api.conform import conform
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.explanation import Setting
from cotenant.api.ignored_annotations import ignored_message
from cotenant.api.manifests import Manifest
from cotenant.api.memory_policy import parse_policy
from cotenant.api.nodemetric import NodeMetricSpec, NodeMetricStatus
from cotenant.api.objects import Object
from cotenant.api.quantity import InvalidQuantity
from cotenant.api.resource_lists import check_amounts
from cotenant.api.schema import Model
from cotenant.api.shapes import check_shape
from cotenant.policy import nodeslo
from cotenant.policy.admission import CONTAINER_LISTS, prepare_pod
from cotenant.policy.capacity import Capacity, capacity_of
from cotenant.policy.config import KeyConfig, check_config
from cotenant.policy.config_keys import COLOCATION
from cotenant.policy.fields import nest
from cotenant.policy.kata import is_kata_handler
from cotenant.policy.node import reasons
from cotenant.policy.node.facts import PodFacts, node_facts, pod_facts
from cotenant.policy.node.memory_qos import Values
from cotenant.policy.node.plan import CgroupPlan, Choices, Context, PodPlan, plan_pod, plan_tiers
from cotenant.policy.node.settings import Settings, read_settings
from cotenant.policy.protection import reasons as protection
from cotenant.policy.protection.offline import Preview, counts_page_cache, preview_of
from cotenant.policy.sources import Sources

KINDS = ("Pod", "Node", "NodeSLO", "RuntimeClass", "ConfigMap", "NodeMetric")


class InvalidFiles(ValueError):
    """Its text has one line for each mistake."""


@dataclass(frozen=True, slots=True)
class OfflinePod:
    object: Object
    """As the API server and the webhook would have stored it."""
    facts: PodFacts
    plan: PodPlan


@dataclass(frozen=True, slots=True, kw_only=True)
class OfflineNode:
    node: Object
    config: dict[str, KeyConfig]
    context: Context
    pods: list[OfflinePod]
    tiers: dict[str, Values]
    settings: list[Setting]
    capacity: Capacity | None
    """None without a NodeMetric."""
    preview: Preview
    warnings: list[str]


def plan_files(manifests: Sequence[Manifest], choices: Choices) -> OfflineNode:
    """Raise InvalidFiles or InvalidField."""
    warnings: list[str] = []
    found = _by_kind(manifests, warnings)
    node, stored, config_map = (_only(found[kind]) for kind in ("Node", "NodeSLO", "ConfigMap"))
    node_object = node.object if node else {"metadata": {"name": ""}}
    config = _config(config_map, warnings)
    if stored:
        slo = stored.object
    else:
        labelled = node_object | {"metadata": {"name": ""} | node_object["metadata"]}
        slo = {"spec": nest(nodeslo.plan_nodeslo(config, nodeslo.node_facts(labelled), {}).fields)}
    with _quantities_of(node):
        context = Context(_settings(slo, stored, warnings), node_facts(node_object), choices)

    classes = {each.name: each.object for each in found["RuntimeClass"]}
    pods: dict[str, OfflinePod] = {}
    for manifest in found["Pod"]:
        with _quantities_of(manifest):
            pod = _plan_pod(manifest, classes, context, warnings)
        if pod.facts.key in pods:
            warnings.append(f"{manifest}: it replaces an earlier pod of that name")
        pods[pod.facts.key] = pod
    tiers = plan_tiers((pod.plan for pod in pods.values()), context)
    settings = [each for pod in pods.values() for each in reasons.pod_settings(pod.facts, pod.plan, context)]
    capacity, preview = _lending(
        _only(found["NodeMetric"]), node, config, context, list(pods.values()), warnings
    )
    for pod in pods.values():
        if not pod.plan.kata_handler:
            settings += protection.burst_settings(pod.facts, context)
            for name, value in protection.burst_values(pod.facts, context).items():
                cgroup = pod.plan.containers.setdefault(name, CgroupPlan()) if name else pod.plan.pod
                cgroup.values[files.CPU_BURST] = value
    settings += reasons.tier_settings(tiers, context)
    for each in protection.tier_quota(preview.allowance, context):
        settings.append(each)
        tiers[each.owner][each.name] = each.wanted
    settings += protection.kernel_settings(context)
    sources = Sources(config if config_map else {}, node_object, slo)
    return OfflineNode(
        node=node_object,
        config=config,
        context=context,
        pods=list(pods.values()),
        tiers=tiers,
        settings=[sources.traced(each) for each in settings],
        capacity=capacity,
        preview=preview,
        warnings=warnings,
    )


def _by_kind(manifests: Iterable[Manifest], warnings: list[str]) -> dict[str, list[Manifest]]:
    found = defaultdict(list)
    for manifest in manifests:
        if manifest.kind not in KINDS:
            warnings.append(f"{manifest}: it is left out; the kinds that count are {', '.join(KINDS)}")
        elif manifest.kind == "ConfigMap" and manifest.name != keys.CONFIG_MAP:
            warnings.append(f"{manifest}: it is left out, since its name is not {keys.CONFIG_MAP}")
        else:
            check_shape(manifest)
            check_amounts(manifest)
            found[manifest.kind].append(manifest)
    if not found:
        raise InvalidFiles("\n".join(["the files hold nothing to explain; give a Pod", *warnings[:5]]))
    return found


def _only(manifests: Sequence[Manifest]) -> Manifest | None:
    if len(manifests) > 1:
        raise InvalidFiles(
            f"{manifests[1]}: there is one already ({manifests[0]}); explain one node at a time"
        )
    return manifests[0] if manifests else None


def _config(manifest: Manifest | None, warnings: list[str]) -> dict[str, KeyConfig]:
    check = check_config((manifest.object.get("data") or {}) if manifest else {})
    if check.errors:
        raise InvalidFiles("\n".join(f"{manifest}: {error}" for error in check.errors))
    warnings += (f"{manifest}: {warning}" for warning in check.warnings)
    return check.good


def _settings(slo: Object, manifest: Manifest | None, warnings: list[str]) -> Settings:
    settings = read_settings(slo.get("spec") or {})
    if manifest:
        warnings += (
            f"{manifest}: spec.{each.path} is ignored: {each.cause}; {each.remedy}"
            for each in settings.problems
        )
    return settings


def _lending(
    report: Manifest | None,
    node: Manifest | None,
    config: dict[str, KeyConfig],
    context: Context,
    pods: Sequence[OfflinePod],
    warnings: list[str],
) -> tuple[Capacity | None, Preview]:
    if report is None:
        return None, Preview()
    room = context.node.room
    if node is None or not room.capacity.cpu:
        raise InvalidFiles(f"{report}: it needs the Node's status.capacity; give the Node too")
    # Any age will do, and a report that was written by hand has no time.
    status = _part_of(report, "status", NodeMetricStatus, warnings) | {"updateTime": "2000-01-01T00:00:00Z"}
    nodemetric = {"spec": _part_of(report, "spec", NodeMetricSpec, warnings), "status": status}
    warnings += filter(None, [room.problem])
    if counts_page_cache(nodemetric):
        warnings.append(
            f"{report}: its figures include the page cache, so evictions by memory use are left out"
        )
    running: list[Object] = [pod.object | {"status": {}} for pod in pods]
    with _quantities_of(node):
        capacity = capacity_of(
            config[COLOCATION.name],
            node.object,
            running,
            nodemetric,
            threshold=context.settings.protection.threshold,
        )
    return capacity, preview_of(context.settings.protection, room, (pod.facts for pod in pods), nodemetric)


def _part_of(report: Manifest, name: str, model: type[Model], warnings: list[str]) -> Object:
    read = conform(report.object.get(name) or {}, model, stored=True)
    if read.errors:
        raise InvalidFiles(
            "\n".join(f"{report}: {name}{'.' * bool(each.path)}{each}" for each in read.errors)
        )
    warnings += (f"{report}: {name}.{each}" for each in read.warnings)
    return read.value


def _plan_pod(
    manifest: Manifest, classes: dict[str, Object], context: Context, warnings: list[str]
) -> OfflinePod:
    if not manifest.name:
        raise InvalidField(obj=str(manifest), field="metadata.name", cause="it is missing", remedy="add one")
    class_name = manifest.object["spec"].get("runtimeClassName")
    runtime_class = classes.get(class_name, {})
    if class_name and not runtime_class:
        warnings.append(
            f"{manifest}: RuntimeClass {quoted(class_name)} is not in the files, so its name stands for its handler"
        )
    handler = runtime_class.get("handler", class_name)
    kata = handler if is_kata_handler(handler, context.choices.kata_handlers) else None
    prepared = prepare_pod(_defaulted(manifest, runtime_class), kata)
    facts = pod_facts(prepared.pod)
    facts = replace(facts, uid=facts.uid or f"<UID of {facts.key}>")
    plan = plan_pod(facts, handler, context)
    for container in facts.containers:
        if container.memory_policy:
            parse_policy(*container.memory_policy, obj=f"{manifest}, container {quoted(container.name)}")
    told = [*prepared.warnings, facts.memory_annotation.problem, facts.standing.burst.problem]
    told += map(ignored_message, facts.ignored_annotations)
    if plan.memory.throttling_percent and context.node.allocatable_memory is None:
        told.append("a container with no memory limit gets a memory.high only if the files hold the Node")
    warnings += (f"{manifest}: {each}" for each in told if each)
    return OfflinePod(prepared.pod, facts, plan)


def _defaulted(manifest: Manifest, runtime_class: Object) -> Object:
    """Do what an API server does: a missing request takes the limit, and the RuntimeClass adds its overhead."""

    def with_requests(container: Object) -> Object:
        resources = container.get("resources") or {}
        requests = (resources.get("limits") or {}) | (resources.get("requests") or {})
        return container | {"resources": resources | {"requests": requests}}

    pod = manifest.object
    spec = pod["spec"] | {
        name: list(map(with_requests, pod["spec"].get(name) or ())) for name in CONTAINER_LISTS
    }
    spec["overhead"] = spec.get("overhead") or (runtime_class.get("overhead") or {}).get("podFixed") or {}
    return pod | {"metadata": pod["metadata"] | {"name": manifest.name}, "spec": spec}


@contextmanager
def _quantities_of(manifest: Manifest | None) -> Iterator[None]:
    """Name the file and the object in a complaint about an amount."""
    try:
        yield
    except InvalidQuantity as error:
        raise InvalidField(
            obj=str(manifest), field="resources", cause=str(error), remedy=error.remedy
        ) from None
    except InvalidField as error:
        raise InvalidFiles(str(error) if str(manifest) in error.obj else f"{manifest}: {error}") from None
