"""What ClusterColocationProfiles make of a new pod. No step alters its input."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import msgspec

from cotenant.api import keys
from cotenant.api.amount import whole
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.quantity import InvalidQuantity, format_quantity
from cotenant.api.selector import InvalidSelector, Selector, parse_selector
from cotenant.policy.admission import CONTAINER_LISTS, Prepared
from cotenant.policy.qos import Priority, effective_priority, kube_class
from cotenant.policy.strategic_merge import InvalidPatch, patched_pod

SKIP_TRANSLATION = "config.koordinator.sh/skip-update-resources"

_PERCENT = re.compile(r"([+-]?[0-9]{1,9})%")
_TIER_NAMES = {Priority.BATCH: keys.BATCH_RESOURCES, Priority.MID: (keys.MID_CPU, keys.MID_MEMORY)}


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    uid: str
    spec: Object
    translates: bool
    pods: Selector | None  # None matches nothing.
    namespaces: Selector | None
    chance: int | InvalidField
    mistakes: tuple[InvalidField, ...]

    @property
    def priority_class_names(self) -> list[str]:
        patched = self.spec.get("patch", {}).get("spec")
        names = [
            self.spec.get("priorityClassName"),
            isinstance(patched, dict) and patched.get("priorityClassName"),
        ]
        return [name for name in names if name and isinstance(name, str)]


def read_profile(obj: Object) -> Profile:
    name, spec = obj["metadata"]["name"], dict(obj.get("spec") or {})
    if not isinstance(spec.get("patch"), dict):  # Koordinator's CRD stores anything there.
        spec.pop("patch", None)
    mistakes = []

    def selector(field: str) -> Selector | None:
        try:
            return parse_selector(spec.get(field) or {})
        except InvalidSelector as error:
            mistakes.append(
                _mistake(name, field, f"{error.cause}, so the profile matches no pod", error.remedy)
            )
            return None

    pods, namespaces, chance = selector("selector"), selector("namespaceSelector"), _chance(name, spec)
    if isinstance(chance, InvalidField):
        mistakes.append(chance)
    translates = SKIP_TRANSLATION not in annotations_of(obj)
    return Profile(
        name, obj["metadata"].get("uid", ""), spec, translates, pods, namespaces, chance, tuple(mistakes)
    )


def selecting_pod(profiles: Iterable[Profile], pod: Object) -> list[Profile]:
    """Return, in the order in which they apply, the profiles that select the pod if they select its namespace."""
    labels = labels_of(pod)
    selecting = (each for each in profiles if each.namespaces and each.pods and each.pods.matches(labels))
    return sorted(selecting, key=lambda each: each.name)


def drawn(profiles: Iterable[Profile], draw: Callable[[], int]) -> list[Profile]:
    """Return the profiles that win their draw. `draw` gives a number from 0 to 99. Raises InvalidField."""
    winners = []
    for profile in profiles:
        if isinstance(profile.chance, InvalidField):
            raise profile.chance.with_traceback(None)
        if draw() < profile.chance:
            winners.append(profile)
    return winners


def apply_profiles(
    pod: Object, profiles: Sequence[Profile], priority_classes: Mapping[str, Object]
) -> Prepared:
    """`priority_classes` holds those that the profiles name, as far as they exist. Raises InvalidField."""
    for profile in profiles:
        pod = _with_fields(pod, profile, priority_classes)
        if profile.spec.get("patch"):
            pod = _with_patch(pod, profile, priority_classes)
    if not profiles or not all(profile.translates for profile in profiles):
        return Prepared(pod)
    return _translated(pod)


def _chance(name: str, spec: Object) -> int | InvalidField:
    probability = spec.get("probability", 100)
    if isinstance(probability, int):
        return probability
    if percent := _PERCENT.fullmatch(probability):
        return int(percent[1])
    cause = f"{quoted(probability)} is no percentage, so the pods that the profile selects are refused"
    return _mistake(name, "probability", cause, 'write 30 without quotes, or "30%"')


def _with_fields(pod: Object, profile: Profile, priority_classes: Mapping[str, Object]) -> Object:
    given = profile.spec
    labels = {**labels_of(pod), **given.get("labels", {})}
    annotations = {**annotations_of(pod), **given.get("annotations", {})}
    for values, mapping in ((labels, "labelKeysMapping"), (annotations, "annotationKeysMapping")):
        values |= {target: values.get(source, "") for source, target in given.get(mapping, {}).items()}
    labels |= {
        key: labels[key] + suffix for key, suffix in given.get("labelSuffixes", {}).items() if key in labels
    }
    for field, key in (("qosClass", keys.QOS_CLASS), ("koordinatorPriority", keys.SUB_PRIORITY)):
        if given.get(field, "") != "":
            labels[key] = str(given[field])
    spec = dict(pod["spec"])
    if given.get("schedulerName"):
        spec["schedulerName"] = given["schedulerName"]
    if name := given.get("priorityClassName"):
        spec |= _priority_fields(name, priority_classes, profile, "priorityClassName")
    maps = {field: values for field, values in (("labels", labels), ("annotations", annotations)) if values}
    return pod | {"metadata": (pod.get("metadata") or {}) | maps, "spec": spec}


def _priority_fields(
    name: str, priority_classes: Mapping[str, Object], profile: Profile, field: str
) -> Object:
    """The API server has filled these in already, and refuses a pod in which they differ from its class."""
    if name not in priority_classes:
        cause = f"there is no PriorityClass {quoted(name)}"
        raise _mistake(
            profile.name, field, cause, "create it, or name one from `kubectl get priorityclasses`"
        )
    found = priority_classes[name]
    policy = found.get("preemptionPolicy", "PreemptLowerPriority")
    return {"priorityClassName": name, "priority": found["value"], "preemptionPolicy": policy}


class _Resources(TypedDict, total=False):
    requests: dict[str, str | int | float]
    limits: dict[str, str | int | float]


class _Container(TypedDict, total=False):
    name: str
    resources: _Resources


class _Spec(TypedDict, total=False):
    containers: list[_Container]
    initContainers: list[_Container]
    resources: _Resources
    priority: int
    priorityClassName: str
    runtimeClassName: str


class _Metadata(TypedDict, total=False):
    labels: dict[str, str]
    annotations: dict[str, str]


class _Pod(TypedDict):
    """The parts that we go on to read. The API server checks the rest."""

    metadata: _Metadata
    spec: _Spec


def _with_patch(pod: Object, profile: Profile, priority_classes: Mapping[str, Object]) -> Object:
    try:
        patched = patched_pod(pod, profile.spec["patch"])
        msgspec.convert(patched, _Pod)
        kube_class(patched["spec"])
    except (InvalidPatch, InvalidQuantity, msgspec.ValidationError) as error:
        remedy = "write it as a part of a Pod, with quotes around label values"
        raise _mistake(profile.name, "patch", f"it gives no valid pod: {error}", remedy) from None
    name = patched["spec"].get("priorityClassName")
    if name and name != pod["spec"].get("priorityClassName"):
        fields = _priority_fields(name, priority_classes, profile, "patch.spec.priorityClassName")
        return patched | {"spec": patched["spec"] | fields}
    return patched


def _translated(pod: Object) -> Prepared:
    """`spec.overhead` stays as it is: the API server refuses one that differs from the RuntimeClass."""
    spec = pod["spec"]
    names = _TIER_NAMES.get(effective_priority(labels_of(pod), spec.get("priority"), kube_class(spec)))
    if names is None:
        return Prepared(pod)
    lists = {
        part: [_in_tier(each, *names) for each in spec[part]] for part in CONTAINER_LISTS if spec.get(part)
    }
    warning = (
        f"the pod-level spec.resources cannot hold {names[0]} or {names[1]}, and keeps reserving native "
        "resources; move the amounts to the containers"
    )
    return Prepared(pod | {"spec": spec | lists}, (warning,) if spec.get("resources") else ())


def _in_tier(container: Object, cpu: str, memory: str) -> Object:
    def renamed(amounts: Mapping[str, Any]) -> Object:
        moved = dict(amounts)
        if "cpu" in moved:
            moved[cpu] = format_quantity(whole(moved.pop("cpu"), scale=1000))
        if "memory" in moved:
            moved[memory] = moved.pop("memory")
        return moved

    resources = container.get("resources") or {}
    limits = renamed(resources.get("limits") or {})
    requests = {name: limits[name] for name in (cpu, memory) if name in limits} | renamed(
        resources.get("requests") or {}
    )
    lists = {part: amounts for part, amounts in (("limits", limits), ("requests", requests)) if amounts}
    return container | {"resources": resources | lists} if lists else container


def _mistake(profile: str, field: str, cause: str, remedy: str) -> InvalidField:
    return InvalidField(
        obj=f"ClusterColocationProfile {profile}", field=f"spec.{field}", cause=cause, remedy=remedy
    )
