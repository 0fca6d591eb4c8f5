import json
import re

import pytest

from e2e.support import expected, release, workloads
from e2e.support.cluster import annotate, event_messages, execute, kubectl, settles, the_node
from e2e.support.expected import MIB, PROTECTION
from tests.support.waiting import holds

ANNOTATION = "koordinator.sh/memoryQOS"


def becomes(node, cgroup, *values):
    def check():
        assert node.read().values(cgroup, *PROTECTION) == values

    settles(check)


@pytest.fixture
def override(all_is_right):
    yield lambda settings: annotate("service", ANNOTATION, settings)
    annotate("service", ANNOTATION, None)
    all_is_right()


@pytest.fixture
def page_cache(node):
    """Fill a pod's page cache, and return a function that measures it in MiB."""
    filled = []

    def fill(pod, path, mebibytes):
        filled.append((pod, path))
        execute(pod, f"dd if=/dev/zero of={path} bs=1M count={mebibytes} conv=fsync 2>/dev/null")
        folder = node.read().paths[pod]
        return lambda: int(node.run(f"grep '^file ' {folder}/memory.stat").split()[1]) / MIB

    yield fill
    for pod, path in filled:
        execute(pod, f"rm {path}")


def test_containers_pods_and_tiers_are_protected(all_is_right):
    all_is_right()
    assert release.states("memoryProtection", "memoryThrottling") == ("Enforced", "Enforced")


@pytest.mark.varies_with("crun", "containerd 1")
def test_a_container_is_protected_from_its_first_instruction():
    assert workloads.started_with(kubectl("logs", "service"))["memory.min"] == str(32 * MIB)


@pytest.mark.varies_with("crun", "containerd 1")
def test_the_annotation_overrides_the_class(node, override):
    override({"minLimitPercent": 100, "throttlingPercent": 50})
    becomes(node, "service/main", str(64 * MIB), str(64 * MIB), str(96 * MIB))  # Low is raised to min.
    override({"policy": "none"})
    becomes(node, "service/main", "0", "0", "max")
    becomes(node, "service", "0", "0", "max")
    expected.assert_service_protection(node.read(), "old-service")


def test_an_edit_of_the_nodeslo_reaches_the_kernel(node, all_is_right):
    def edit(percent):
        patch = {"spec": {"resourceQOSStrategy": {"lsClass": {"memoryQOS": {"minLimitPercent": percent}}}}}
        kubectl("patch", "nodeslo", the_node()["metadata"]["name"], "--type=merge", "-p", json.dumps(patch))

    edit(25)
    try:
        becomes(node, "service/main", str(16 * MIB), str(48 * MIB), "120795136")
    finally:
        edit(None)
    all_is_right()


@pytest.mark.varies_with("crun", "containerd 1")
def test_values_follow_a_resize(node, all_is_right):
    def resize(request, limit):
        resources = {"requests": {"memory": request}, "limits": {"memory": limit}}
        patch = {"spec": {"containers": [{"name": "main", "resources": resources}]}}
        kubectl("patch", "pod", "service", "--subresource=resize", "-p", json.dumps(patch))

    def has_limit(mebibytes):
        assert node.read().values("service/main", "memory.max") == (str(mebibytes * MIB),)

    resize("96Mi", "256Mi")
    try:
        becomes(node, "service/main", str(48 * MIB), str(72 * MIB), str(224 * MIB))
        becomes(node, "service", str(48 * MIB), str(72 * MIB), "max")
        settles(lambda: has_limit(256))
        settles(lambda: expected.assert_tiers_cover_their_pods(node.read()))
    finally:
        resize("64Mi", "128Mi")
    settles(lambda: has_limit(128))
    all_is_right()


def test_wmark_ratio_reclaims_down_to_the_mark(override, page_cache):
    cached = page_cache("service", "/data/file", 96)
    holds(lambda: cached() >= 90, seconds=5, interval=1)  # The class's 95% of 115 MiB is not reached.
    override({"wmarkRatio": 60})

    def below_the_mark():
        assert cached() <= 0.6 * 115.2

    settles(below_the_mark)
    assert cached() >= 48, "reclaim went below memory.low"
    assert release.states("wmarkRatio") == ("Emulated",)


@pytest.mark.needs("a kernel of its own")
def test_wmark_min_adj_takes_from_batch_pods_and_spares_services(node, page_cache):
    service, job = page_cache("service", "/data/file", 90), page_cache("job", "/tmp/file", 90)
    assert min(service(), job()) >= 85
    before = release.agent_metric("reclaimed_bytes_total", cause="wmarkMinAdj")
    memory = {name: int(kib) for name, kib in re.findall(r"(\w+): +(\d+)", node.run("cat /proc/meminfo"))}
    # Filling the node would take minutes, so its watermarks come to meet it. The kernel's own reclaim starts
    # at a third of what is free and stays asleep; the agent's starts at four times that.
    scale = min(10000 * memory["MemFree"] // memory["MemTotal"] // 3, 3000)
    usual = node.run("sysctl -n vm.watermark_scale_factor").strip()

    def the_job_has_given():
        assert job() < 55

    node.run(f"sysctl -w vm.watermark_scale_factor={scale}")
    try:
        settles(the_job_has_given)
    finally:
        node.run(f"sysctl -w vm.watermark_scale_factor={usual}")
    assert job() >= 40, "reclaim went below the pod's memory.low of 48 MiB"
    assert service() >= 85
    assert release.agent_metric("reclaimed_bytes_total", cause="wmarkMinAdj") >= before + 30 * MIB


@pytest.mark.varies_with("crun")
def test_a_container_that_stalls_at_memory_high_is_reported_and_released(node, start):
    resources = {"requests": {"memory": "16Mi"}, "limits": {"memory": "128Mi"}}
    hungry = workloads.container("main", resources, then="exec probe hold 96")
    start(workloads.pod("hungry", hungry, annotations={ANNOTATION: '{"throttlingPercent": 10}'}))

    def released():
        assert event_messages("hungry", "MemoryThrottleReleased")
        assert node.read().values("hungry/main", "memory.high") == ("max",)
        assert "holding" in kubectl("logs", "hungry")

    settles(released)
