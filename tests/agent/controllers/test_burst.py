import json

import pytest

from cotenant.agent.writing.enforcer import Enforcer, Target
from tests.support.agents import batch_pod, service_pod

ANNOTATION = "koordinator.sh/cpuBurst"
ONE_CORE = {"requests": {"cpu": "100m"}, "limits": {"cpu": "1"}}


def policy(name, **fields):
    return {"cpuBurstStrategy": {"policy": name, **fields}}


def start(node, name="web", **fields):
    """Start a pod of two containers with one core each, and give it the kubelet's quota."""
    pod = service_pod(name, resources=ONE_CORE, **fields)
    pod["spec"]["containers"].append(pod["spec"]["containers"][0] | {"name": "side"})
    running = node.run(pod)
    node.cgroups.write(running.cgroup, "cpu.max", node.cgroups.text("cpu.max", "200000 100000"))
    return running


def held(node, running, name):
    cgroups = (running.cgroups["main"], running.cgroups["side"], running.cgroup)
    return tuple(int(node.cgroups.read(each, name).split()[0]) for each in cgroups)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("percent", "expected"),
    [
        pytest.param(40, (40000, 40000, 80000), id="a share of the limit"),
        pytest.param(1000, (100000, 100000, 200000), id="no more than the quota, which the kernel refuses"),
    ],
)
def test_the_burst_allowance(protected, version, percent, expected):
    node = protected(policy("cpuBurstOnly", cpuBurstPercent=percent), host={"version": version})
    web = start(node)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(4)
    assert held(node, web, "cpu.max.burst") == expected
    assert held(node, web, "cpu.max") == (100000, 100000, 200000)


@pytest.mark.parametrize("version", [1, 2])
def test_a_throttled_quota_grows_to_its_ceiling_and_shrinks_under_load(protected, version):
    node = protected(policy("cfsQuotaBurstOnly", cfsQuotaBurstPercent=150), host={"version": version})
    web = start(node)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(2)
    assert held(node, web, "cpu.max") == (120000, 100000, 220000)
    node.rounds(5)
    assert held(node, web, "cpu.max") == (150000, 100000, 250000)
    node.host.system = 8, 0
    node.rounds(3)
    assert held(node, web, "cpu.max") == (120000, 100000, 220000)
    node.rounds(3)
    assert (held(node, web, "cpu.max"), node.journal.record.adjusted) == ((100000, 100000, 200000), {})


@pytest.mark.parametrize(
    ("neighbour", "cores", "quota"),
    [
        pytest.param(service_pod("other"), 3.7, 100000, id="no growth near the threshold"),
        pytest.param(batch_pod("other"), 7, 144000, id="BE pods are no load"),
        pytest.param(
            service_pod("other", labels={"koordinator.sh/qosClass": "BE"}),
            7,
            100000,
            id="but for those outside their tier",
        ),
        pytest.param(
            service_pod(
                "other", labels={"koordinator.sh/qosClass": "LSR"}, resources={"requests": {"cpu": "8"}}
            ),
            0,
            100000,
            id="LSR pods take their CPUs out of the pool",
        ),
    ],
)
def test_the_shared_pool_decides_on_growth(protected, neighbour, cores, quota):
    node = protected(policy("auto"))
    web = start(node)
    node.run(neighbour, cores=cores)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(3)
    assert held(node, web, "cpu.max")[0] == quota


@pytest.mark.parametrize(("shared_cores", "owned_cores", "quota"), [(1.5, 0, 100000), (0, 6, 144000)])
def test_cpus_that_pods_have_to_themselves_are_not_in_the_pool(protected, shared_cores, owned_cores, quota):
    node = protected(policy("auto"))
    node.host.set_cpu_policy("static", shared="0-1")
    web = start(node)
    node.host.system = shared_cores + owned_cores, 0
    node.host.busy_cpus = dict.fromkeys(range(2, 8), owned_cores / 6)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(3)
    assert held(node, web, "cpu.max")[0] == quota


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("throttled", ["", "/container"], ids=["the scope", "the tasks"])
def test_under_crun_every_level_down_to_the_tasks_bursts_and_is_put_back(protected, version, throttled):
    node = protected(policy("auto", cfsQuotaBurstPercent=200), host={"version": version, "oci": "crun"})
    web = node.run(service_pod("web", resources={"requests": {"cpu": "100m"}, "limits": {"cpu": "125m"}}))
    node.cgroups.write(web.cgroup, "cpu.max", node.cgroups.text("cpu.max", "13000 100000"))
    scope = web.cgroups["main"]

    def levels(name):
        return [
            int(node.cgroups.read(each, name).split()[0])
            for each in (web.cgroup, scope, f"{scope}/container")
        ]

    node.host.throttled = {scope + throttled}
    node.rounds(8)
    assert (levels("cpu.max"), levels("cpu.max.burst")) == ([25500, 25500, 25000], [12500] * 3)
    node.host.system = 8, 0
    node.rounds(10)
    assert levels("cpu.max") == [13000, 13000, 12500]
    node.host.system = 0, 0
    node.rounds(10)
    node.restart()
    node.restore()
    assert (levels("cpu.max"), levels("cpu.max.burst")) == ([13000, 13000, 12500], [0] * 3)


def test_a_container_that_has_spent_its_budget_falls_back_until_it_has_rested(protected):
    node = protected(policy("auto", cfsQuotaBurstPeriodSeconds=5))
    web = start(node)
    main = web.cgroups["main"]
    node.host.uses[main] = 0, 0
    node.rounds(12)
    node.host.uses[main], node.host.throttled = (2, 0), {main}
    node.rounds(9)
    assert held(node, web, "cpu.max")[0] == 300000
    node.rounds(7)
    assert held(node, web, "cpu.max")[0] == 100000
    node.host.uses[main] = 0, 0
    node.rounds(7)
    assert held(node, web, "cpu.max")[0] == 120000


@pytest.mark.parametrize(
    ("spec", "fields", "burst"),
    [
        pytest.param(
            {},
            {"annotations": {ANNOTATION: '{"policy": "auto", "cpuBurstPercent": 10}'}},
            10000,
            id="a pod opts in",
        ),
        pytest.param(
            policy("auto"), {"annotations": {ANNOTATION: '{"policy": "none"}'}}, 0, id="a pod opts out"
        ),
        pytest.param(
            policy("auto"),
            {"annotations": {ANNOTATION: '{"policy": 1}'}},
            100000,
            id="a bad annotation is ignored",
        ),
        pytest.param(
            policy("auto"), {"labels": {"koordinator.sh/qosClass": "LSR"}}, 0, id="LSR never bursts"
        ),
    ],
)
def test_who_bursts(protected, spec, fields, burst):
    node = protected(spec)
    web = start(node, **fields)
    node.rounds()
    assert held(node, web, "cpu.max.burst")[0] == burst


def test_a_kata_pod_is_left_alone(protected):
    node = protected(policy("auto"))
    vm = node.run(service_pod("vm"), handler="kata")
    node.host.write(vm.cgroup, "cpu.max", "200000 100000")
    node.rounds(2)
    assert node.host.read(vm.cgroup, "cpu.max.burst") == "0"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("way", ["switched off", "restored"])
def test_it_leaves_no_trace_also_after_a_restart(protected, version, way):
    node = protected(policy("auto"), host={"version": version})
    web, gone = start(node), start(node, "gone")
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(4)
    node.remove(gone)
    node.restart()
    if way == "restored":
        node.restore()
    else:
        node.set_spec({})
        node.rounds()
    assert held(node, web, "cpu.max") + held(node, web, "cpu.max.burst") == (100000, 100000, 200000, 0, 0, 0)
    assert node.journal.record.adjusted == {}


def test_a_quota_that_the_kubelet_writes_is_the_new_base(protected):
    node = protected(policy("auto"))
    web = start(node)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(4)
    node.host.write(web.cgroups["main"], "cpu.max", "50000 100000")
    node.rounds(20)
    assert (held(node, web, "cpu.max")[0], held(node, web, "cpu.max.burst")[0]) == (150000, 50000)
    node.set_spec({})
    node.rounds()
    assert held(node, web, "cpu.max")[0] == 50000


def test_normalization_and_burst_do_not_fight(protected):
    node = protected(policy("auto"), annotations={"node.koordinator.sh/cpu-normalization-ratio": "2"})
    web = start(node)
    main, enforcer = web.cgroups["main"], Enforcer(node.cgroups, node.journal)
    enforcer.retarget([Target(cgroup=main, owner="web", values={"cpu.max": "50000 100000"})], may_undo=())
    node.host.throttled = {main}
    for _ in range(3):
        enforcer.enforce(node.now)
        node.rounds()
    assert held(node, web, "cpu.max")[0] == 72000
    enforcer.retarget([], may_undo=[main])
    enforcer.enforce(node.now)
    node.set_spec({})
    node.rounds()
    assert held(node, web, "cpu.max")[0] == 100000


@pytest.mark.parametrize(
    ("name", "expected"),
    [("auto", ("Enforced", "QuotaOnly")), ("cpuBurstOnly", ("Unsupported", "KernelTooOld"))],
)
def test_a_kernel_without_burst_says_so(protected, name, expected):
    node = protected(host={"files": {"cpu.max.burst": None}})
    start(node, annotations={ANNOTATION: json.dumps({"policy": name})})
    assert node.feature("cpuBurst") == expected


@pytest.mark.parametrize("version", [1, 2])
def test_a_resize_to_the_raised_quota_is_not_taken_back(protected, version):
    node = protected(policy("cfsQuotaBurstOnly"), host={"version": version})
    web = start(node)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(10)
    assert held(node, web, "cpu.max") == (300000, 100000, 400000)
    node.resize(web, "main", ONE_CORE | {"limits": {"cpu": "3"}})
    node.host.throttled, node.host.system = set(), (8, 0)
    node.rounds(12)
    assert (held(node, web, "cpu.max"), node.journal.record.adjusted) == ((300000, 100000, 400000), {})
