"""What ClusterColocationProfiles make of a new pod. No step alters its input.

A copy of a stored pod is a new pod too, as in a restore, and must come out as it went in. Where the pod alone
cannot show what was done to it, it gets a record.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import msgspec

from cotenant.api import keys
from cotenant.api.errors import InvalidField, quoted
from cotenant.api.models.selector import InvalidSelector, Selector, parse_selector
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.api.profile_record import PROFILE_RECORD, ProfileRecord, record_of
from cotenant.api.quantity import InvalidQuantity
from cotenant.policy.admission.pods import Prepared, has_room_for, is_mirror
from cotenant.policy.admission.strategic_merge import InvalidPatch, patched_pod
from cotenant.policy.admission.translation import declared_tier, translated, without_refilled_amounts
from cotenant.policy.qos import kube_class

SKIP_TRANSLATION = "config.koordinator.sh/skip-update-resources"

_PERCENT = re.compile(r"([+-]?[0-9]{1,9})%")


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
    def is_drawn(self) -> bool:
        return isinstance(self.chance, int) and 0 < self.chance < 100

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
    if is_mirror(pod):
        return []
    labels, record = labels_of(pod), record_of(pod)
    selecting = []
    for each in profiles:
        if not (each.namespaces and each.pods):
            continue
        if each.name in record.applied:
            selecting.append(replace(each, chance=100) if each.is_drawn else each)
        # An author can write the record, so it is no way out of a profile that is meant for every pod.
        elif each.name in record.passed_over and (each.pods.requirements or each.is_drawn):
            continue
        elif each.pods.matches(labels):
            selecting.append(each)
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
    pod: Object,
    profiles: Sequence[Profile],
    priority_classes: Mapping[str, Object],
    *,
    of_namespace: Sequence[Profile] = (),
) -> Prepared:
    """Raises InvalidField.

    `priority_classes` holds those that the profiles name, as far as they exist. `of_namespace` holds all
    profiles that select the pod's namespace.
    """
    if is_mirror(pod):
        return Prepared(pod)
    changed = _applied(pod, profiles, priority_classes)
    applied, labels = frozenset(each.name for each in profiles), labels_of(changed.pod)
    record = ProfileRecord(
        applied=applied,
        passed_over=frozenset(
            each.name
            for each in of_namespace
            if each.name not in applied and each.chance != 0 and each.pods and each.pods.matches(labels)
        ),
        translated=_translate(profiles) and declared_tier(changed.pod) is not None,
    )
    if (
        record.translated
        or record.passed_over
        or PROFILE_RECORD in annotations_of(pod)
        or not all(each.pods and each.pods.matches(labels) and not each.is_drawn for each in profiles)
        or _applied(changed.pod, profiles, priority_classes).pod != changed.pod
    ):
        annotations = {**annotations_of(changed.pod), PROFILE_RECORD: record.to_text()}
        if has_room_for(annotations):
            return replace(changed, pod=_with_maps(changed.pod, annotations=annotations))
    return changed


def _applied(
    arrived: Object, profiles: Sequence[Profile], priority_classes: Mapping[str, Object]
) -> Prepared:
    pod = without_refilled_amounts(arrived) if _translate(profiles) else arrived
    for profile in profiles:
        pod = _with_fields(pod, profile, priority_classes, labels_of(arrived))
        if profile.spec.get("patch"):
            pod = _with_patch(pod, profile, priority_classes)
    earlier = record_of(arrived).applied
    if repeated := [each.spec for each in profiles if each.name in earlier]:
        pod = _with_derived_values_of(arrived, pod, repeated)
    return translated(pod) if _translate(profiles) else Prepared(pod)


def _translate(profiles: Sequence[Profile]) -> bool:
    return bool(profiles) and all(profile.translates for profile in profiles)


def _with_derived_values_of(arrived: Object, pod: Object, specs: Sequence[Object]) -> Object:
    """What was copied or suffixed once stays, since what it was made from may have changed since."""
    labels = [key for each in specs for key in each.get("labelKeysMapping", {}).values()]
    labels += (key for each in specs for key in each.get("labelSuffixes", ()))
    annotations = [key for each in specs for key in each.get("annotationKeysMapping", {}).values()]

    def kept(of: Callable[[Object], Mapping[str, str]], derived: Iterable[str]) -> dict[str, str]:
        return {**of(pod), **{key: of(arrived)[key] for key in derived if key in of(arrived)}}

    return _with_maps(pod, labels=kept(labels_of, labels), annotations=kept(annotations_of, annotations))


def _with_maps(pod: Object, **maps: Mapping[str, str]) -> Object:
    return pod | {
        "metadata": (pod.get("metadata") or {}) | {name: each for name, each in maps.items() if each}
    }


def _chance(name: str, spec: Object) -> int | InvalidField:
    probability = spec.get("probability", 100)
    if isinstance(probability, int):
        return probability
    if percent := _PERCENT.fullmatch(probability):
        return int(percent[1])
    cause = f"{quoted(probability)} is no percentage, so the pods that the profile selects are refused"
    return _mistake(name, "probability", cause, 'write 30 without quotes, or "30%"')


def _with_fields(
    pod: Object, profile: Profile, priority_classes: Mapping[str, Object], arrived: Mapping[str, str]
) -> Object:
    given = profile.spec
    labels = {**labels_of(pod), **given.get("labels", {})}
    annotations = {**annotations_of(pod), **given.get("annotations", {})}
    for values, mapping in ((labels, "labelKeysMapping"), (annotations, "annotationKeysMapping")):
        values |= {target: values.get(source, "") for source, target in given.get(mapping, {}).items()}
    for key, suffix in given.get("labelSuffixes", {}).items():
        # A pod that Koordinator has admitted carries the suffix, and no record.
        if key in labels and not (labels[key] == arrived.get(key) and labels[key].endswith(suffix)):
            labels[key] += suffix
    for field, key in (("qosClass", keys.QOS_CLASS), ("koordinatorPriority", keys.SUB_PRIORITY)):
        if given.get(field, "") != "":
            labels[key] = str(given[field])
    spec = dict(pod["spec"])
    if given.get("schedulerName"):
        spec["schedulerName"] = given["schedulerName"]
    if name := given.get("priorityClassName"):
        spec |= _priority_fields(name, priority_classes, profile, "priorityClassName")
    return _with_maps(pod, labels=labels, annotations=annotations) | {"spec": spec}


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
    if name in profile.priority_class_names:
        fields = _priority_fields(name, priority_classes, profile, "patch.spec.priorityClassName")
        return patched | {"spec": patched["spec"] | fields}
    return patched


def _mistake(profile: str, field: str, cause: str, remedy: str) -> InvalidField:
    return InvalidField(
        obj=f"ClusterColocationProfile {profile}", field=f"spec.{field}", cause=cause, remedy=remedy
    )
