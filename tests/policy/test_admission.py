import copy

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.policy.admission.checks import check_pod
from cotenant.policy.admission.pods import prepare_pod, refresh_pod
from cotenant.webhook.patch import json_patch
from tests.webhook import pods
from tests.webhook.pods import CPU, MEMORY, OLD_CPU, POLICY, PRIORITY, QOS, batch_pod, container, pod, vm_size


@pytest.mark.parametrize(
    ("labels", "priority", "expected"),
    [
        pytest.param({}, 0, {QOS: "BE", PRIORITY: "koord-batch"}, id="it declares neither"),
        pytest.param({}, 5500, {QOS: "BE"}, id="its priority is in a band"),
        pytest.param({QOS: "LS", PRIORITY: "koord-mid"}, 0, {QOS: "LS", PRIORITY: "koord-mid"}, id="both"),
    ],
)
def test_a_pod_with_old_names_gets_the_classes_that_it_does_not_declare(labels, priority, expected):
    old = pod(initContainers=[container("setup", {OLD_CPU: "2k"})], labels=labels, priority=priority)
    prepared = prepare_pod(old).pod
    assert prepared["metadata"]["labels"] == expected
    assert prepared["spec"]["initContainers"][0]["resources"] == {
        "limits": {CPU: "2k"},
        "requests": {CPU: "2k"},
    }


def test_a_new_name_wins_over_an_old_one():
    prepared = prepare_pod(pod(container(limits={CPU: "1k", OLD_CPU: "2k"}))).pod
    assert prepared["spec"]["containers"][0]["resources"]["limits"] == {CPU: "1k"}


def test_new_names_without_the_be_label_only_warn():
    prepared = prepare_pod(pod(container(limits={CPU: "1k"})))
    assert "labels" not in prepared.pod["metadata"]
    assert prepared.warnings == (f"batch limits are enforced only on pods labelled {QOS}=BE; add that label",)


@pytest.mark.parametrize(
    ("name", "amount", "advice"),
    [
        (CPU, "4", 'for 4 cores write "4000"'),
        (CPU, "500m", 'for 0.5 cores write "500"'),
        (CPU, "4Gi", '"1000" is one core'),
        (MEMORY, "512", "add a unit such as Mi or Gi"),
        (MEMORY, "512m", "add a unit such as Mi or Gi"),
    ],
)
def test_a_slip_of_units_gets_one_warning(name, amount, advice):
    [warning] = prepare_pod(batch_pod(container(limits={name: amount}))).warnings
    assert warning.startswith(f'container "main": {name}: "{amount}"')
    assert warning.endswith(advice)


@pytest.mark.parametrize("limits", [{CPU: "10"}, {CPU: "0"}, {CPU: "256k"}, {MEMORY: "1Mi"}, {MEMORY: "2Ti"}])
def test_an_amount_that_could_be_meant_gets_none(limits):
    assert prepare_pod(batch_pod(container(limits=limits))).warnings == ()


def test_a_kata_pod_with_no_memory_limit_is_told_why_its_vm_is_not_sized():
    prepared = prepare_pod(batch_pod(container(limits={CPU: "4k"})), "kata")
    assert vm_size(prepared.pod) == (None, None, None)
    assert "the Kata VM may be too small" in prepared.warnings[0]


def test_a_native_memory_limit_lets_the_cpu_figure_through():
    prepared = prepare_pod(batch_pod(container(limits={CPU: "4k", "memory": "1Gi"})), "kata")
    assert vm_size(prepared.pod) == ("100000", "400000", None)


def test_an_absurd_amount_does_not_let_the_authors_vm_size_through():
    absurd = batch_pod(container(limits={CPU: "lots"}), annotations={pods.VM_MEMORY: "1"})
    prepared = prepare_pod(absurd, "kata")
    assert vm_size(prepared.pod) == (None, None, None)
    assert "not recorded" in prepared.warnings[0]


NAMES = st.sampled_from([CPU, MEMORY, OLD_CPU, pods.OLD_MEMORY, "cpu"])
CONTAINERS = st.lists(st.dictionaries(NAMES, st.sampled_from(["0", "2k", "1Gi"])), max_size=3).map(
    lambda lists: [container(f"c{index}", limits) for index, limits in enumerate(lists)]
)
KEYS = st.sampled_from([pods.THEIRS, pods.OURS, pods.QUOTA, pods.VM_MEMORY, "a~b/c"])
PODS = st.builds(
    lambda regular, init, annotations: pod(
        *regular, initContainers=init, annotations=annotations, invented=[1]
    ),
    CONTAINERS,
    CONTAINERS,
    st.dictionaries(KEYS, st.sampled_from(["", "{}", "{", "1"])),
)
HANDLERS = st.sampled_from([None, "kata"])


@given(PODS, HANDLERS)
def test_the_patch_gives_the_prepared_pod_and_a_second_pass_changes_nothing(arrived, handler):
    untouched = copy.deepcopy(arrived)
    prepared = prepare_pod(arrived, handler).pod
    assert arrived == untouched
    assert jsonpatch.apply_patch(arrived, json_patch(arrived, prepared)) == prepared
    assert prepare_pod(prepared, handler).pod == refresh_pod(prepared, prepared, handler).pod == prepared


@given(PODS, HANDLERS)
def test_an_update_patches_only_annotations(arrived, handler):
    patch = json_patch(arrived, refresh_pod(arrived, arrived, handler).pod)
    assert all(operation["path"].startswith("/metadata/annotations") for operation in patch)


@pytest.mark.parametrize(
    ("annotations", "said"),
    [
        ({f"{POLICY}/container.mian": "mode: MPOL_LOCAL"}, 'the pod has no container "mian"'),
        ({f"{POLICY}/containers.main": "nonsense"}, "has no effect"),
        ({POLICY: "{mode: MPOL_BIND, nodes: 0,1}"}, '["1"] is ignored'),
    ],
)
def test_a_policy_that_misses_its_aim_warns(annotations, said):
    verdict = check_pod(pod(annotations=annotations))
    assert verdict.errors == ()
    assert [said in warning for warning in verdict.warnings] == [True]
