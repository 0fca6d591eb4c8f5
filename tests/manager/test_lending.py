"""Batch and mid resources, from a real manager on a real API server."""

import json
from pathlib import Path

import pytest

from cotenant.api import keys
from cotenant.api.keys import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY
from tests.support import objects
from tests.support.inspecting import read_text
from tests.support.lending import GIB, offer, report, sized_node, stamp, wait_for_offer, write_status
from tests.support.nodeslos import event_messages, set_config, writes_seen
from tests.support.waiting import eventually, holds

CASES = json.loads((Path(__file__).parents[1] / "cases/batch-allocatable.json").read_text())
NOTHING = dict.fromkeys(keys.LENT_RESOURCES)
IDLE = {BATCH_CPU: 50_000, BATCH_MEMORY: 60 * GIB, MID_CPU: 0, MID_MEMORY: 0}


@pytest.fixture(scope="module")
def manager(module_hub, module_processes):
    module_hub.create(objects.namespace("test"))
    module_hub.create(sized_node("witness"))
    return module_processes.start("manager")


@pytest.fixture
def cluster(module_hub, manager):
    yield module_hub
    for pod in module_hub.list("Pod"):
        module_hub.delete("Pod", pod["metadata"]["name"], namespace=pod["metadata"]["namespace"])
    for name in {node["metadata"]["name"] for node in module_hub.list("Node")} - {"witness"}:
        module_hub.delete("Node", name)
        eventually(lambda name=name: module_hub.find("NodeMetric", name) is None)
    assert "Traceback" not in manager.log()


def configure(cluster, **colocation):
    """Return once the manager has read it, which a new value in another key shows."""
    version = int(
        cluster.get("ConfigMap", keys.CONFIG_MAP, namespace=cluster.namespace)["metadata"]["resourceVersion"]
    )
    mark = {"clusterStrategy": {"minFreeKbytesFactor": version}}
    set_config(cluster, {"colocation-config": colocation, "system-config": mark})
    eventually(
        lambda: cluster.get("NodeSLO", "witness")["spec"]["systemStrategy"]["minFreeKbytesFactor"] == version
    )


def lending_node(cluster, name, **colocation):
    configure(cluster, enable=True, **colocation)
    cluster.create(sized_node(name))
    report(cluster, name)
    wait_for_offer(cluster, name, IDLE)
    return name


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(cluster, case):
    given, name = case["input"], case["input"]["node"]["metadata"]["name"]
    configure(cluster, **given["colocationConfig"])
    for priority_class in given.get("priorityClasses", ()):
        cluster.apply(priority_class)
    cluster.create(given["node"])
    for pod in given["pods"]:
        eventually(lambda pod=pod: cluster.create(pod))
        status = {"status": pod["status"]}
        cluster.patch("Pod", pod["metadata"]["name"], status, namespace="test", subresource="status")
    write_status(cluster, name, given["nodeMetricStatus"] | {"updateTime": stamp(given["metricAgeSeconds"])})
    if None in case["expected"].values():  # So that their absence is the manager's doing.
        planted = {BATCH_CPU: "1", BATCH_MEMORY: "1"}
        cluster.patch(
            "Node", name, {"status": {"capacity": planted, "allocatable": planted}}, subresource="status"
        )
    wait_for_offer(cluster, name, case["expected"])


def test_each_node_has_a_nodemetric_whose_spec_follows_the_config_and_the_node(cluster):
    def policy():
        return cluster.get("NodeMetric", "n1")["spec"]["metricCollectPolicy"]

    fields = {"metricReportIntervalSeconds": 30, "metricAggregatePolicy": {"durations": ["90m"]}}
    configure(cluster, **fields)
    uid = cluster.create(sized_node("n1"))["metadata"]["uid"]
    assert eventually(policy) == {
        "aggregateDurationSeconds": 300,
        "reportIntervalSeconds": 60,
        "nodeAggregatePolicy": {"durations": ["5m0s", "10m0s", "30m0s"]},
        "nodeMemoryCollectPolicy": "usageWithoutPageCache",
    }
    assert cluster.get("NodeMetric", "n1")["metadata"]["ownerReferences"][0]["uid"] == uid
    configure(cluster, enable=True, **fields)
    eventually(lambda: policy()["nodeAggregatePolicy"] == {"durations": ["1h30m0s"]})
    annotations = {keys.COLOCATION_STRATEGY: '{"metricReportIntervalSeconds": 45}'}
    cluster.patch("Node", "n1", {"metadata": {"annotations": annotations}})
    eventually(lambda: policy()["reportIntervalSeconds"] == 45)
    cluster.patch("NodeMetric", "n1", {"spec": {"metricCollectPolicy": {"reportIntervalSeconds": 1}}})
    eventually(lambda: policy()["reportIntervalSeconds"] == 45)
    cluster.delete("NodeMetric", "n1")
    eventually(lambda: policy()["reportIntervalSeconds"] == 45)


def test_resources_go_on_a_timer_when_reports_stop_and_return_with_them(cluster, manager):
    node = lending_node(cluster, "falls-silent", degradeTimeMinutes=1)
    origin = json.loads(cluster.get("Node", node)["metadata"]["annotations"][keys.ORIGIN_ALLOCATABLE])
    assert origin == {"resources": {BATCH_CPU: "50k", BATCH_MEMORY: "60Gi"}}
    report(cluster, node, age=58)
    wait_for_offer(cluster, node, NOTHING)
    assert keys.ORIGIN_ALLOCATABLE not in cluster.get("Node", node)["metadata"].get("annotations", {})
    assert "degradeTimeMinutes" in eventually(lambda: event_messages(cluster, "LendingStopped", node))[0]
    assert manager.metric("cotenant_lending_nodes", state="StaleMetrics") == 1
    report(cluster, node)
    wait_for_offer(cluster, node, IDLE)
    eventually(lambda: manager.metric("cotenant_lending_allocatable", resource=BATCH_CPU) == 50_000)


@pytest.mark.parametrize("wiped", ["0", None], ids=["zeroed", "removed"])
def test_resources_that_another_writer_wipes_are_put_back(cluster, wiped):
    node = lending_node(cluster, "wiped")
    amounts = dict.fromkeys(keys.LENT_RESOURCES, wiped)
    status = {"status": {"capacity": amounts, "allocatable": amounts}}
    cluster.patch("Node", node, status, subresource="status", fieldManager="kubelet")
    wait_for_offer(cluster, node, IDLE)


def test_a_new_service_takes_its_request_out_of_the_offer_before_it_is_measured(cluster):
    node = lending_node(cluster, "busy")
    sidecar = {
        "name": "proxy",
        "image": "busybox",
        "restartPolicy": "Always",
        "resources": {"requests": {"cpu": "5"}},
    }
    cluster.create(
        objects.pod("web", resources={"requests": {"cpu": "15"}}, initContainers=[sidecar], nodeName=node)
    )
    wait_for_offer(cluster, node, {BATCH_CPU: 30_000})
    cluster.patch("Pod", "web", {"status": {"phase": "Failed"}}, subresource="status")
    wait_for_offer(cluster, node, IDLE)


def test_a_small_change_waits_for_its_time_and_a_restart_or_an_equal_report_writes_nothing(cluster, manager):
    node = lending_node(cluster, "quiet")
    report(cluster, node, system_cores=12)
    writes = writes_seen(cluster, "nodes", "nodemetrics")
    manager.restart()
    eventually(lambda: manager.metric("cotenant_lending_nodes", state="Lending") == 1)
    holds(lambda: offer(cluster, node) == IDLE, seconds=1.5)
    assert writes_seen(cluster, "nodes", "nodemetrics") == writes

    configure(cluster, enable=True, updateTimeThresholdSeconds=1)
    wait_for_offer(cluster, node, {BATCH_CPU: 48_000})
    report(cluster, node, system_cores=13)  # Within that second, so only a timer can publish it.
    wait_for_offer(cluster, node, {BATCH_CPU: 47_000})
    report(cluster, node, system_cores=13)
    holds(lambda: manager.metric("cotenant_lending_writes_total") == 2, seconds=1.5)


def test_switching_off_withdraws_and_a_bad_key_does_not(cluster):
    node = lending_node(cluster, "switched")
    set_config(cluster, {"colocation-config": '{"enable": fals'})
    eventually(lambda: event_messages(cluster, "ColocationCfgUnmarshalFailed"))
    report(cluster, node, system_cores=30)
    wait_for_offer(cluster, node, {BATCH_CPU: 30_000})
    configure(cluster)
    wait_for_offer(cluster, node, NOTHING)


def test_a_bad_key_with_no_last_good_value_keeps_an_offer_while_its_node_reports(cluster, manager):
    node = lending_node(cluster, "taken-over")
    manager.stop()
    cluster.delete("ConfigMap", keys.LAST_GOOD_CONFIG_MAP, namespace=cluster.namespace)
    set_config(cluster, {"colocation-config": "{"})
    report(cluster, node, system_cores=30)
    manager.restart()
    eventually(lambda: manager.metric("cotenant_lending_nodes", state="Lending") == 1)
    assert offer(cluster, node) == IDLE
    report(cluster, node, age=901)
    wait_for_offer(cluster, node, NOTHING)


def test_a_mistake_on_a_node_is_named_and_stops_lending(cluster):
    node = lending_node(cluster, "mistaken")
    annotations = {keys.COLOCATION_STRATEGY: '{"cpuReclaimThresholdPercent": -5}'}
    cluster.patch("Node", node, {"metadata": {"annotations": annotations}})
    [message] = eventually(lambda: event_messages(cluster, "InvalidField", node))
    assert "cpuReclaimThresholdPercent: -5 is below 0, so the annotation is ignored" in message
    wait_for_offer(cluster, node, NOTHING)
    cluster.patch("Node", node, {"metadata": {"annotations": {keys.COLOCATION_STRATEGY: None}}})
    wait_for_offer(cluster, node, IDLE)


def test_a_reservation_that_cannot_be_read_withdraws_the_offer_until_it_is_mended(cluster):
    node = lending_node(cluster, "misreserved")
    cluster.patch("Node", node, {"metadata": {"annotations": {keys.NODE_RESERVATION: "{"}}})
    wait_for_offer(cluster, node, NOTHING)
    assert "has a mistake" in eventually(lambda: event_messages(cluster, "LendingStopped", node))[0]
    assert "a mistaken annotation or label on" in read_text(cluster, "status")
    assert "ratio label has a mistake" in read_text(cluster, "doctor")
    cluster.patch("Node", node, {"metadata": {"annotations": {keys.NODE_RESERVATION: None}}})
    wait_for_offer(cluster, node, IDLE)


def test_a_report_that_cannot_be_read_withdraws_the_offer(cluster):
    node = lending_node(cluster, "garbled")
    report(cluster, node, system_cores="1e999")
    wait_for_offer(cluster, node, NOTHING)
    assert '"1e999" has an exponent' in eventually(lambda: event_messages(cluster, "LendingStopped", node))[0]


def test_only_observing_changes_and_evicts_nothing(cluster, manager, module_processes):
    node = lending_node(cluster, "observed")
    set_config(
        cluster,
        {
            "colocation-config": {"enable": True},
            "resource-threshold-config": {"clusterStrategy": {"enable": True}},
        },
    )
    eventually(lambda: cluster.get("NodeSLO", node)["spec"]["resourceUsedThresholdWithBE"]["enable"])
    manager.stop()
    cluster.create(sized_node("new"))
    pod = cluster.create(objects.pod("job", labels={keys.QOS_CLASS: "BE"}, nodeName=node))["metadata"]
    observer = module_processes.start("manager", "--observe-only")
    try:
        eventually(lambda: observer.metric("cotenant_lending_nodes", state="Lending") == 1)
        candidate = {"namespace": "default", "name": "job", "uid": pod["uid"], "frees": 1}
        asked = {
            "kind": "BEMemoryEvict",
            "id": "1",
            "time": stamp(),
            "amount": 1,
            "message": "",
            "candidates": [candidate],
        }
        writes = writes_seen(cluster, "nodes", "nodemetrics", "pods")
        report(cluster, node, system_cores=40, evictionRequests=[asked])
        assert (
            "batch-cpu from 50k to 20k" in eventually(lambda: event_messages(cluster, "WouldChange", node))[0]
        )
        assert (
            "would evict: default/job"
            in eventually(lambda: event_messages(cluster, "EvictionNotAllowed", node))[0]
        )
        eventually(
            lambda: any("NodeMetric" in each for each in event_messages(cluster, "WouldCreate", "new"))
        )
        assert observer.metric("cotenant_lending_differences") == 1
        assert writes_seen(cluster, "nodes", "nodemetrics", "pods") == writes + 1
    finally:
        observer.stop()
        manager.restart()
