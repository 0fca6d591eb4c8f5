"""A node that stops lending keeps the Batch pods that it has, and takes no more."""

import pytest

from e2e.support import load, release, workloads
from e2e.support.cluster import (
    NAMESPACE,
    apply,
    delete_pods,
    equals,
    is_unschedulable,
    kubectl,
    run_of,
    the_node,
    wait_ready,
)
from e2e.support.expected import JOBS
from tests.support.waiting import holds


def batch_cpu():
    return int(the_node()["status"]["allocatable"].get("kubernetes.io/batch-cpu", "0").replace("k", "000"))


@pytest.fixture
def queue():
    yield lambda: apply(workloads.batch_pod("queued", 100, "16Mi"))
    delete_pods("queued")


@pytest.mark.parametrize(
    "change", [{"cpuReclaimThresholdPercent": 1}, {"enable": False}], ids=["less", "off"]
)
def test_running_pods_outlive_a_restart_of_the_kubelet_and_none_takes_their_place(node, start, queue, change):
    start(workloads.batch_pod("leaver", 1000, "32Mi"))
    before = {pod: run_of(pod) for pod in (*JOBS, "leaver")}
    with load.lending(**change):
        equals(lambda: batch_cpu() <= 5000, True)  # What the three request.
        node.restart_kubelet()
        assert {pod: run_of(pod) for pod in before} == before

        queue()
        equals(lambda: is_unschedulable("queued"), True)
        delete_pods("leaver")
        holds(lambda: is_unschedulable("queued"), seconds=12, interval=2)
    wait_ready("queued")


def test_a_node_whose_agent_is_not_ready_takes_no_batch_pod(queue, all_is_right):
    def give_agent(image):
        kubectl("-n", NAMESPACE, "set", "image", f"pod/{agent['metadata']['name']}", f"agent={image}")

    agent = release.pod_of("agent")
    equals(lambda: batch_cpu() > 8000, True)
    give_agent("cotenant:missing")
    try:
        # Far sooner than the 15 minutes after which its last report is stale.
        equals(lambda: batch_cpu() <= 4000, True, timeout=180)
        queue()
        equals(lambda: is_unschedulable("queued"), True)
    finally:
        give_agent(agent["spec"]["containers"][0]["image"])
    wait_ready("queued")
    all_is_right()
