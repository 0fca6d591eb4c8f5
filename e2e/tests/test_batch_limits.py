import pytest

from e2e.support import expected, load, release, workloads
from e2e.support.cluster import equals, get, kubectl, run_of, settles
from e2e.support.expected import MIB
from tests.support.waiting import holds

on_every_node = pytest.mark.varies_with("cgroup v1", "crun", "containerd 1")


@on_every_node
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


@on_every_node
def test_the_pod_counts_init_containers_sidecars_and_overhead(node):
    assert "node.koordinator.sh/extended-resource-spec" in get("pod", "job")["metadata"]["annotations"]
    expected.assert_job_limits(node.read(), "job")
    assert release.states("batchLimits") == ("Enforced",)


@on_every_node
def test_a_pod_from_before_the_install_gets_its_limits_from_its_spec(node, baseline):
    assert {"max 100000", "-1"} & set(baseline.reading.values("old-job/main", "cpu.max", "cpu.cfs_quota_us"))
    settles(lambda: expected.assert_job_limits(node.read(), "old-job"))


@pytest.mark.varies_with("cgroup v1")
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


def prints(pod, text, container="main"):
    equals(lambda: text in kubectl("logs", pod, "-c", container), True)


@on_every_node
def test_a_quota_of_no_whole_millisecond_starts_however_the_runtime_rounds_it(node, start):
    start(workloads.batch_pod("eighth", 125, "32Mi"), workloads.batch_pod("binary", 4096, "32Mi"))

    def check():
        reading = node.read()
        for pod, exact, rounded in (("eighth", 12_500, 13_000), ("binary", 409_600, 410_000)):
            assert run_of(pod) == ("Running", 0)
            own, whole = (reading.limits(each)[0] for each in (f"{pod}/main", pod))
            assert {own, whole} <= {exact, rounded}
            assert reading.is_v2 or own <= whole  # Only cgroup v1 refuses the other order.

    check()
    drift = release.agent_metric("drift_total", file="cpu.max")
    holds(lambda: release.agent_metric("drift_total", file="cpu.max") == drift, seconds=4, interval=2)
    node.run("systemctl daemon-reload")
    settles(check)
    equals(lambda: release.verdict("batchLimits"), ("Enforced", "Applied"))


@pytest.mark.varies_with("cgroup v1")
def test_the_pod_has_room_for_a_sidecar_with_ordinary_limits(node, start):
    resources = {"requests": {"cpu": "20m", "memory": "32Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    proxy = workloads.container("proxy", resources, then="exec probe hold 300")
    main = workloads.container("main", workloads.batch_resources(1000, "256Mi"))
    start(workloads.pod("meshed", main, proxy, labels=workloads.BATCH_LABELS))

    reading = node.read()
    assert reading.limits("meshed") == (300_000, 1280 * MIB)
    assert reading.limits("meshed/main") == (100_000, 256 * MIB)
    assert reading.limits("meshed/proxy") == (200_000, 1024 * MIB)
    prints("meshed", "holding", "proxy")
    assert run_of("meshed") == ("Running", 0)


def test_a_small_init_container_does_not_cap_a_main_container_that_has_no_limit(node, start):
    init = workloads.container("init", {"limits": {"cpu": "50m", "memory": "32Mi"}}, then="")
    main = workloads.container("main", {}, then="exec probe hold 64")
    with load.profile("batch") as labels:
        start(workloads.pod("unlimited", main, labels=labels, initContainers=[init]))

    assert "5000" in kubectl("logs", "unlimited", "-c", "init")
    assert node.read().limits("unlimited") == (None, None)
    prints("unlimited", "holding")
    assert run_of("unlimited") == ("Running", 0)


def test_the_limits_of_a_mid_pod_are_enforced(node, start):
    resources = {"requests": {"cpu": "500m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    with load.lending(midUnallocatedPercent=100), load.profile("mid") as labels:
        start(workloads.pod("mid", workloads.container("main", resources), labels=labels))
        assert "cpu" not in get("pod", "mid")["spec"]["containers"][0]["resources"]["limits"]
        expected.assert_limits(workloads.started_with(kubectl("logs", "mid")), 512, 200_000, 1024 * MIB)
        assert node.read().limits("mid") == (200_000, 1024 * MIB)
