"""containerd 2 holds a lock while it waits for a container to stop. Nothing of ours may queue up behind it."""

import pytest

from e2e.support import release, workloads
from e2e.support.cluster import equals, kubectl, settles
from e2e.support.expected import MIB


@pytest.fixture
def stopping(node, all_is_right, start):
    """A pod that has been told to stop, and takes an hour to do so.

    It ends before the test's other pods are deleted, which it may be holding up.
    """
    main = workloads.container("main", {}, then="trap 'echo told' TERM; while :; do sleep 60 & wait; done")
    start(workloads.pod("slow", main, terminationGracePeriodSeconds=3600))
    all_is_right()
    process = node.first_process("slow/main")
    kubectl("delete", "pod", "slow", "--wait=false")
    try:
        equals(lambda: "told" in kubectl("logs", "slow"), True)
        yield
    finally:
        node.run(f"kill -9 {process}")  # Fails if the pod did not last for the whole test.
        kubectl("wait", "pod/slow", "--for=delete", "--timeout=5m")
    equals(lambda: release.agent_metric("nri_connected"), 1)


def test_an_edit_of_the_config_holds_up_no_other_pod(node, stopping, configure, start):
    configure({**release.FEATURES_ON, "lsClass": {"memoryQOS": {"enable": True, "minLimitPercent": 100}}})
    equals(lambda: node.read().values("service/main", "memory.min"), (str(64 * MIB),))
    start(workloads.service("quick"))
    assert workloads.started_with(kubectl("logs", "quick"))["memory.min"] == str(64 * MIB)
    kubectl("delete", "pod", "quick", "--timeout=2m")


@pytest.mark.varies_with("containerd 1")
def test_a_restart_of_the_agent_holds_up_no_other_pod(node, stopping, start):
    def is_back():
        assert release.pod_of("agent")["status"]["containerStatuses"][0]["restartCount"] > restarts
        assert release.agent_metric("round_seconds_count") > 5

    restarts = release.pod_of("agent")["status"]["containerStatuses"][0]["restartCount"]
    node.run(f"kill -9 {node.first_process(release.agent_container())}")
    settles(is_back)
    start(workloads.batch_pod("quick", 500, "64Mi"))
    equals(lambda: node.read().limits("quick/main"), (50_000, 64 * MIB))
    kubectl("delete", "pod", "quick", "--timeout=2m")
