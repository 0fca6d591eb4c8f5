import errno
import json
from pathlib import Path

import pytest
from prometheus_client import REGISTRY

from cotenant.api.node.journal import FileChange
from tests.support.agents import batch_pod, service_pod
from tests.support.busy_node import paired_cpus
from tests.support.rig import ALL

CASES = json.loads((Path(__file__).parents[2] / "cases/cpu-suppress.json").read_text())
BY_QUOTA = {"resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"}}
BY_CPUSET = {"resourceUsedThresholdWithBE": {"enable": True}}
BOTH_VERSIONS = pytest.mark.parametrize("version", [1, 2])


def figure(name):
    return REGISTRY.get_sample_value("cotenant_agent_be_millicores", {"figure": name})


def settings(node):
    return {
        path: text for path, text in node.host.snapshot().items() if "stat" not in path and "acct" not in path
    }


@BOTH_VERSIONS
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(protected, case, version):
    given, expected = case["input"], case["expected"]
    fields = dict(given["node"])
    cpus = fields.pop("cpus", None) or paired_cpus(int(fields["capacity"]["cpu"]))
    node = protected(given["nodeSLO"], host={"version": version, "cpus": cpus}, **fields)
    host, usage = node.host, given["usage"]
    for pod in given["pods"]:
        node.run(pod, cores=usage["pods"][pod["metadata"]["name"]])
    for name, cores in usage.get("hostApplications", {}).items():
        host.uses[host.make_cgroup(f"host-latency-sensitive/{name}")] = cores, 0
    host.system = usage["node"] - sum(cores for cores, _ in host.uses.values()), 0
    node.state.observe_only = True
    node.rounds()

    def spelt(name, value):
        return value.split()[0].replace("max", "-1") if (version, name) == (1, "cpu.max") else value

    tier = host.tiers["besteffort"]
    originals = {"cpu.max": "max 100000", "cpuset.cpus": host.all_cpus}
    for name, value in given.get("current", {}).items():
        below = node.cgroups.descendants(tier, name) if (version, name) == (1, "cpuset.cpus") else []
        for cgroup in (*reversed(below), tier):
            node.cgroups.write(cgroup, name, spelt(name, value))
        with node.journal.edit() as record:
            record.adjusted.setdefault(tier, {})[name] = FileChange(
                spelt(name, originals[name]), spelt(name, value)
            )
    node.state.observe_only = False
    node.rounds()

    assert figure("allowance") == expected.get("allowanceMilliCPU")
    for name, value in expected.get("qos", {}).get("besteffort", {}).items():
        assert node.cgroups.read(tier, name) == spelt(name, value)


def test_be_pods_give_way_at_once_and_come_back_in_steps(protected):
    node = protected(BY_QUOTA)
    web = node.run(service_pod("web"), cores=1)
    node.run(batch_pod("job"), cores=4)
    node.rounds(2)
    assert node.tier("cpu.max") == "420000 100000"
    node.host.uses[web.cgroup] = 7, 0
    node.rounds()
    assert node.tier("cpu.max") == "40000 100000"
    node.host.uses[web.cgroup] = 1, 0
    node.rounds(2)
    assert node.tier("cpu.max") == "200000 100000"


@pytest.mark.parametrize(("cpus", "floor"), [(1, 10_000), (8, 40_000), (96, 480_000)])
def test_a_busy_node_leaves_be_pods_a_slice_of_quota_for_each_cpu(protected, cpus, floor):
    node = protected(BY_QUOTA, capacity={"cpu": str(cpus), "memory": "16Gi"})
    node.run(service_pod("web"), cores=cpus * 0.64)
    node.rounds(2)
    assert node.tier("cpu.max") == f"{floor} 100000"


def test_a_be_pod_outside_the_tier_counts_as_load_and_is_named(protected):
    node = protected(BY_QUOTA)
    spinner = node.run(service_pod("spinner", labels={"koordinator.sh/qosClass": "BE"}), cores=3)
    state, reason, message = node.rounds(2).verdicts["cpuSuppression"]
    assert (state, reason, '"default/spinner"' in message) == ("Enforced", "BEPodsNotHeld", True)
    assert node.tier("cpu.max") == "220000 100000"
    node.remove(spinner)
    assert node.rounds().verdicts == {}


@pytest.mark.parametrize("spec", [BY_QUOTA, BY_CPUSET], ids=["quota", "cpuset"])
@pytest.mark.parametrize(
    ("owner_cores", "expected"),
    [
        pytest.param(0, 1600, id="idle exclusive CPUs are no room"),
        pytest.param(2, 1600, id="their use is no load on the shared ones"),
        pytest.param(4, 200, id="the whole node keeps to the threshold too"),
    ],
)
def test_only_the_kubelets_shared_cpus_are_room_for_be_pods(protected, spec, owner_cores, expected):
    node = protected(spec)
    node.host.set_cpu_policy("static", shared="0-1,6-7")
    node.run(service_pod("owner"), cores=owner_cores)
    node.host.busy_cpus = dict.fromkeys(range(2, 6), owner_cores / 4)
    node.run(service_pod("web"), cores=1)
    node.rounds(2)
    assert figure("allowance") == expected


@pytest.mark.parametrize(
    ("shared", "floor"),
    [
        pytest.param("0-7", "6-7", id="away from the kubelet's reserved CPUs"),
        pytest.param("0-1,6-7", "6-7", id="and from the exclusive ones"),
        pytest.param("0-3,5,7", "2-3", id="and from their siblings"),
        pytest.param("0-1,5,7", "0-1", id="rather on the system's core than on a service's"),
        pytest.param("0,7", "0,7", id="on what is left"),
    ],
)
def test_under_the_static_cpu_policy_the_floor_goes_where_services_are_not(protected, shared, floor):
    node = protected(BY_CPUSET)
    node.host.set_cpu_policy("static", shared=shared)
    job, node.host.system = node.run(batch_pod("job")), (8, 0)
    node.rounds(2)
    assert node.host.read(job.cgroups["main"], "cpuset.cpus") == floor


@BOTH_VERSIONS
def test_under_crun_the_cgroup_with_the_tasks_is_narrowed_and_its_scope_stays_wide(protected, version):
    node = protected(BY_CPUSET, host={"version": version, "cpu_policy": "static", "oci": "crun"})
    scope, node.host.system = node.run(batch_pod("job")).cgroups["main"], (8, 0)
    before = settings(node)
    node.rounds(2)
    changed = {path: text for path, text in settings(node).items() if text != before[path]}
    assert changed == {f"{'cpuset/' * (version == 1)}{scope}/container/cpuset.cpus": "6-7"}
    node.restore()
    assert settings(node) == before


def test_the_kubelets_policy_holds_while_its_checkpoint_is_out_of_reach(protected):
    node = protected(BY_CPUSET, host={"cpu_policy": "static"})
    node.rounds(2)
    node.host.write_proc("1/root/var/lib/kubelet/cpu_manager_state", "")
    node.rounds(2)
    assert node.tier("cpuset.cpus") == ""


@pytest.mark.parametrize("reset", ["max 100000", "2000 100000", "790000 100000"])
def test_a_quota_that_systemd_has_reset_comes_back_whole_and_is_counted(protected, reset):
    def drift():
        return REGISTRY.get_sample_value("cotenant_agent_drift_total", {"file": "cpu.max"}) or 0

    node = protected(BY_QUOTA)
    node.rounds(2)
    before = drift()
    node.host.write(node.host.tiers["besteffort"], "cpu.max", reset)
    node.rounds(2)
    assert (node.tier("cpu.max"), drift()) == ("520000 100000", before + 1)


def test_with_no_sample_the_last_quota_holds_and_status_says_so(protected):
    node = protected(BY_QUOTA)
    node.rounds(2)
    node.host.advance = lambda seconds: None
    node.host.write_proc("stat", "")
    node.host.write(node.host.tiers["besteffort"], "cpu.max", "max 100000")
    result = node.rounds(12)
    assert node.tier("cpu.max") == "520000 100000"
    assert result.verdicts["cpuSuppression"][:2] == ("Unsupported", "NotMeasured")


def test_an_agent_that_has_not_heard_the_api_server_holds_what_the_last_one_set(protected):
    node = protected(BY_QUOTA)
    node.rounds(2)
    node.restart()
    node.state.synced, node.host.system = False, (8, 0)
    node.set_spec({})
    node.rounds(3)
    assert node.tier("cpu.max") == "520000 100000"


@BOTH_VERSIONS
@pytest.mark.parametrize("cpu_policy", ["none", "static", None])
@pytest.mark.parametrize("spec", [BY_QUOTA, BY_CPUSET], ids=["quota", "cpuset"])
@pytest.mark.parametrize("way", ["switched off", "restored"])
def test_it_leaves_no_trace_also_after_a_restart(protected, version, cpu_policy, spec, way):
    node = protected(spec, host={"version": version, "cpu_policy": cpu_policy})
    web = node.run(service_pod("web"), cores=1)
    node.run(batch_pod("job"), cores=1)
    before = settings(node)
    for cores in (1, 4, 0):
        node.host.uses[web.cgroup] = cores, 0
        node.rounds(2)
    assert settings(node) != before
    node.restart()
    if way == "restored":
        node.restore()
    else:
        node.set_spec({})
        node.rounds()
    assert (settings(node), node.journal.record.adjusted) == (before, {})


def test_on_v1_pods_and_containers_follow_the_tier_to_other_cpus(protected):
    node = protected(BY_CPUSET, host={"version": 1})
    node.run(service_pod("web"), cores=4)
    job = node.run(batch_pod("job"))
    levels = (node.host.tiers["besteffort"], job.cgroup, job.cgroups["main"])
    node.rounds(2)
    assert {node.host.read(each, "cpuset.cpus") for each in levels} == {"0-1"}
    node.set_node(annotations={"node.koordinator.sh/system-qos-resource": '{"cpuset": "0-3"}'})
    node.rounds()
    assert {node.host.read(each, "cpuset.cpus") for each in levels} == {"4-5"}


def test_on_v2_only_a_cpuset_that_a_koordlet_has_left_below_the_tier_is_touched(protected):
    node = protected(BY_CPUSET)
    old, new = node.run(batch_pod("old")), node.run(batch_pod("new"))
    node.host.write(old.cgroup, "cpuset.cpus", "7")
    node.rounds(2)
    assert [node.host.read(each.cgroup, "cpuset.cpus") for each in (old, new)] == ["0-5", ""]


@BOTH_VERSIONS
def test_under_the_static_cpu_policy_containers_are_narrowed_within_the_shared_pool(protected, version):
    node = protected(BY_CPUSET, host={"version": version})
    node.host.set_cpu_policy("static", shared="2-7")
    node.run(service_pod("web"), cores=4)
    job, open_text = node.run(batch_pod("job")), node.tier("cpuset.cpus")
    node.host.write(job.cgroups["main"], "cpuset.cpus", "2-7")
    result = node.rounds(2)
    assert node.host.read(job.cgroups["main"], "cpuset.cpus") == "6-7"
    assert node.tier("cpuset.cpus") == node.host.read(job.cgroup, "cpuset.cpus") == open_text
    assert result.verdicts["cpuSuppression"][:2] == ("Enforced", "CpusetByContainer")

    node.host.set_cpu_policy("static", shared="2-5")
    node.host.write(job.cgroups["main"], "cpuset.cpus", "2-5")
    node.rounds()
    assert node.host.read(job.cgroups["main"], "cpuset.cpus") == "4-5"
    node.set_spec({})
    node.rounds()
    assert node.host.read(job.cgroups["main"], "cpuset.cpus") == "2-5"


def test_the_kubelets_own_folder_is_found_by_its_flag(protected):
    node = protected(BY_CPUSET, host={"cpu_policy": None})
    node.host.write_proc("7/comm", "kubelet")
    node.host.write_proc("7/status", "State:\tS\nNSpid:\t7\nCapEff:\t000001ffffffffff")
    node.host.write_proc("7/cmdline", "kubelet\0--root-dir=/data/kubelet\0--v=2")
    node.host.write_proc("7/root/data/kubelet/cpu_manager_state", '{"policyName": "static"}')
    assert node.rounds(2).verdicts["cpuSuppression"][1] == "CpusetByContainer"


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ("/data/kubelet", "CpusetByContainer"),
        ("../../../../data/./kubelet/", "CpusetByContainer"),
        ("/var/lib/kubelet", None),
    ],
)
def test_a_kubelet_root_that_is_a_link_is_followed_within_the_kubelets_root(protected, link, reason):
    node = protected(BY_CPUSET, host={"cpu_policy": None})
    node.host.write_proc("1/root/data/kubelet/cpu_manager_state", '{"policyName": "static"}')
    folder = node.host.root / "proc/1/root/var/lib"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kubelet").symlink_to(link)
    assert node.rounds(2).verdicts.get("cpuSuppression", (None, None))[1] == reason


def test_a_cpuset_that_the_kernel_will_not_empty_gets_all_cpus(protected):
    node = protected(BY_CPUSET)
    node.rounds(2)
    write = node.cgroups.write

    def refusing(cgroup, name, text):
        if not text.strip():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(cgroup, name, text)

    node.cgroups.write = refusing
    node.set_spec({})
    node.rounds()
    assert (node.tier("cpuset.cpus"), node.journal.record.adjusted) == ("0-7", {})


@pytest.mark.parametrize(
    ("spec", "name", "left", "lifted"),
    [(BY_CPUSET, "cpu.max", "2000 100000", "max 100000"), (BY_QUOTA, "cpuset.cpus", "0-1", "")],
)
def test_what_a_koordlet_has_left_under_the_other_policy_is_lifted(protected, spec, name, left, lifted):
    node = protected(spec)
    node.host.write(node.host.tiers["besteffort"], name, left)
    node.rounds(2)
    assert node.tier(name) == lifted


@pytest.mark.parametrize(("millicores", "floor"), [("500", "50000"), ("4096", "410000")])
def test_on_v1_the_quota_stays_at_that_of_a_kata_pod_as_a_runtime_rounds_it(protected, millicores, floor):
    node = protected(BY_QUOTA, host={"version": 1})
    node.run(service_pod("web"), cores=7)
    resources = {"limits": {"kubernetes.io/batch-cpu": millicores, "kubernetes.io/batch-memory": "1Gi"}}
    vm = node.run(batch_pod("vm", kata_handler="kata", resources=resources), handler="kata")
    node.host.write(vm.cgroup, "cpu.cfs_quota_us", floor)
    assert node.rounds(2).verdicts["cpuSuppression"][:2] == ("Enforced", "FlooredByKata")
    assert node.tier("cpu.cfs_quota_us") == floor


@pytest.mark.parametrize(
    ("host", "node_fields", "reason"),
    [
        ({"files": {"cpuset.cpus": None}}, {}, "NoCpusetController"),
        (
            {},
            {"annotations": {"node.koordinator.sh/reservation": '{"reservedCPUs": "0-7"}'}},
            "NoEligibleCPU",
        ),
    ],
)
def test_a_node_that_cannot_suppress_says_why(protected, host, node_fields, reason):
    node = protected(BY_CPUSET, host=host, **node_fields)
    assert node.rounds(2).verdicts["cpuSuppression"][:2] == ("Unsupported", reason)


def test_a_refused_quota_is_reported_and_tried_again(protected):
    node = protected(BY_QUOTA)
    write = node.cgroups.write

    def refusing(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    node.cgroups.write = refusing
    told = "The kernel refuses cpu.max: Invalid argument."
    assert node.rounds(3).verdicts["cpuSuppression"] == ("Conflict", "WriteRefused", told)
    node.cgroups.write = write
    assert (node.rounds().verdicts, node.tier("cpu.max")) == ({}, "520000 100000")


@pytest.mark.parametrize("spec", [BY_QUOTA, BY_CPUSET], ids=["quota", "cpuset"])
def test_an_observer_changes_nothing_and_logs_once(protected, caplog, spec):
    node = protected(
        spec | {"cpuBurstStrategy": {"policy": "auto"}, "systemStrategy": {"watermarkScaleFactor": 50}}
    )
    node.state.observe_only = True
    node.run(service_pod("web"), cores=1)
    before = settings(node)
    with caplog.at_level("INFO"):
        node.rounds(4, workers=ALL)
    assert (settings(node), node.journal.record.adjusted, node.journal.record.system) == (before, {}, {})
    assert (node.host.root / "proc/sys/vm/watermark_scale_factor").read_text() == "10\n"
    suppressed = "cpu.max" if spec is BY_QUOTA else "cpuset.cpus"
    told = [suppressed, "cpu.max.burst", "cpu.max.burst", "vm.watermark_scale_factor"]  # Container and pod.
    assert sorted(record.file for record in caplog.records) == sorted(told)


@pytest.mark.parametrize(
    ("padding", "expected"),
    [pytest.param(0, "2-3", id="its two cores"), pytest.param(20_000, "0-1", id="none if oversized")],
)
def test_a_pod_that_claims_every_cpu_does_not_end_suppression(protected, padding, expected):
    node = protected(BY_CPUSET, host={"cpus": paired_cpus(4)})
    claim = {"scheduling.koordinator.sh/resource-status": '{"cpuset": "0-8191"}' + " " * padding}
    labels, resources = {"koordinator.sh/qosClass": "LSE"}, {"requests": {"cpu": "2"}}
    node.run(service_pod("greedy", labels=labels, annotations=claim, resources=resources), cores=2)
    node.rounds(2)
    assert node.tier("cpuset.cpus") == expected
