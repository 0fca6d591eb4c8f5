"""Capacity is lent, and taken back. The first tests are one story, and run in their order."""

import json

import pytest

from cotenant.api.quantity import parse_quantity
from e2e.support import load, release, workloads
from e2e.support.cluster import (
    NAMESPACE,
    apply,
    delete_pods,
    equals,
    get,
    kubectl,
    settles,
    the_node,
    wait_ready,
)
from e2e.support.load import THRESHOLDS

pytestmark = [pytest.mark.needs("a kernel of its own"), pytest.mark.usefixtures("quiet_node")]

MIB = 1 << 20
BATCH_MEMORY = "kubernetes.io/batch-memory"
SYSCTLS = "cat /proc/sys/vm/min_free_kbytes /proc/sys/vm/watermark_scale_factor"
# No more memory is lent than the node has. The shared Batch pods already hold more CPU than that.
LEND = release.LEND_PLENTY | {"memoryReclaimThresholdPercent": 100, "metricReportIntervalSeconds": 30}
JOB_BYTES = 1792 * MIB


def plain_job():
    resources = {"limits": {"cpu": "1", "memory": str(JOB_BYTES)}}
    main = workloads.container("main", resources, then=f"probe hold 256 & exec probe {load.SPIN}")
    pod = workloads.pod("", main, restartPolicy="Never", terminationGracePeriodSeconds=1)
    template = {"metadata": {"labels": {"example.com/batch": "true"}}, "spec": pod["spec"]}
    spec = {"backoffLimit": 0, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "crunch"}, "spec": spec}


def job_pods():
    return get("pods", "-l", "job-name=crunch")["items"]


def lent():
    """Return the offer, without the floor that keeps running pods through a restart of the kubelet."""
    node = the_node()
    record = node["metadata"]["annotations"].get("cotenant.dev/offer")
    offer = json.loads(record).get("offer", {}) if record else node["status"]["allocatable"]
    return {name: amount for name, amount in offer.items() if "batch" in name}


@pytest.fixture(scope="class")
def web():
    """A service that reserves half of the node, and is idle."""
    resources = {"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"memory": "2Gi"}}
    apply(workloads.pod("web", workloads.container("main", resources)))
    release.set_config("colocation-config", LEND)
    try:
        wait_ready("web")
        with load.profile("batch"):
            yield
    finally:
        kubectl("delete", "job/crunch", "--ignore-not-found")
        delete_pods("web")
        release.set_config("colocation-config", release.LEND_PLENTY)


@pytest.mark.usefixtures("web")
class TestTheLoop:
    def test_an_idle_reservation_shows_up_as_batch_capacity(self):
        def check():
            node = the_node()
            report = get("nodemetric", node["metadata"]["name"])["status"]
            used = {each["name"]: each["podUsage"]["resources"] for each in report["podsMetric"]}
            assert parse_quantity(used.get("web", {}).get("memory", "2Gi")) < 32 * MIB
            size = parse_quantity(node["status"]["capacity"]["memory"])
            unreserved = size - 2048 * MIB
            assert unreserved + 512 * MIB < parse_quantity(lent().get(BATCH_MEMORY, 0)) < size

        settles(check)

    def test_a_plain_job_under_a_profile_runs_on_it(self):
        apply(plain_job())
        equals(lambda: [pod["status"]["phase"] for pod in job_pods()], ["Running"])
        [pod] = job_pods()
        assert pod["status"]["qosClass"] == "BestEffort"
        limits = workloads.started_with(kubectl("logs", pod["metadata"]["name"]))
        assert (limits["memory.max"], limits["cpu.max"]) == (str(JOB_BYTES), "100000 100000")

    def test_load_on_the_service_squeezes_the_job(self, node):
        paths = node.read().paths
        tier, job = paths["besteffort"], paths[job_pods()[0]["metadata"]["name"]]

        def has_room():
            assert (node.quota_us(tier) or 0) > 100_000
            assert load.cores_used(node, job) > 0.6

        def is_squeezed():
            assert (node.quota_us(tier) or 400_000) <= 30_000
            assert load.cores_used(node, job) < 0.35

        fields = {"enable": True, "cpuSuppressPolicy": "cfsQuota", "cpuSuppressThresholdPercent": 90}
        with load.strategy(THRESHOLDS, fields):
            settles(has_room)
            with load.running("web", *[load.SPIN] * 4):
                settles(is_squeezed)
            settles(has_room)
            assert release.states("cpuSuppression") == ("Enforced",)
        equals(lambda: (node.quota_us(tier), node.quota_us(job)), (None, 100_000))

    def test_memory_pressure_evicts_the_job_and_spares_the_service(self, node):
        [victim] = job_pods()
        kills = load.counters(node, "/proc/vmstat")["oom_kill"]
        threshold = load.memory_percent(node) + 6
        fields = {"enable": True, "cpuSuppressPolicy": "cfsQuota", "memoryEvictThresholdPercent": threshold}
        with load.strategy(THRESHOLDS, fields):
            equals(lambda: release.features().get("BEMemoryEvict", {}).get("state"), "Enforced")
            assert job_pods(), "evicted below the threshold"
            with load.running("web", "hold 384"):
                equals(job_pods, [])
        selector = f"involvedObject.uid={victim['metadata']['uid']},reason=evictPodSuccess"
        [event] = get("events", "--field-selector", selector)["items"]
        assert f"eviction starts at {threshold}%" in event["message"]
        status = get("pod", "web")["status"]
        assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)
        assert load.counters(node, "/proc/vmstat")["oom_kill"] == kills


@pytest.mark.varies_with("cgroup v1", "crun")
def test_the_report_agrees_with_the_kernel(node):
    def check():
        status = get("nodemetric", the_node()["metadata"]["name"])["status"]
        assert {"service", "job"} <= {each["name"] for each in status["podsMetric"]}
        used = status["nodeMetric"]["nodeUsage"]["resources"]
        sizes = load.counters(node, "/proc/meminfo")
        assert (
            abs(parse_quantity(used["memory"]) / 1024 - sizes["MemTotal"] + sizes["MemAvailable"]) < 400 << 10
        )
        agent = next(each for each in status["podsMetric"] if each["name"].startswith("cotenant-agent"))
        assert 20 * MIB < parse_quantity(agent["podUsage"]["resources"]["memory"]) < 256 * MIB
        assert 0 < parse_quantity(agent["podUsage"]["resources"]["cpu"]) < parse_quantity(used["cpu"]) <= 4

    settles(check)
    if node.read().is_v2:
        assert (
            release.agent_metric("pressure_seconds_total", tier="kubepods", resource="cpu", kind="some") > 0
        )


@pytest.mark.varies_with("cgroup v1", "crun")
def test_both_policies_hold_batch_pods_and_undo_each_other(node, start):
    tier = node.read().paths["besteffort"]

    fields = {"enable": True, "cpuSuppressThresholdPercent": 30}
    with load.strategy(THRESHOLDS, fields):
        equals(lambda: node.cpus("job/main", "job/sidecar", "service/main"), ["0-1", "0-1", "0-3"])
        start(workloads.batch_pod("late", 100, "32Mi"))
        assert node.cpus("late/main") == ["0-1"]

        release.set_config(THRESHOLDS, {"clusterStrategy": fields | {"cpuSuppressPolicy": "cfsQuota"}})
        equals(lambda: node.cpus("job/main", "late/main"), ["0-3", "0-3"])
        equals(lambda: (node.quota_us(tier) or 400_000) <= 120_000, True)
    equals(lambda: node.quota_us(tier), None)


@pytest.mark.varies_with("cgroup v1")
@pytest.mark.only_with("the systemd driver")
def test_systemd_keeps_the_quota_while_the_agent_is_away_and_not_after_the_undo(node):
    tier = node.read().paths["besteffort"]

    def systemd_has_a_quota():
        shown = node.run(f"systemctl show --value -p CPUQuotaPerSecUSec {tier.rpartition('/')[2]}")
        return shown.strip() != "infinity"

    # The allowance is negative, so the quota is the minimum of 10% of four CPUs, whatever the node does.
    fields = {"cpuSuppressPolicy": "cfsQuota", "cpuSuppressThresholdPercent": 1, "cpuSuppressMinPercent": 10}
    with load.strategy(THRESHOLDS, {"enable": True, **fields}):
        equals(lambda: (node.quota_us(tier), systemd_has_a_quota()), (40_000, True))
        with load.paused_agent(node):
            load.have_systemd_rewrite(node, tier)
            assert node.quota_us(tier) == 40_000
    equals(lambda: (node.quota_us(tier), systemd_has_a_quota()), (None, False))
    with load.paused_agent(node):
        load.have_systemd_rewrite(node, tier)
        assert node.quota_us(tier) is None


@pytest.mark.varies_with("cgroup v1", "crun", "containerd 1")
def test_a_throttled_service_bursts_can_be_resized_and_is_put_back(node, start):
    def resources(cpu):
        return {"requests": {"cpu": "20m"}, "limits": {"cpu": cpu}}

    start(
        workloads.pod("spiky", workloads.container("main", resources("100m"), then=f"exec probe {load.SPIN}"))
    )
    paths = node.read().paths

    def values():
        # Each level throttles by itself: the pod, the cgroup with the tasks, and crun's scope between them.
        levels = [path for name, path in paths.items() if name == "spiky" or name.startswith("spiky/main")]
        assert len(levels) == (3 if node.setup.oci_runtime == "crun" else 2)
        return {(node.quota_us(path), node.burst_us(path)) for path in levels}

    fields = {"policy": "auto", "cfsQuotaBurstPercent": 200, "sharePoolThresholdPercent": 100}
    with load.strategy("cpu-burst-config", fields):
        equals(values, {(20_000, 10_000)})
        assert release.states("cpuBurst") == ("Enforced",)
        # The kernel refuses a quota below the burst.
        patch = {"spec": {"containers": [{"name": "main", "resources": resources("50m")}]}}
        kubectl("patch", "pod", "spiky", "--subresource=resize", "-p", json.dumps(patch))
        equals(values, {(10_000, 5_000)})
    equals(values, {(5_000, 0)})


@pytest.mark.varies_with("cgroup v1")
def test_kernel_settings_are_set_and_put_back(node):
    before = node.run(SYSCTLS).split()
    kibibytes = load.counters(node, "/proc/meminfo")["MemTotal"]
    fields = {"minFreeKbytesFactor": 100, "watermarkScaleFactor": 50, "schedGroupIdentityEnabled": 1}
    with load.strategy("system-config", fields):
        equals(lambda: node.run(SYSCTLS).split(), [str(kibibytes // 100), "50"])
        equals(
            lambda: [release.features().get(name, {}).get("reason") for name in fields],
            ["Applied", "Applied", "NoSuchSetting"],
        )
    equals(lambda: node.run(SYSCTLS).split(), before)


def test_when_the_agent_stops_the_capacity_goes_and_a_restore_undoes_its_work(node):
    def place_agent(selector):
        patch = {"spec": {"template": {"spec": {"nodeSelector": {"example.com/nowhere": selector}}}}}
        kubectl("-n", NAMESPACE, "patch", "daemonset", "cotenant-agent", "-p", json.dumps(patch))

    def changed():
        return node.quota_us(tier) is not None, node.run(SYSCTLS) != before

    tier, before = node.read().paths["besteffort"], node.run(SYSCTLS)
    template = get("-n", NAMESPACE, "podtemplate", "cotenant-restore")["template"]
    restore = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "restore", "namespace": NAMESPACE},
        "spec": template["spec"] | {"nodeName": the_node()["metadata"]["name"]},
    }
    release.set_config("colocation-config", LEND | {"degradeTimeMinutes": 1})
    try:
        with (
            load.strategy(THRESHOLDS, {"enable": True, "cpuSuppressPolicy": "cfsQuota"}),
            load.strategy("system-config", {"watermarkScaleFactor": 50}),
        ):
            equals(lambda: (changed(), len(lent())), ((True, True), 2))
            place_agent("true")
            equals(lent, {})
            assert changed() == (True, True)
            apply(restore)
            equals(lambda: get("-n", NAMESPACE, "pod", "restore")["status"]["phase"], "Succeeded")
            load.have_systemd_rewrite(node, tier)
            assert changed() == (False, False)
    finally:
        kubectl("-n", NAMESPACE, "delete", "pod", "restore", "--ignore-not-found")
        release.set_config("colocation-config", release.LEND_PLENTY)
        place_agent(None)
    equals(lambda: (len(lent()), release.agent_metric("samples_total") > 0), (2, True))
