"""Restarts, outdated CRDs, lost watches and lost Leases."""

import json
import signal
from datetime import datetime

import pytest

from cotenant.api import keys
from tests.support import objects
from tests.support.nodeslos import dig, event_messages, set_config, wait_for_spec, writes_seen
from tests.support.proxy import Proxy
from tests.support.waiting import eventually, holds

CRD = "nodeslos.slo.koordinator.sh"
THRESHOLD = "resourceUsedThresholdWithBE.cpuSuppressThresholdPercent"
BURST = "cpuBurstStrategy.cpuBurstPercent"
SCHEMA = "/spec/versions/0/schema/openAPIV3Schema/properties"


def threshold(value, **more):
    return {"resource-threshold-config": {"clusterStrategy": {"cpuSuppressThresholdPercent": value, **more}}}


def burst(value):
    return {"cpu-burst-config": {"clusterStrategy": {"cpuBurstPercent": value}}}


def change_crd(hub, operation, probe):
    """Change the schema, and wait until the API server refuses `probe`, a NodeSLO's spec."""
    hub.patch("CustomResourceDefinition", CRD, operation, type="json")
    body = {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeSLO",
        "metadata": {"name": "probe"},
        "spec": probe,
    }
    eventually(
        lambda: hub.kubectl("create", "--dry-run=server", "-f", "-", stdin=body, check=False).returncode
    )


@pytest.fixture
def node(hub):
    hub.create(objects.node("n1"))
    return "n1"


def test_the_last_good_value_outlives_a_restart_and_reaches_new_nodes(hub, processes, node):
    set_config(hub, threshold(30) | burst(300))
    manager = processes.start("manager")
    wait_for_spec(hub, node, {THRESHOLD: 30})
    assert manager.stop() == 0
    assert manager.complaints() == []

    set_config(hub, {"resource-threshold-config": '{"clusterStrategy": ', **burst(400)})
    hub.create(objects.node("new"))
    manager.restart()
    for name in (node, "new"):
        nodeslo = wait_for_spec(hub, name, {THRESHOLD: 30, BURST: 400})
    assert nodeslo["metadata"]["generation"] == 1  # It never held anything else.
    assert "invalid JSON at line 1" in eventually(lambda: event_messages(hub, "SLOCfgUnmarshalFailed"))[0]

    # Even with the stored copy gone, a node keeps what it has.
    manager.stop()
    hub.delete("ConfigMap", keys.LAST_GOOD_CONFIG_MAP, namespace=hub.namespace)
    set_config(hub, threshold(140) | burst(500))
    manager.restart()
    wait_for_spec(hub, node, {THRESHOLD: 30, BURST: 500})
    assert all(isinstance(json.loads(line), dict) for line in manager.log().splitlines())


def test_a_nodeslo_whose_node_went_while_the_manager_was_down_is_deleted(hub, processes, node):
    hub.create({"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeSLO", "metadata": {"name": "gone"}})
    processes.start("manager")
    eventually(lambda: [each["metadata"]["name"] for each in hub.list("NodeSLO")] == [node])


def test_fields_that_an_outdated_crd_lacks_or_refuses_are_named_and_hold_nothing_back(hub, processes, node):
    fields = f"{SCHEMA}/spec/properties/resourceUsedThresholdWithBE/properties"
    original = hub.get("CustomResourceDefinition", CRD)["spec"]
    outdated = [
        {"op": "remove", "path": f"{fields}/cpuSuppressMinPercent"},
        {"op": "replace", "path": f"{fields}/cpuSuppressThresholdPercent/maximum", "value": 80},
    ]
    change_crd(hub, outdated, {"resourceUsedThresholdWithBE": {"cpuSuppressThresholdPercent": 90}})
    processes.start("manager")
    wait_for_spec(hub, node, {THRESHOLD: 65})

    set_config(hub, threshold(90, cpuSuppressMinPercent=5, enable=True) | burst(300))
    wait_for_spec(hub, node, {THRESHOLD: 65, "resourceUsedThresholdWithBE.enable": True, BURST: 300})
    [condition] = eventually(lambda: hub.get("NodeSLO", node)["status"]["conditions"])
    assert (condition["type"], condition["reason"]) == ("SpecRefused", "FieldRefused")
    assert (
        "spec.resourceUsedThresholdWithBE.cpuSuppressMinPercent (field not declared" in condition["message"]
    )
    assert f"spec.{THRESHOLD} (Invalid value: 90" in condition["message"]
    assert eventually(lambda: event_messages(hub, "FieldRefused", node)) == [condition["message"]]

    hub.patch("CustomResourceDefinition", CRD, {"spec": original})
    wait_for_spec(hub, node, {THRESHOLD: 90, "resourceUsedThresholdWithBE.cpuSuppressMinPercent": 5})
    eventually(lambda: not hub.get("NodeSLO", node).get("status"))


def test_a_crd_with_no_status_fields_still_gets_specs_and_keeps_overrides(hub, processes, node):
    outdated = [
        {"op": "replace", "path": f"{SCHEMA}/status", "value": {"type": "object"}},
        {"op": "remove", "path": f"{SCHEMA}/spec/properties/extensions"},
    ]
    change_crd(hub, outdated, {"extensions": {"a": 1}})
    processes.start("manager")
    wait_for_spec(hub, node, {THRESHOLD: 65})
    hub.patch(
        "NodeSLO", node, {"spec": {"cpuBurstStrategy": {"cpuBurstPercent": 7}}}, fieldManager="kubectl-edit"
    )
    assert "status.overrides" in eventually(lambda: event_messages(hub, "FieldRefused", node))[0]
    set_config(hub, threshold(30))
    wait_for_spec(hub, node, {THRESHOLD: 30, BURST: 7})


def test_a_change_lands_although_the_watches_have_gone_silent(hub, processes, node):
    with Proxy(hub.url) as proxy:
        manager = processes.start("manager", server=proxy.url)
        wait_for_spec(hub, node, {THRESHOLD: 65})
        set_config(hub, threshold(31))
        wait_for_spec(hub, node, {THRESHOLD: 31})
        proxy.stall(new_connections=False)
        set_config(hub, threshold(32))
        hub.create(objects.node("late"))
        eventually(
            lambda: [dig(each["spec"], THRESHOLD) for each in hub.list("NodeSLO")] == [32, 32], timeout=150
        )
        # Only kopf's own watch can tell this one.
        hub.delete("NodeSLO", node)
        wait_for_spec(hub, node, {THRESHOLD: 32})
        assert manager.stop() == 0


def test_a_nodeslo_too_deep_for_kopf_stops_no_rollout(hub, processes, node):
    hub.create(objects.node("deep"))
    processes.start("manager")
    wait_for_spec(hub, "deep", {THRESHOLD: 65})
    extensions = '{"a":[' * 1000 + "1" + "]}" * 1000
    hub.kubectl("patch", "nodeslo", "deep", "--type=merge", "-p", f'{{"spec":{{"extensions":{extensions}}}}}')
    try:
        set_config(hub, threshold(30))
        thresholds = ("get", "nodeslos", f"--output=jsonpath={{.items[*].spec.{THRESHOLD}}}")
        eventually(lambda: hub.kubectl(*thresholds).stdout == "30 30", timeout=120, interval=1)
        assert extensions in hub.kubectl("get", "--raw", hub.path("NodeSLO", "deep")).stdout
    finally:  # The tests' own client cannot read it either.
        hub.kubectl("patch", "nodeslo", "deep", "--type=merge", "-p", '{"spec":{"extensions":null}}')


def test_observing_writes_no_nodeslo_and_reports_the_difference(hub, processes, node):
    manager = processes.start("manager")
    wait_for_spec(hub, node, {THRESHOLD: 65})
    manager.stop()
    before = writes_seen(hub, "nodeslos")
    set_config(hub, threshold(30))
    hub.create(objects.node("bare"))
    observer = processes.start("manager", values={"observeOnly": True})
    [message] = eventually(lambda: event_messages(hub, "WouldChange", node))
    assert message.endswith(f"would change {THRESHOLD} from 65 to 30")
    eventually(lambda: event_messages(hub, "WouldCreate", "bare"))
    assert observer.metric("cotenant_nodeslo_differences") == 2
    assert writes_seen(hub, "nodeslos") == before


def test_the_other_replica_takes_over_from_a_paused_and_from_a_killed_leader(hub, processes, node):
    def lease():
        return hub.get("Lease", keys.MANAGER_LEASE, namespace=hub.namespace)["spec"]

    first = processes.start("manager")
    wait_for_spec(hub, node, {THRESHOLD: 65})
    second = processes.start("manager")
    set_config(hub, threshold(30))
    wait_for_spec(hub, node, {THRESHOLD: 30})
    assert [each.metric("cotenant_leader") for each in (first, second)] == [1, 0]
    assert second.metric("cotenant_nodeslo_writes_total") == 0

    # The paused leader wakes with events waiting that call for writes, in a cluster that another now leads.
    first.send_signal(signal.SIGSTOP)
    set_config(hub, threshold(31))
    hub.create(objects.node("n2"))
    for name in (node, "n2"):
        wait_for_spec(hub, name, {THRESHOLD: 31})
    eventually(lambda: second.metric("cotenant_queue_depth") == 0)
    before = writes_seen(hub, "nodeslos", "configmaps", "events", "secrets")
    first.send_signal(signal.SIGCONT)
    eventually(lambda: "no longer leading" in first.log())
    holds(
        lambda: writes_seen(hub, "nodeslos", "configmaps", "events", "secrets") == before,
        seconds=2,
        interval=1,
    )

    second.kill()
    last = lease()
    set_config(hub, threshold(32))
    wait_for_spec(hub, node, {THRESHOLD: 32})
    seconds = datetime.fromisoformat(lease()["acquireTime"]) - datetime.fromisoformat(last["renewTime"])
    assert 15 <= seconds.total_seconds() <= 30
