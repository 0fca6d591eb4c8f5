"""What holds BE pods to their allowance, measured by the CPU time that the kernel gives them."""

import pytest

from e2e.support import load, release, workloads
from e2e.support.cluster import equals, kubectl, settles
from e2e.support.load import THRESHOLDS

pytestmark = [pytest.mark.needs("a kernel of its own"), pytest.mark.usefixtures("quiet_node")]
static_policy = pytest.mark.only_with("the static CPU policy")
STATIC = "the static CPU policy"


def allowance():
    return release.agent_metric("be_millicores", figure="allowance")


def guaranteed(name, cpus):
    return workloads.pod(name, workloads.container("main", {"limits": {"cpu": cpus, "memory": "32Mi"}}))


def test_the_default_policy_takes_cpus_away_under_load_and_gives_them_back(node, start):
    start(workloads.pod("web", workloads.container("main", {"requests": {"cpu": "100m"}})))
    with load.strategy(THRESHOLDS, {"enable": True, "cpuSuppressThresholdPercent": 100}):
        equals(lambda: (release.verdict("cpuSuppression") or [None])[0], "Enforced")
        equals(lambda: node.cpus("job/main"), ["0-3"])
        with load.running("web", *[load.SPIN] * 3):
            equals(lambda: node.cpus("job/main", "job/sidecar", "web/main"), ["0-1", "0-1", "0-3"])
        equals(lambda: node.cpus("job/main"), ["0-3"])


def test_a_be_pod_outside_the_tier_counts_as_load_and_is_named(start):
    main = workloads.container("main", {"requests": {"cpu": "10m"}})
    start(workloads.pod("stray", main, labels=workloads.BATCH_LABELS))
    fields = {"enable": True, "cpuSuppressPolicy": "cfsQuota", "cpuSuppressThresholdPercent": 100}
    with load.strategy(THRESHOLDS, fields):
        equals(lambda: allowance() > 3000, True)
        with load.running("stray", *[load.SPIN] * 3):
            equals(lambda: allowance() < 1200, True)
        equals(lambda: release.verdict("cpuSuppression"), ("Enforced", "BEPodsNotHeld"))
        assert "default/stray" in release.features()["cpuSuppression"]["message"]


@pytest.mark.varies_with("cgroup v1")
@pytest.mark.only_with("the systemd driver")
def test_at_the_floor_of_the_quota_pods_make_progress_and_end(node, start):
    start(workloads.batch_pod("busy", 1000, "64Mi", then=f"probe {load.SPIN} & exec probe {load.SPIN}"))
    paths = node.read().paths
    fields = {"enable": True, "cpuSuppressPolicy": "cfsQuota", "cpuSuppressThresholdPercent": 1}
    with load.strategy(THRESHOLDS, fields):
        equals(lambda: node.quota_us(paths["besteffort"]), 20_000)  # One slice of 5 ms for each CPU.
        assert 0.1 < load.cores_used(node, paths["busy"]) < 0.3
        kubectl("delete", "pod", "busy", "--timeout=1m")


@static_policy
@pytest.mark.varies_with(STATIC)
def test_idle_cpus_that_a_service_owns_are_no_room_for_be_pods(node, start):
    fields = {"enable": True, "cpuSuppressPolicy": "cfsQuota", "cpuSuppressThresholdPercent": 100}
    with load.strategy(THRESHOLDS, fields):
        equals(lambda: allowance() > 2200, True)  # One of the four CPUs is reserved.
        start(guaranteed("owner", "1"))
        assert node.cpus("owner/main") == ["1"]

        def only_the_other_two_count():
            assert allowance() <= 2000
            assert node.quota_us(node.read().paths["besteffort"]) <= 200_000

        settles(only_the_other_two_count, timeout=30)
        assert max(allowance() for _ in range(10)) <= 2000


@static_policy
@pytest.mark.varies_with(STATIC)
def test_the_floor_of_the_cpuset_avoids_the_core_of_a_service_that_owns_a_cpu(node, start):
    start(guaranteed("owner", "1"))
    equals(lambda: node.cpus("owner/main", "job/main"), ["1", "0,2-3"])
    with load.strategy(THRESHOLDS, {"enable": True, "cpuSuppressThresholdPercent": 1}):
        start(workloads.batch_pod("late", 100, "32Mi"))
        equals(lambda: node.cpus("job/main", "late/main", "service/main"), ["2-3", "2-3", "0,2-3"])
        assert release.verdict("cpuSuppression") == ("Enforced", "CpusetByContainer")
    equals(lambda: node.cpus("job/main", "late/main"), ["0,2-3", "0,2-3"])
