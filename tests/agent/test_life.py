"""An agent's starts and ends, each with a process and a fixture node of its own."""

import contextlib
import itertools
import subprocess
import sys

import pytest

from cotenant.linux.runc_wrapper import is_installed
from tests.support.agents import (
    BATCH_LIMITS,
    PROTECTED,
    PROTECTING,
    UNPROTECTED,
    AgentNode,
    batch_pod,
    service_pod,
)
from tests.support.fixture_node import FixtureNode
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

NUMBERS = itertools.count()
KOORDLET_STATUS = "State:\tS (sleeping)\nNSpid:\t700\nCapEff:\t000001ffffffffff"


@pytest.fixture
def make_node(module_hub, module_processes):
    def stop(node):
        if node.agent:
            node.agent.kill()
        for pod in module_hub.list("Pod", namespace="default"):
            module_hub.delete("Pod", pod["metadata"]["name"])

    def make(**layout):
        host = stack.enter_context(FixtureNode(**layout))
        host.runtime.start()
        node = AgentNode(module_hub, module_processes, host, f"node-{next(NUMBERS)}")
        stack.callback(stop, node)
        node.set_spec(PROTECTING)
        return node

    with contextlib.ExitStack() as stack:
        yield make


def restore(host):
    command = [sys.executable, "-m", "cotenant", "agent", "--restore", f"--host-root={host.root}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_no_end_of_an_agent_drops_a_protection_and_restore_drops_them_all(make_node):
    node = make_node()
    web, old_job = node.run(service_pod("web")), node.run(batch_pod("old-job"))
    before = node.host.snapshot()
    with Proxy(node.cluster.url) as proxy:
        node.start(server=proxy.url)
        job = node.run(batch_pod("job"))
        for running, values in ((web, PROTECTED), (old_job, BATCH_LIMITS)):
            node.wait_for(running.cgroups["main"], values)
            assert node.host.runtime.update(running.containers["main"], {})
        node.wait_for_rounds(1)
        enforced = node.host.snapshot()
        node.agent.kill()

        proxy.refuse()
        node.host.write(web.cgroup, "memory.min", "0")
        node.agent.restart(ready=False)
        node.wait_for(web.cgroup, PROTECTED)
        node.wait_for_rounds(2)
        assert "has not listed" in node.agent.get("/readyz")[1]
        assert node.host.snapshot() == enforced
        assert node.agent.stop() == 0
        assert node.host.snapshot() == enforced

    done = restore(node.host)
    assert done.returncode == 0, done.stderr
    assert before.items() <= node.host.snapshot().items()
    assert node.host.values(job.cgroups["main"], *BATCH_LIMITS) == ("1", "max 100000", "max")
    assert UNPROTECTED.items() <= web.containers["main"].resources.items()
    assert job.containers["main"].resources == {"shares": 2, "quota": -1, "period": 100000, "limit": -1}
    assert list((node.host.root / "run/cotenant").iterdir()) == []
    assert "0 cgroup files" in restore(node.host).stdout


def test_an_agent_that_starts_during_a_long_stop_holds_up_no_container(make_node):
    node = make_node()
    runtime, slow = node.host.runtime, node.run(service_pod("slow", terminationGracePeriodSeconds=3600))
    node.cluster.patch("Pod", "slow", {"metadata": {"finalizers": ["example.com/still-stopping"]}})
    node.cluster.delete("Pod", "slow")
    runtime.is_stopping_a_container = True
    try:
        node.start()
        node.wait_for(node.run(batch_pod("job")).cgroups["main"], BATCH_LIMITS)
        node.wait_for_features(nri=("Unsupported", "WaitingForStop"), batchLimits=("Enforced", "Late"))
        assert (runtime.registered, runtime.synchronized) == (["cotenant"], [])

        runtime.is_stopping_a_container = False
        node.host.remove_pod(slow)
        node.wait_for_features(nri=("Enforced", "Connected"))
        assert runtime.blocked_by == []
    finally:
        node.cluster.patch("Pod", "slow", {"metadata": {"finalizers": None}})


def test_a_new_agent_writes_nothing_before_it_has_heard_the_api_server_and_the_runtime(make_node):
    node = make_node(oci="runc-1.4")
    web = node.run(service_pod("web"))
    node.start()
    node.wait_for(web.cgroup, PROTECTED)
    node.agent.kill()
    node.set_spec({})
    node.host.write(web.cgroup, "memory.min", "0")  # As a reload of systemd does.
    touched = node.host.path(web.cgroup, "memory.min").stat().st_mtime_ns
    job = node.run(batch_pod("job"))
    node.agent.restart()
    assert node.host.values(web.cgroup, "memory.min", "memory.low") == ("0", "0")
    assert node.host.path(web.cgroup, "memory.min").stat().st_mtime_ns == touched
    assert node.host.read(job.cgroups["main"], "cpu.weight") == "59"


def test_cgroup_v1_with_no_nri_gets_limits_late_and_says_what_it_lacks(make_node):
    node = make_node(version=1, systemd=False, runtime="cri-o")
    node.host.runtime.stop()
    job = node.run(batch_pod("job"))
    before = node.host.snapshot()
    node.start()
    limits = {"cpu.shares": "512", "cpu.cfs_quota_us": "50000", "memory.limit_in_bytes": str(256 << 20)}
    for cgroup in (job.cgroup, job.cgroups["main"]):
        node.wait_for(cgroup, limits)
    node.wait_for_features(
        nri=("Unsupported", "NotConnected"),
        batchLimits=("Enforced", "Late"),
        memoryProtection=("Unsupported", "CgroupV1"),
        wmarkRatio=("Unsupported", "CgroupV1"),
    )
    node.agent.kill()
    assert restore(node.host).returncode == 0
    assert node.host.snapshot() == before


def test_an_observing_agent_changes_nothing_and_counts_what_it_would(make_node):
    node = make_node()
    node.run(batch_pod("job"))
    before = node.host.snapshot()
    node.start(values={"observeOnly": True})
    eventually(lambda: node.agent.metric("cotenant_agent_differences", file="memory.max") == 2)
    assert '"owner": "default/job/main", "file": "cpu.max", "found": "max 100000"' in node.agent.log()
    assert node.host.snapshot() == before
    assert node.host.runtime.registered == []
    assert node.features() == {}
    assert list((node.host.root / "run/cotenant").iterdir()) == []


def test_beside_a_koordlet_the_agent_only_observes_and_says_why(make_node):
    node = make_node()
    node.host.write_proc("700/comm", "koordlet")
    node.host.write_proc("700/status", KOORDLET_STATUS)
    node.start()
    halted = ("Conflict", "KoordletRunning")
    node.wait_for_features(batchLimits=halted, memoryProtection=halted)
    job = node.run(batch_pod("job"))
    eventually(lambda: node.agent.metric("cotenant_agent_differences", file="memory.max") == 2)
    assert job.containers["main"].resources["limit"] == 0
    assert node.host.read(job.cgroup, "memory.max") == "max"


def test_an_unknown_layout_is_one_clear_reason_until_the_kubelet_has_made_its_cgroups(make_node):
    node = make_node()
    mount = node.host.root / "sys/fs/cgroup"
    (mount / "kubepods.slice").rename(mount / "elsewhere.slice")
    node.start(ready=False)
    node.wait_for_features(batchLimits=("Unsupported", "UnknownCgroupLayout"))
    assert "the kubelet must run with cgroupsPerQOS" in node.agent.get("/readyz")[1]
    assert node.agent.get("/healthz")[0] == 200
    assert node.agent.log().count("cannot find the kubelet's cgroups") == 1

    (mount / "elsewhere.slice").rename(mount / "kubepods.slice")
    node.wait_for_features(batchLimits=("Enforced", "Applied"))


def test_restore_takes_the_runc_wrapper_away():
    with FixtureNode() as host:
        folder = host.root / "opt/containerd/bin"
        folder.mkdir(parents=True)
        (folder / "runc").write_bytes(b"cotenant-runc-wrapper")
        assert is_installed(folder)
        assert restore(host).returncode == 0
        assert list(folder.iterdir()) == []
