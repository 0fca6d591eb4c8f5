"""What a Node holds while its pods request more than it offers, and when lending halts, from a real manager."""

import json
import uuid

import pytest

from cotenant.api import keys, offer_note
from cotenant.api.keys import BATCH_CPU, BATCH_MEMORY, MID_MEMORY
from tests.manager.test_lending import IDLE, NOTHING
from tests.support import objects
from tests.support.inspecting import ask, read_text
from tests.support.lending import GIB, offer, report, sized_node, stamp, usage, wait_for_offer, write_status
from tests.support.nodeslos import event_messages, set_config, wait_for_spec, writes_seen
from tests.support.waiting import eventually, holds

COLOCATION = {"enable": True}
AGENT = {"app.kubernetes.io/name": "cotenant", "app.kubernetes.io/component": "agent"}


def configure(cluster, colocation):
    threshold = {"clusterStrategy": {"enable": True}}
    set_config(cluster, {"colocation-config": colocation, "resource-threshold-config": threshold})


@pytest.fixture(scope="module")
def manager(module_hub, module_processes):
    configure(module_hub, COLOCATION)
    return module_processes.start("manager")


@pytest.fixture
def cluster(module_hub, manager):
    yield module_hub
    assert "Traceback" not in manager.log()


@pytest.fixture
def node(cluster):
    name = f"n-{uuid.uuid4().hex[:8]}"
    cluster.create(sized_node(name, labels={"name": name}))
    report(cluster, name)
    wait_for_offer(cluster, name, IDLE)
    wait_for_spec(cluster, name, {"resourceUsedThresholdWithBE.enable": True})
    yield name
    cluster.delete("Node", name)


def job(cluster, cores, **spec):
    resources = {"requests": {BATCH_CPU: str(cores * 1000), BATCH_MEMORY: "1Gi"}}
    labels = {keys.QOS_CLASS: "BE"}
    pod = objects.pod(f"p-{uuid.uuid4().hex[:8]}", labels=labels, resources=resources, **spec)
    return cluster.create(pod)["metadata"]["name"]


def set_status(cluster, pod, namespace="default", **status):
    cluster.patch("Pod", pod, {"status": status}, namespace=namespace, subresource="status")


def running(cluster, node, cores, **spec):
    name = job(cluster, cores, nodeName=node, **spec)
    set_status(cluster, name, phase="Running")
    return name


def note(cluster, node):
    return json.loads(
        cluster.get("Node", node)["metadata"].get("annotations", {}).get(offer_note.ANNOTATION, "{}")
    )


def floored(cluster, node):
    """Return two pods of 15 cores, on a node that offers 10."""
    pods = [running(cluster, node, 15) for _ in range(2)]
    report(cluster, node, system_cores=50)
    eventually(lambda: note(cluster, node)["floor"] == {BATCH_CPU: "30k"})
    return pods


def test_a_shrunken_offer_is_floored_at_the_requests_and_the_floor_falls_with_each_pod(
    cluster, manager, node
):
    job(cluster, 5, nodeName=node)  # No kubelet has admitted it.
    first, second = floored(cluster, node)
    assert offer(cluster, node) == IDLE | {BATCH_CPU: 30_000}
    assert note(cluster, node) == {"version": 1, "floor": {BATCH_CPU: "30k"}, "offer": {BATCH_CPU: "10k"}}
    eventually(lambda: manager.metric("cotenant_lending_allocatable", resource=BATCH_CPU) == 10_000)
    assert manager.metric("cotenant_lending_floors", state="Held") == 1
    assert ask(cluster, "status")["capacity"]["resources"][BATCH_CPU]["lent"] == 10_000
    set_status(cluster, first, phase="Succeeded")
    wait_for_offer(cluster, node, {BATCH_CPU: 15_000})
    set_status(cluster, second, phase="Failed")
    wait_for_offer(cluster, node, {BATCH_CPU: 10_000})
    assert note(cluster, node) == {}


def test_a_withdrawn_offer_keeps_a_floor_also_under_a_new_leader_with_lending_off(cluster, manager, node):
    pod = running(cluster, node, 15)
    floor = NOTHING | {BATCH_CPU: 15_000, BATCH_MEMORY: GIB}
    configure(cluster, {"enable": False})
    try:
        wait_for_offer(cluster, node, floor)
        assert offer_note.offered(cluster.get("Node", node)) == {}
        writes = writes_seen(cluster, "nodes")
        manager.restart()
        eventually(lambda: manager.metric("cotenant_lending_floors", state="Held") == 1)
        assert writes_seen(cluster, "nodes") == writes
        cluster.delete("Pod", pod)
        wait_for_offer(cluster, node, NOTHING)
        assert note(cluster, node) == {}
    finally:
        configure(cluster, COLOCATION)


def test_the_floor_yields_only_to_a_waiting_pod_that_could_take_a_freed_place(cluster, manager, node):
    floored(cluster, node)
    here, refused = {"name": node}, [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    job(cluster, 15, nodeSelector=here, schedulingGates=[{"name": "queue"}])
    for pod in (job(cluster, 31, nodeSelector=here), job(cluster, 15, nodeSelector={"name": "other"})):
        set_status(cluster, pod, conditions=refused)
    holds(lambda: offer(cluster, node)[BATCH_CPU] == 30_000, seconds=1)
    waiting = job(cluster, 15, nodeSelector=here)
    set_status(cluster, waiting, conditions=refused)
    wait_for_offer(cluster, node, {BATCH_CPU: 10_000})
    assert manager.metric("cotenant_lending_floors", state="Yielded") == 1
    cluster.delete("Pod", waiting)
    holds(lambda: offer(cluster, node)[BATCH_CPU] == 10_000, seconds=1)


def test_the_node_has_no_room_for_a_successor_before_its_pod_is_evicted(cluster, node):
    victim, _ = (running(cluster, node, 5, terminationGracePeriodSeconds=3600) for _ in range(2))
    uid = cluster.get("Pod", victim)["metadata"]["uid"]
    candidates = [{"namespace": "default", "name": victim, "uid": uid, "frees": 1}]
    asked = {"kind": "BEMemoryEvict", "id": "1", "time": stamp(), "amount": 1, "message": ""}
    write_status(cluster, node, {"evictionRequests": [asked | {"candidates": candidates}]})
    eventually(lambda: cluster.get("Pod", victim)["metadata"]["deletionTimestamp"])
    wait_for_offer(cluster, node, NOTHING | {BATCH_CPU: 5000, BATCH_MEMORY: GIB})
    assert note(cluster, node)["halted"] == "Evicting"
    # One etcd numbers all writes.
    closed, evicted = (cluster.get(*each)["metadata"] for each in (("Node", node), ("Pod", victim)))
    assert int(closed["resourceVersion"]) < int(evicted["resourceVersion"])


def test_no_memory_is_offered_while_its_use_is_at_the_eviction_threshold(cluster, node):
    static = {"midReclaimMode": "static", "midStaticMemoryReservedPercent": 20}
    cluster.patch("Node", node, {"metadata": {"annotations": {keys.COLOCATION_STRATEGY: json.dumps(static)}}})
    wait_for_offer(cluster, node, {MID_MEMORY: 20 * GIB})
    write_status(cluster, node, {"nodeMetric": {"nodeUsage": usage(10, "70Gi")}})
    wait_for_offer(cluster, node, {BATCH_CPU: 50_000, BATCH_MEMORY: 0, MID_MEMORY: 0})


def test_a_node_whose_agent_has_not_been_ready_for_a_minute_offers_nothing(cluster, manager, node):
    def set_ready(status, *, age, namespace=cluster.namespace):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": stamp(age)}
        set_status(cluster, node, namespace, phase="Running", conditions=[ready])

    for namespace in ("default", cluster.namespace):
        cluster.create(objects.pod(node, namespace=namespace, labels=AGENT, nodeName=node))
    set_ready("False", age=600, namespace="default")
    set_ready("False", age=0)
    holds(lambda: offer(cluster, node) == IDLE, seconds=1)
    set_ready("False", age=59)
    wait_for_offer(cluster, node, NOTHING)
    assert note(cluster, node) == {"version": 1, "halted": "AgentNotReady"}
    assert "not been Ready" in eventually(lambda: event_messages(cluster, "LendingStopped", node))[0]
    assert manager.metric("cotenant_lending_nodes", state="AgentNotReady") == 1
    assert ask(cluster, "status")["capacity"]["withheld"] == {"AgentNotReady": [node]}
    assert "has not been Ready for a minute" in read_text(cluster, "doctor")

    cluster.delete("Pod", node, namespace=cluster.namespace)
    cluster.create(objects.pod(node, namespace=cluster.namespace, labels=AGENT, nodeName=node))
    holds(lambda: offer(cluster, node) == {}, seconds=1)
    set_ready("True", age=0)
    wait_for_offer(cluster, node, IDLE)
    assert note(cluster, node) == {}


def test_a_service_with_an_absurd_limit_still_counts(cluster, node):
    resources = {"requests": {"memory": "20Gi"}, "limits": {"memory": "1e102"}}
    cluster.create(objects.pod("boundless", resources=resources, nodeName=node))
    wait_for_offer(cluster, node, {BATCH_MEMORY: 40 * GIB})


def test_a_report_from_the_future_withdraws_the_offer(cluster, node):
    report(cluster, node, age=-600)
    wait_for_offer(cluster, node, NOTHING)
    assert "ahead" in eventually(lambda: event_messages(cluster, "LendingStopped", node))[0]
