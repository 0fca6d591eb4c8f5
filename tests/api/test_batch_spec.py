import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.batch_spec import BatchFigures, BatchSpec
from cotenant.api.errors import InvalidField
from tests.webhook.pods import CPU, MEMORY, OLD_CPU, OURS, THEIRS, container, pod


def test_koordinators_annotation_is_compact_sorted_and_holds_only_batch_containers():
    spec = BatchSpec.from_pod(
        pod(
            container("b", {MEMORY: "4Gi", CPU: "1k", "cpu": "1"}, {}),
            container("plain", {"cpu": "1"}),
            container("a", requests={CPU: "500"}),
        )
    )
    assert spec.to_annotations()[THEIRS] == (
        '{"containers":{"a":{"requests":{"kubernetes.io/batch-cpu":"500"}},'
        '"b":{"limits":{"kubernetes.io/batch-cpu":"1k","kubernetes.io/batch-memory":"4Gi"}}}}'
    )


def test_the_rest_goes_into_ours():
    init = [container("setup", {CPU: "2k"}, {}), container("proxy", {}, {CPU: "500"}, restartPolicy="Always")]
    spec = BatchSpec.from_pod(
        pod(container("main", {CPU: "1"}), initContainers=init, overhead={"cpu": "250m"}), "kata-qemu"
    )
    assert json.loads(spec.to_annotations()[OURS]) == {
        "version": 1,
        "initContainers": [
            {"name": "setup", "limits": {CPU: "2k"}},
            {"name": "proxy", "sidecar": True, "requests": {CPU: "500"}},
        ],
        "overhead": {"cpu": "250m"},
        "kataHandler": "kata-qemu",
    }


def test_every_container_is_listed_once_one_has_other_resources_or_none():
    batch = container("a", {CPU: "500"})
    assert OURS not in BatchSpec.from_pod(pod(batch)).to_annotations()
    assert BatchSpec.from_pod(pod(container("plain", {"cpu": "1"}))).to_annotations() == {}
    spec = BatchSpec.from_pod(
        pod(batch, container("plain", {"cpu": "1"}, {}), resources={"limits": {"cpu": "2"}})
    )
    assert json.loads(spec.to_annotations()[OURS]) == {
        "version": 1,
        "everyContainer": [
            {"name": "a", "kind": "container"},
            {"name": "plain", "kind": "container", "limits": {"cpu": "1"}},
        ],
        "podLevel": {"limits": {"cpu": "2"}},
    }


@pytest.mark.parametrize(
    ("limits", "figures"),
    [
        pytest.param({CPU: "4k", MEMORY: "1Ki"}, BatchFigures(4000, 4000, 1024, 1024), id="both"),
        pytest.param({CPU: "1500m"}, BatchFigures(2, 2, 0, None), id="a fraction rounds up"),
        pytest.param({CPU: "0", MEMORY: "-1"}, BatchFigures(), id="zero or less is no limit"),
        pytest.param({OLD_CPU: 700}, BatchFigures(700, 700), id="an old name is an alias"),
        pytest.param({OLD_CPU: "700", CPU: "900"}, BatchFigures(900, 900), id="the new name wins"),
        pytest.param(
            {MEMORY: "1e30"}, BatchFigures(memory_request=2**63 - 1), id="beyond the kernel's range"
        ),
    ],
)
def test_figures(limits, figures):
    assert BatchSpec.from_pod(pod(container(limits=limits))).container("main").figures == figures


@pytest.mark.parametrize(
    "annotations",
    [
        {THEIRS: "{"},
        {THEIRS: "[]"},
        {THEIRS: '{"containers": {"main": {"limits": {"kubernetes.io/batch-cpu": "lots"}}}}'},
        {THEIRS: '{"x":' + "[" * 100_000 + "]" * 100_000 + "}"},
        {THEIRS: " " * 300_000 + "{}"},
        {THEIRS: json.dumps({"containers": {f"c{n}": {"limits": {CPU: n}} for n in range(257)}})},
        {OURS: json.dumps({"initContainers": [{"name": f"c{n}"} for n in range(257)]})},
        {OURS: '{"version": 2}'},
        {OURS: '{"initContainers": [{}]}'},
        {OURS: '{"overhead": {"cpu": "lots"}}'},
        {OURS: '{"everyContainer": [{"name": "a", "kind": "other"}]}'},
        {OURS: '{"everyContainer": [{"name": "a", "kind": "init", "limits": {"cpu": "lots"}}]}'},
        {OURS: json.dumps({"everyContainer": [{"name": f"c{n}", "kind": "init"} for n in range(257)]})},
    ],
)
def test_a_forged_annotation_is_a_named_mistake(annotations):
    with pytest.raises(InvalidField):
        BatchSpec.from_annotations(annotations)


AMOUNTS = st.dictionaries(
    st.sampled_from([CPU, MEMORY, OLD_CPU, "cpu", "kubernetes.io/mid-cpu"]),
    st.sampled_from(["0", "1k", "3Mi"]),
)


@given(
    st.lists(st.tuples(AMOUNTS, AMOUNTS, st.sampled_from(["main", "init", "sidecar"])), max_size=6), AMOUNTS
)
def test_the_annotations_carry_all_that_the_spec_says(shapes, overhead):
    regular, init = [container("z", {CPU: "1k"})], []
    for index, (limits, requests, role) in enumerate(shapes):
        fields = {"restartPolicy": "Always"} if role == "sidecar" else {}
        (regular if role == "main" else init).append(container(f"z{index}", limits, requests, **fields))
    spec = BatchSpec.from_pod(pod(*regular, initContainers=init[::-1], overhead=overhead), "kata")
    assert BatchSpec.from_annotations(spec.to_annotations()) == spec
