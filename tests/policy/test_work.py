"""Work grows with the input and no faster, and stops where a limit is passed."""

import json
from functools import partial

import pytest

from cotenant.api.errors import InvalidField
from cotenant.api.parsing import document_rules, validation, yaml_values
from cotenant.api.parsing.documents import InvalidDocument, parse_document
from cotenant.api.parsing.manifest_types import check_fit_one_node
from cotenant.api.parsing.manifests import MAX_OBJECTS, parse_manifests
from cotenant.inspection.config_files import read_config
from cotenant.policy.admission.checks import check_config_map, check_pod
from cotenant.policy.admission.strategic_merge import InvalidPatch, patched_pod
from cotenant.policy.config.config_map import check_config
from cotenant.policy.config.fields import flatten
from cotenant.policy.config.nodeslo import NodeFacts, plan_nodeslo
from tests.support import objects
from tests.support.commands import cotenant
from tests.support.work import lines_run
from tests.webhook.pods import POLICY, container, pod

BURST, SYSTEM = "cpu-burst-config", "system-config"
SHARED = {f"label-{number}": "a" for number in range(8)}


def pools(count, **settings):
    entries = [
        {"nodeSelector": {"matchLabels": SHARED | {"pool": f"p{n}"}}, **settings} for n in range(count)
    ]
    return json.dumps({"nodeStrategies": entries})


def entries_that_differ_in_their_last_label(count):
    return partial(check_config_map, {"data": {BURST: pools(count)}})


def entries_of_two_keys_that_work_against_each_other(count):
    lending = pools(count, cpuReclaimThresholdPercent=600).replace("nodeStrategies", "nodeConfigs")
    data = {
        "colocation-config": json.dumps(json.loads(lending) | {"enable": True}),
        "resource-threshold-config": pools(count, enable=True),
    }
    return partial(check_config_map, {"data": data})


def entries_over_as_many_extensions(count):
    extensions = {f"tool-{n}": {"a": 1} for n in range(count * 10)}
    entries = json.loads(pools(count, extensions={"tool-0": {"a": 2}}))["nodeStrategies"]
    data = {"colocation-config": json.dumps({"extensions": extensions, "nodeConfigs": entries})}
    return lambda: [flatten(each.strategy) for each in check_config(data).good["colocation-config"].entries]


def as_many_nodes_as_entries(count):
    config = check_config({BURST: pools(count)}).good
    nodes = [NodeFacts("n", "uid", SHARED | {"pool": f"p{n}"}, None) for n in range(count)]
    return lambda: (
        [plan_nodeslo(config, node, {}) for node in nodes],
        config[BURST].unmatched(node.labels for node in nodes),
    )


def sidecars_with_resources_of_their_own(count):
    sidecars = [container(f"c{n}", {f"example.com/{n}": "1"}, restartPolicy="Always") for n in range(count)]
    return partial(check_pod, pod(initContainers=sidecars))


def policies_for_containers_that_are_not_there(count):
    policies = {f"{POLICY}/container.absent-{n}": "mode: MPOL_LOCAL" for n in range(count)}
    return partial(check_pod, pod(*(container(f"c{n}") for n in range(count)), annotations=policies))


def a_patch_that_keeps_and_removes_by_name(count):
    names = [f"name-{n}" for n in range(count)]
    metadata = {"finalizers": names, "labels": dict.fromkeys(names, "")}
    patch = {"$deleteFromPrimitiveList/finalizers": names, "labels": {"$retainKeys": names}}
    return partial(patched_pod, {"metadata": metadata}, {"metadata": patch})


@pytest.mark.parametrize(
    "work_of",
    [
        entries_that_differ_in_their_last_label,
        entries_of_two_keys_that_work_against_each_other,
        entries_over_as_many_extensions,
        as_many_nodes_as_entries,
        sidecars_with_resources_of_their_own,
        policies_for_containers_that_are_not_there,
        a_patch_that_keeps_and_removes_by_name,
    ],
)
def test_four_times_the_input_is_four_times_the_work(work_of):
    work_of(1)()  # Fills the caches of schemas.
    assert lines_run(work_of(400)) < 4.2 * lines_run(work_of(100))


@pytest.mark.parametrize(
    ("head", "each"),
    [
        pytest.param("", '{"kind": "Pod"}\n', id="JSON values"),
        pytest.param("", "---\nkind: Pod\n", id="YAML documents"),
        pytest.param("kind: List\nitems:\n", "- kind: Pod\n", id="a YAML List"),
    ],
)
def test_nothing_is_read_beyond_the_last_object_that_is_allowed(head, each):
    with pytest.raises(InvalidDocument, match="more than 20000 objects"):
        parse_manifests(head + each * (MAX_OBJECTS + 2) + "\t{ a mistake", "file")


def test_too_much_json_is_refused_unread():
    def read():
        with pytest.raises(InvalidDocument, match="more than 1500000 commas and opening brackets"):
            parse_manifests("[" + '{"kind":"a"},' * 1_200_000, "file")

    assert lines_run(read) < MAX_OBJECTS


def test_empty_lists_count_as_objects():
    with pytest.raises(InvalidDocument, match="more than 20000 objects"):
        parse_manifests(json.dumps([[]] * MAX_OBJECTS), "file")


@pytest.mark.parametrize("text", ["- a\n", "---\n", "- []\n"])
def test_yaml_is_read_up_to_its_limit_of_values_and_no_further(monkeypatch, text):
    monkeypatch.setattr(yaml_values, "MAX_YAML_VALUES", 100)
    with pytest.raises(InvalidDocument, match="more than 100 values"):
        parse_document(text * 200 + "\t{ a mistake")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(
            "{" + ",".join(f'"a": {{"{n}": 1}}' for n in range(2000)) + "}", "write each key once", id="JSON"
        ),
        pytest.param("".join(f"a: {{k{n}: 1}}\n" for n in range(2000)), "write each key once", id="YAML"),
        pytest.param(
            json.dumps(
                {
                    "".join(c.upper() if n >> i & 1 else c for i, c in enumerate("clusterstrategy")): {
                        "schedFeatures": {f"F{n}": True}
                    }
                    for n in range(2000)
                }
            ),
            "write each key once",
            id="spellings",
        ),
        pytest.param("".join(f"%TAG !t{n}! a\n" for n in range(1001)), "1000 %TAG", id="directives"),
        pytest.param(
            json.dumps({"clusterStrategy": {"schedFeatures": {f"F{n}": True for n in range(1000)}}}),
            "clusterStrategy: it has more than 1000 fields",
            id="settings that each entry and node would copy",
        ),
    ],
)
def test_what_would_multiply_the_work_has_a_limit(text, words):
    [error] = check_config({SYSTEM: text}).errors
    assert words in str(error)


def test_a_model_is_read_up_to_its_limit_of_values(monkeypatch):
    monkeypatch.setattr(validation, "MAX_VALUES", 100)
    [error] = check_config({BURST: pools(20)}).errors
    assert "more than 100 values" in error.cause


def test_an_entrys_list_has_a_limit():
    text = json.dumps({"nodeConfigs": [{"applications": [{"name": "a"}] * 20_001}]})
    [error] = check_config({"host-application-config": text}).errors
    assert "nodeConfigs[0]: it has a list of more than 20000 items" in str(error)


BLOCKS = [{"name": f"ns/claim-{n}", "type": "podvolume", "ioCfg": {"readIOPS": 1}} for n in range(1500)]
EXTENSIONS = {"ratios": {f"node-{n}": 1 for n in range(1500)}, "nodes": ["a"] * 1500}


@pytest.mark.parametrize(
    ("key", "document"),
    [
        ("host-application-config", {"applications": [{"name": f"app-{n}"} for n in range(1500)]}),
        ("resource-qos-config", {"clusterStrategy": {"beClass": {"blkioQOS": {"blocks": BLOCKS}}}}),
        ("colocation-config", {"extensions": EXTENSIONS, "nodeConfigs": [{"extensions": EXTENSIONS}]}),
    ],
)
def test_a_large_stored_config_opens_whole(key, document):
    assert check_config({key: json.dumps(document)}).good[key].document == document


def test_a_patch_may_name_an_item_only_a_few_times():
    with pytest.raises(InvalidPatch, match='"main" is listed more than 4 times'):
        patched_pod(pod(), {"spec": {"containers": [{"name": "main"}] * 5}})


def test_an_update_does_not_read_the_stored_config_again():
    stored, mended = {"data": {BURST: pools(100)}}, {"data": {BURST: "{"}}
    assert check_config_map(mended, stored).errors
    assert lines_run(partial(check_config_map, mended, stored)) == lines_run(
        partial(check_config_map, mended)
    )


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        ({"notes": "x" * 600_000}, "786432 characters"),
        ({BURST: json.dumps({f"field{n}": 1 for n in range(100)})}, "1000 mistakes"),
        (
            {
                BURST: f"nodeStrategies: [&a {{nodeSelector: {{matchExpressions: [{{values: {['v'] * 900}}}]}}}}"
                + ", *a" * 99
                + "]"
            },
            "200000 values",
        ),
    ],
)
def test_one_run_checks_only_so_much_config(data, limit):
    [*_, error] = read_config([("file", json.dumps(objects.config_map(data)) * 12)]).errors
    assert f"more than {limit}, so the rest is not checked" in error.finding.cause


@pytest.mark.parametrize(("pods", "containers"), [(2049, 1), (2, 2049)])
def test_explain_takes_no_more_than_a_node_can_run(pods, containers):
    each = pod(*(container(f"c{n}") for n in range(containers)))
    done = cotenant("explain", "-f", "-", stdin=json.dumps([each] * pods).encode())
    assert (done.returncode, "more than 2048 pods or 4096 containers" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"spec": {"overhead": {f"r{n}": 1 for n in range(33_000)}}}, id="amounts"),
        pytest.param({"status": {"conditions": [{}] * 33_000}}, id="conditions"),
        pytest.param(
            {"kind": "Node", "status": {"capacity": {f"r{n}": 1 for n in range(33_000)}}}, id="Node"
        ),
    ],
)
def test_explain_takes_no_more_details_than_a_node_can_have(fields):
    with pytest.raises(InvalidField, match="more than 32768 amounts, containers and conditions"):
        check_fit_one_node(parse_manifests(json.dumps({"kind": "Pod"} | fields), "file"))


@pytest.mark.parametrize("text", ['{"a": 1, "b": 1, "c": 1}', "a: 1\nb: 1\nc: 1"])
def test_one_map_has_a_limit(monkeypatch, text):
    for module in (document_rules, yaml_values):
        monkeypatch.setattr(module, "MAX_MAP_FIELDS", 2)
    with pytest.raises(InvalidDocument, match="more than 2 fields in one map"):
        parse_document(text)


def test_a_deep_yaml_value_counts_as_several(monkeypatch):
    monkeypatch.setattr(yaml_values, "MAX_YAML_VALUES", 500)
    assert parse_document("a: " + "[" * 10 + "b," * 400 + "]" * 10)
    with pytest.raises(InvalidDocument, match="more than 500 values"):
        parse_document("a: " + "[" * 62 + "b," * 100 + "]" * 62)


def test_json_is_read_up_to_its_limit_of_fields_and_no_further(monkeypatch):
    monkeypatch.setattr(document_rules, "MAX_JSON_FIELDS", 100)
    with pytest.raises(InvalidDocument, match="more than 100 fields"):
        parse_document("[" + '{"a": 1, "b": 1},' * 51 + "a mistake")
