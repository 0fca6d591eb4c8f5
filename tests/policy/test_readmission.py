"""A pod that has been admitted comes out of admission as it went in, whatever the profiles say."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant.api import keys
from cotenant.api.models.colocation_profile import ProfileSpec
from cotenant.api.models.schema import schema_of
from cotenant.api.profile_record import PROFILE_RECORD
from cotenant.policy.admission.checks import Verdict, check_pod
from cotenant.policy.admission.pods import prepare_pod, refresh_pod
from cotenant.policy.admission.profiles import (
    SKIP_TRANSLATION,
    apply_profiles,
    drawn,
    read_profile,
    selecting_pod,
)
from cotenant.policy.admission.translation import with_late_containers_translated
from tests.webhook.pods import CPU, OLD_CPU, PRIORITY, QOS, container, pod

CLASSES = {"batch": {"value": 5000}, "mid": {"value": 7000}, "prod": {"value": 9000}}
KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["x", "y", "x-s"])
MAPS = st.dictionaries(KEYS, VALUES, max_size=2)
MAPPINGS = st.dictionaries(KEYS, KEYS, max_size=2)
SELECTORS = st.fixed_dictionaries({"matchLabels": st.dictionaries(KEYS, VALUES, max_size=1)}) | st.builds(
    lambda key, operator: {"matchExpressions": [{"key": key, "operator": operator}]},
    KEYS | st.just(QOS),
    st.sampled_from(["Exists", "DoesNotExist"]),
)
AMOUNTS = st.dictionaries(st.sampled_from(["cpu", "memory", CPU]), st.sampled_from(["1", "2k"]), max_size=2)
CONTAINERS = st.builds(container, st.sampled_from(["main", "side", "log"]), AMOUNTS)
FIELDS = {
    "namespaceSelector": SELECTORS,
    "selector": SELECTORS,
    "probability": st.sampled_from([0, 30, "70%", 100, -1]),
    "labels": MAPS,
    "annotations": MAPS,
    "labelKeysMapping": MAPPINGS,
    "annotationKeysMapping": MAPPINGS,
    "labelSuffixes": st.dictionaries(KEYS, st.sampled_from(["-s", "-t"]), max_size=2),
    "schedulerName": VALUES,
    "qosClass": st.sampled_from(["BE", "LS"]),
    "priorityClassName": st.sampled_from(sorted(CLASSES)),
    "koordinatorPriority": st.integers(0, 2),
    "patch": st.fixed_dictionaries(
        {
            "metadata": st.fixed_dictionaries(
                {},
                optional=dict.fromkeys(("labels", "annotations"), st.dictionaries(KEYS, VALUES | st.none())),
            ),
            "spec": st.fixed_dictionaries(
                {},
                optional={
                    "containers": st.lists(CONTAINERS, max_size=2),
                    "priorityClassName": st.sampled_from(sorted(CLASSES)),
                    "priority": st.just(1),
                    "tolerations": st.just([{"key": "x"}]),
                },
            ),
        }
    ),
}
PODS = st.builds(
    lambda amounts, labels, annotations: pod(
        container("main", amounts), labels=labels, annotations=annotations
    ),
    AMOUNTS,
    MAPS,
    MAPS,
)


def admitted(arrived, specs, draw=0, annotations=None):
    every = [
        read_profile({"metadata": {"name": f"p{place}", "annotations": annotations}, "spec": spec})
        for place, spec in enumerate(specs)
    ]
    offered = [each for each in every if each.namespaces.matches({"a": "x"})]
    chosen = drawn(selecting_pod(offered, arrived), lambda: draw)
    changed = apply_profiles(arrived, chosen, CLASSES, of_namespace=offered).pod
    return prepare_pod(with_late_containers_translated(changed)).pod


def test_every_field_of_a_profile_is_drawn():
    assert FIELDS.keys() == schema_of(ProfileSpec)["properties"].keys()


@settings(max_examples=300)
@given(
    PODS,
    st.lists(st.fixed_dictionaries({}, optional=FIELDS), min_size=1, max_size=3),
    st.sampled_from([0, 50, 99]),
    st.sampled_from([None, {SKIP_TRANSLATION: ""}]),
)
def test_a_second_admission_changes_nothing(arrived, specs, draw, annotations):
    stored = admitted(arrived, specs, draw, annotations)
    for second_draw in (0, 99):
        assert admitted(stored, specs, second_draw, annotations) == stored


def test_a_pod_gets_no_record_where_it_needs_none():
    specs = [{"labelSuffixes": {"a": "-s"}, "labelKeysMapping": {"b": "c"}, "schedulerName": "x"}]
    assert admitted(pod(labels={"a": "x", "b": "y"}), specs)["metadata"] == {
        "generateName": "pod-",
        "labels": {"a": "x-s", "b": "y", "c": "y"},
    }


def test_the_record_of_a_translated_pod():
    stored = admitted(pod(), [{"priorityClassName": "batch"}, {"probability": 30}], draw=50)
    assert json.loads(stored["metadata"]["annotations"][PROFILE_RECORD]) == {
        "version": 1,
        "applied": ["p0"],
        "passedOver": ["p1"],
        "translated": True,
    }


def test_no_record_lets_a_pod_out_of_a_profile_for_every_pod():
    for record in ('{"applied": ["p0"]}', '{"passedOver": ["p0"]}', '{"version": 2}', "{"):
        stored = admitted(pod(annotations={PROFILE_RECORD: record}), [{"qosClass": "BE"}])
        assert stored["metadata"]["labels"] == {QOS: "BE"}


def test_a_profile_that_is_newer_than_the_pod_acts_on_its_copy():
    first = {"labelSuffixes": {"a": "-s"}, "priorityClassName": "batch"}
    stored = admitted(pod(labels={"a": "x"}), [first])
    assert admitted(stored, [first, {"labels": {"b": "y"}}])["metadata"]["labels"] == {"a": "x-s", "b": "y"}


def test_a_mirror_pod_is_neither_changed_nor_refused():
    mirror = pod(
        container(limits={OLD_CPU: "1k", CPU: "1k"}),
        labels={PRIORITY: "koord-prod"},
        annotations={keys.MIRROR_POD: "hash"},
    )
    assert admitted(mirror, [{"qosClass": "BE"}]) is refresh_pod(mirror, mirror).pod is mirror
    assert check_pod(mirror) == Verdict()
