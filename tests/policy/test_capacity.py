import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api import keys, offer_note
from cotenant.api.keys import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY
from cotenant.policy.config.config_map import check_config
from cotenant.policy.lending.capacity import capacity_of, is_current
from cotenant.policy.lending.node_offer import NO_OFFER, Offer, is_urgent
from cotenant.policy.lending.settings import lending_settings
from tests.support import objects
from tests.support.lending import GIB, sized_node, usage

CASES = json.loads((Path(__file__).parents[1] / "cases/batch-allocatable.json").read_text())
NOW = 1_800_000_000


def config(document):
    return check_config({"colocation-config": json.dumps(document)}).good["colocation-config"]


def stamp(age):
    return datetime.fromtimestamp(NOW - age, UTC).isoformat()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance_case(case):
    inputs = case["input"]
    priorities = {each["metadata"]["name"]: each["value"] for each in inputs.get("priorityClasses", ())}
    for pod in inputs["pods"]:
        pod["spec"]["priority"] = priorities.get(pod["spec"].get("priorityClassName"), 0)
    status = inputs["nodeMetricStatus"] | {"updateTime": stamp(inputs["metricAgeSeconds"])}
    got = capacity_of(
        config(inputs["colocationConfig"]), inputs["node"], inputs["pods"], {"status": status}, now=NOW
    )
    assert {name: got.resources.get(name) for name in case["expected"]} == case["expected"]


def plan(colocation=None, *, pods=(), age=0, status=None, **node):
    """A node of 100 cores and 100Gi, of which 30 cores and 30Gi are in use, a third of that by the system."""
    measured = {"nodeUsage": usage(30, "30Gi"), "systemUsage": usage(10, "10Gi")}
    report = {"status": {"updateTime": stamp(age), "nodeMetric": measured} | (status or {})}
    return capacity_of(
        config({"enable": True} | (colocation or {})), sized_node("n", **node), pods, report, now=NOW
    )


def service(name, cpu, **fields):
    return objects.pod(name, resources={"requests": {"cpu": cpu}}, **fields)


def used(name, cpu, **more):
    return {"namespace": "default", "name": name, "podUsage": usage(cpu), **more}


def test_the_sum_names_each_term():
    pods = [service("web", "20"), service("new", "3"), service("job", "50", priority=5000)]
    entries = [used("web", 4), used("job", 9), used("left", 2), used("old-job", 7, priority="koord-batch")]
    taken = {
        "allocations": [
            {"priority": "koord-batch", "resources": {BATCH_CPU: "1k"}},
            {"resources": {BATCH_CPU: "9k"}},
        ]
    }
    annotations = {keys.THIRD_PARTY_ALLOCATIONS: json.dumps(taken)}
    got = plan(
        {"batchCPUThresholdPercent": 35}, pods=pods, status={"podsMetric": entries}, annotations=annotations
    )
    assert got.sums[BATCH_CPU].terms == (
        ("node capacity", 100_000),
        ("margin of cpuReclaimThresholdPercent 60", -40_000),
        ("system use", -10_000),
        ("use of services", -4000),
        ("requests of services not yet measured", -3000),
        ("use of services that have left", -2000),
        ("above batchCPUThresholdPercent 35", -6000),
        ("taken by other schedulers", -1000),
    )
    assert (got.resources[BATCH_CPU], got.origin[BATCH_CPU]) == (34_000, 35_000)


@pytest.mark.parametrize(
    ("colocation", "predicted", "expected"),
    [
        pytest.param({}, None, (0, 0), id="nothing by default"),
        pytest.param(
            {"midUnallocatedPercent": 50}, None, (35_000, 45 * GIB), id="a share of what is not requested"
        ),
        pytest.param({}, usage(5, "90Gi"), (5000, 70 * GIB), id="a prediction, as far as the node is idle"),
        pytest.param(
            {"midMemoryThresholdPercent": 10}, usage(5, "90Gi"), (5000, 10 * GIB), id="up to the cap"
        ),
        pytest.param(
            {"midReclaimMode": "static", "midStaticCPUReservedPercent": 7},
            usage(5, 1),
            (7000, 0),
            id="static",
        ),
    ],
)
def test_mid_resources(colocation, predicted, expected):
    pods = [service("web", "20"), service("mid", "9", priority=7000)]
    got = plan(colocation, pods=pods, status={"prodReclaimableMetric": {"resource": predicted}}).resources
    assert (got[MID_CPU], got[MID_MEMORY]) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"age": 900}, None, id="just fresh"),
        pytest.param({"age": 901}, "StaleMetrics", id="just stale"),
        pytest.param({"age": -60}, None, id="from a clock that is a little ahead"),
        pytest.param({"age": -61}, "StaleMetrics", id="from the future"),
        pytest.param(
            {"annotations": {offer_note.ANNOTATION: '{"version": 1, "halted": "AgentNotReady"}'}},
            "AgentNotReady",
            id="the manager has noted a halt",
        ),
        pytest.param({"status": {"nodeMetric": None}}, "NoMetrics", id="a time and no figures"),
        pytest.param(
            {"status": {"nodeMetric": {"aggregatedNodeUsages": []}}}, "NoMetrics", id="no node usage"
        ),
        pytest.param(
            {"annotations": {keys.COLOCATION_STRATEGY: '{"enable": false}'}},
            "Disabled",
            id="this node is off",
        ),
    ],
)
def test_why_nothing_is_lent(fields, expected):
    assert plan(**fields).withheld == expected


@pytest.mark.parametrize(("written_ago", "current"), [(890, True), (910, False)])
def test_a_report_that_was_dated_ahead_is_as_old_as_its_write(written_ago, current):
    writes = [
        {"time": stamp(written_ago), "fieldsV1": {"f:status": {"f:updateTime": {}}}},
        {"time": stamp(0), "fieldsV1": {"f:status": {"f:evictionAnswers": {}}}},
    ]
    status = {"updateTime": stamp(0), "nodeMetric": {"nodeUsage": usage(1, 1)}}
    given = config({"enable": True}), sized_node("n")
    report = {"metadata": {"managedFields": writes}, "status": status}
    assert is_current(*given, report, NOW) is current
    assert capacity_of(*given, (), report, now=NOW).withheld == (None if current else "StaleMetrics")


@pytest.mark.parametrize(
    "use",
    [usage(-5), {"resources": {"memory": "1"}}, None],
    ids=["negative", "of memory only", "absent"],
)
def test_a_service_whose_use_is_unknown_takes_its_request(use):
    status = {"podsMetric": [used("web", 0) | {"podUsage": use}]}
    assert plan(pods=[service("web", "20")], status=status).resources[BATCH_CPU] == 30_000


def test_a_figure_that_the_report_lacks_is_not_taken_for_zero():
    no_system = {"nodeMetric": {"nodeUsage": usage(30, "30Gi")}, "podsMetric": [used("left", 4)]}
    assert plan(status=no_system).resources[BATCH_CPU] == 30_000
    no_memory = plan(status={"nodeMetric": {"nodeUsage": {"resources": {"cpu": "10"}}}})
    assert (no_memory.resources[BATCH_CPU], no_memory.resources[BATCH_MEMORY]) == (50_000, 0)
    assert no_memory.sums[BATCH_MEMORY].terms[-1].name == "the node's use is not reported"


@pytest.mark.parametrize("part", ["nodeUsage", "systemUsage"])
def test_a_negative_use_of_the_node_spoils_the_report(part):
    with pytest.raises(ValueError, match='cpu figure "-1" is below 0'):
        plan(status={"nodeMetric": {"nodeUsage": usage(1, 1), part: usage(-1, 1)}})


def test_an_absurd_amount_lends_less():
    boundless = objects.pod("web", resources={"requests": {"memory": "20Gi"}, "limits": {"memory": "1e102"}})
    assert plan(pods=[boundless]).resources[BATCH_MEMORY] == 35 * GIB
    assert plan(pods=[service("web", "1e102")]).resources[BATCH_CPU] == 0
    node = objects.node("n", status={"capacity": {"cpu": "8", "memory": "1e102"}})
    report = {"status": {"updateTime": stamp(0), "nodeMetric": {"nodeUsage": usage(1, 1)}}}
    assert capacity_of(config({"enable": True}), node, (), report).resources[BATCH_MEMORY] == 0


def test_a_ratio_label_is_read_exactly():
    assert plan(labels={"node.koordinator.sh/cpu-reclaim-ratio": "0.29"}).resources[BATCH_CPU] == 19_000


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        (keys.NODE_RESERVATION, '{"reservedCPUs": "3-1"}', "reservedCPUs: the range 3-1 runs backwards"),
        (keys.NODE_RESERVATION, '{"resources": {"cpu": "-1"}}', 'resources.cpu: "-1" is below 0'),
        (keys.THIRD_PARTY_ALLOCATIONS, "[]", "[] has the wrong type"),
        (keys.COLOCATION_STRATEGY, '{"enable": tru', "invalid JSON"),
        (keys.COLOCATION_STRATEGY, "[" * 60_000, "nested"),
        (keys.COLOCATION_STRATEGY, '{"enable": "false"}', "has the wrong type"),
        (keys.COLOCATION_STRATEGY, '{"enabel": false}', 'did you mean "enable"?'),
        (keys.COLOCATION_STRATEGY, '{"memoryCalculatePolicy": "requests"}', "not a known value"),
        (keys.NODE_RESERVATION, '{"reservedCPU": "0-3"}', 'did you mean "reservedCPUs"?'),
    ],
    ids=range(9),
)
def test_a_bad_annotation_is_named_and_never_lends_what_it_may_claim(key, text, cause):
    [mistake] = lending_settings(config({}), node="n", labels={}, annotations={key: text}).mistakes
    assert str(mistake).startswith(f'Node n: annotation "{key}": ')
    assert cause in str(mistake)
    got = plan(annotations={key: text})
    assert (got.withheld, got.resources) == ("InvalidAnnotation", {})


@pytest.mark.parametrize(
    ("label", "colocation", "withheld"),
    [
        ("cpu-reclaim-ratio", {}, "InvalidAnnotation"),
        ("memory-reclaim-ratio", {}, "InvalidAnnotation"),
        ("mid-static-cpu-reserved-ratio", {"midReclaimMode": "static"}, "InvalidAnnotation"),
        ("mid-static-cpu-reserved-ratio", {}, None),
        ("cpu-reclaim-ratio", {"enable": False}, "Disabled"),
    ],
)
def test_a_bad_ratio_stops_lending_where_a_good_one_would_act(label, colocation, withheld):
    labels = {f"node.koordinator.sh/{label}": "o.2"}
    assert plan(colocation, labels=labels).withheld == withheld
    [mistake] = lending_settings(config(colocation), node="n", labels=labels, annotations={}).mistakes
    assert '"o.2" is not a number' in str(mistake)


def test_fields_of_a_claim_that_lending_does_not_read_are_no_mistake():
    annotations = {
        keys.NODE_RESERVATION: '{"resources": null, "reservedCPUs": "", "applyPolicy": "Default"}',
        keys.THIRD_PARTY_ALLOCATIONS: '{"allocations": [{"name": "yarn", "priority": "koord-batch"}]}',
    }
    assert plan(annotations=annotations) == plan()


@given(
    pods=st.lists(st.tuples(st.integers(0, 50), st.none() | st.integers(-5, 50)), max_size=5),
    percent=st.integers(0, 2**62),
)
def test_the_careful_policy_never_offers_more_and_every_offer_fits_a_node(pods, percent):
    services = [service(str(index), str(request)) for index, (request, _) in enumerate(pods)]
    status = {"podsMetric": [used(str(index), use) for index, (_, use) in enumerate(pods) if use is not None]}
    percents = {"cpuReclaimThresholdPercent": percent % 200, "memoryReclaimThresholdPercent": percent}
    usual, careful = (
        plan(percents | {"cpuCalculatePolicy": policy}, pods=services, status=status).resources
        for policy in ("usage", "maxUsageRequest")
    )
    assert 0 <= careful[BATCH_CPU] <= usual[BATCH_CPU] <= percent % 200 * 1000
    assert 0 <= usual[BATCH_MEMORY] < 2**63


def offering(cpu):
    return Offer({BATCH_CPU: cpu}, {BATCH_CPU: cpu}, {BATCH_CPU: cpu})


@pytest.mark.parametrize(
    ("held", "wanted", "expected"),
    [
        pytest.param(offering(100), offering(129), False, id="exactly at the threshold"),
        pytest.param(offering(100), offering(70), True, id="beyond it"),
        pytest.param(offering(0), offering(1), True, id="from zero"),
        pytest.param(NO_OFFER, offering(0), True, id="a zero appears"),
        pytest.param(offering(0), NO_OFFER, True, id="a zero goes"),
        pytest.param(offering(100)._replace(capacity={BATCH_CPU: 0}), offering(100), True, id="half wiped"),
    ],
)
def test_which_changes_are_written_at_once(held, wanted, expected):
    assert is_urgent(held, wanted, 0.29) is expected
