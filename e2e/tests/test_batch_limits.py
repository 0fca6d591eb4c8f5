import pytest

from e2e.support import expected, release, workloads
from e2e.support.cluster import get, kubectl, settles
from e2e.support.expected import MIB

pytestmark = pytest.mark.cgroup_v1_too


@pytest.mark.parametrize(
    ("container", "limits"),
    [
        ("init", (2048, 200000, 96 * MIB)),
        ("sidecar", (512, 50000, 64 * MIB)),
        ("main", (1024, 100000, 128 * MIB)),
    ],
)
def test_limits_are_in_place_at_the_first_instruction(container, limits):
    expected.assert_limits(workloads.started_with(kubectl("logs", "job", "-c", container)), *limits)


def test_the_pod_counts_init_containers_sidecars_and_overhead(node):
    assert "node.koordinator.sh/extended-resource-spec" in get("pod", "job")["metadata"]["annotations"]
    expected.assert_job_limits(node.read(), "job")
    assert release.states("batchLimits") == ("Enforced",)


def test_a_pod_from_before_the_install_gets_its_limits_from_its_spec(node, baseline):
    assert {"max 100000", "-1"} & set(baseline.reading.values("old-job/main", "cpu.max", "cpu.cfs_quota_us"))
    settles(lambda: expected.assert_job_limits(node.read(), "old-job"))


def test_one_container_without_limits_leaves_the_pod_unlimited(node, start, baseline):
    limited = workloads.container("limited", workloads.batch_resources(500, "64Mi"))
    free = workloads.container("free", {"requests": workloads.batch_resources(500, "64Mi")["requests"]})
    start(workloads.pod("half-limited", limited, free, labels=workloads.BATCH_LABELS))

    reading = node.read()
    expected.assert_limits(reading.files["half-limited/limited"], 512, 50000, 64 * MIB)
    limits = ("cpu.max", "memory.max", "cpu.cfs_quota_us", "memory.limit_in_bytes")
    unlimited = baseline.reading.values("besteffort", *limits)
    assert reading.values("half-limited", *limits) == unlimited
    assert reading.values("half-limited/free", *limits) == unlimited
