"""What the runtime is told, and when: never at a time of the agent's own choosing, but for a restore."""

import asyncio
import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from cotenant.agent import restore
from cotenant.agent.inventory import Inventory
from cotenant.nri.model import Container, Sandbox
from cotenant.nri.wire import Event
from cotenant.policy.node.facts import NodeFacts
from cotenant.policy.planning.reading import api_pod
from tests.support.agents import PROTECTED, PROTECTING, UNPROTECTED, batch_pod, service_pod

HALVED = NodeFacts(cpu_ratio=Fraction(2))


def test_a_change_reaches_the_runtime_with_the_kubelets_next_update_and_no_sooner(make_rig):
    rig = make_rig({})
    with rig.connected():
        web = rig.run(service_pod("web"))
        container = web.containers["main"]
        rig.set_spec(PROTECTING)
        rig.round()
        assert "memory.min" not in container.resources
        assert PROTECTED.items() <= rig.host.runtime.update(container, {}).items()
        assert rig.host.runtime.update(container, {}) == {}

        rig.set_spec({})
        rig.round()
        assert rig.host.runtime.update(container, {}) == UNPROTECTED
        assert rig.host.runtime.update(container, {}) == {}
    assert rig.host.runtime.registered == ["cotenant"]


@pytest.mark.parametrize("oci", ["runc-1.4", "crun"])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_value_that_is_switched_off_goes_again_whenever_it_comes_back(make_rig, oci, restarted):
    rig = make_rig({}, oci=oci)
    with rig.connected():
        web = rig.run(service_pod("web"))
        before = rig.host.snapshot()
        rig.set_spec(PROTECTING)
        rig.round()
        rig.host.runtime.update(web.containers["main"], {})
    rig.set_spec({})
    rig.round()
    if restarted:
        rig.restart()
    for _ in range(2):
        rig.host.rewrite(web)
        assert rig.host.snapshot() != before
        rig.round()
        assert rig.host.snapshot() == before
    assert rig.round() == []


def test_an_older_value_from_the_runtime_is_not_taken_for_another_writers(make_rig):
    rig = make_rig(PROTECTING)
    with rig.connected():
        web = rig.run(service_pod("web"))
        rig.round()
        rig.host.runtime.update(web.containers["main"], {})
    for percent in (10, 20):
        rig.set_spec(
            {"resourceQOSStrategy": {"lsClass": {"memoryQOS": {"enable": True, "minLimitPercent": percent}}}}
        )
        rig.round()
    for _ in range(3):
        rig.host.rewrite(web)
        rig.round()
    assert rig.feature("memoryProtection") == ("Enforced", "Applied")


def test_a_value_that_the_kernel_refuses_is_kept_out_of_the_kubelets_update(make_rig):
    rig = make_rig({})
    job, write = rig.run(batch_pod("job")), rig.cgroups.write

    def refuse_memory(cgroup, name, text):
        if name == "memory.max":
            raise OSError(errno.EBUSY, "Device or resource busy")
        return write(cgroup, name, text)

    rig.cgroups.write = refuse_memory
    with rig.connected():
        rig.round()
        assert rig.host.runtime.update(job.containers["main"], {}).keys() == {"shares", "quota", "period"}


def test_a_resize_to_a_former_value_of_ours_stands(make_rig):
    rig = make_rig({})
    rig.state.set_node(HALVED)
    with rig.connected():
        web = rig.run(service_pod("web"))
        rig.round()
        rig.host.runtime.update(web.containers["main"], {})
        rig.state.set_node(NodeFacts())
        rig.round()
        rig.host.runtime.update(web.containers["main"], {"quota": 100000, "period": 100000})
        assert rig.round() == []
    assert rig.host.read(web.cgroups["main"], "cpu.max") == "100000 100000"


def test_a_container_in_a_vm_that_missed_its_limits_is_reported_until_it_has_them(make_rig):
    rig = make_rig({})
    vm = rig.run(batch_pod("vm", kata_handler="kata"), handler="kata")
    with rig.connected():
        rig.round()
        [notice] = rig.results["reconcile"].notices
        assert (notice.reason, 'container "main"' in notice.message) == ("KataSandboxNotSized", True)
        assert rig.host.runtime.update(vm.containers["main"], {})["limit"] == 256 << 20
        rig.round()
    assert rig.results["reconcile"].notices == frozenset()


def test_a_restore_registers_once_and_not_while_a_container_stops(make_rig, monkeypatch):
    monkeypatch.setattr(restore, "RUNTIME_PATIENCE_SECONDS", 0)
    rig, pod = make_rig({}), service_pod("slow")
    runtime = rig.host.runtime
    with rig.connected():
        jobs, slow = [rig.run(batch_pod(f"job-{number}")) for number in range(20)], rig.run(pod)
    pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    rig.change(pod, slow)
    rig.state.note_for_successor()
    runtime.is_stopping_a_container = True
    with pytest.raises(restore.NotRestored, match="20 containers again, as a container is stopping"):
        rig.restore()
    assert rig.host.read(jobs[0].cgroups["main"], "memory.max") == "max"

    runtime.is_stopping_a_container = False
    rig.host.remove_pod(slow)
    rig.restart()
    rig.restore()
    assert {job.containers["main"].resources["limit"] for job in jobs} == {-1}
    assert (runtime.synchronized, runtime.blocked_by) == (["cotenant", "cotenant-updates"], [])


@pytest.mark.parametrize(
    ("policy", "exit_code", "stopping"),
    [("Never", 1, True), ("OnFailure", 0, True), ("OnFailure", 1, False), ("Always", 0, False)],
)
def test_the_sidecar_of_a_finished_job_counts_as_stopping(make_rig, policy, exit_code, stopping):
    rig = make_rig({})
    pod = service_pod(
        "job", restartPolicy=policy, initContainers=[{"name": "side", "restartPolicy": "Always"}]
    )
    job = rig.run(pod)
    assert rig.state.inventory.stopping() == []
    job.status["containerStatuses"][0]["state"] = {"terminated": {"exitCode": exit_code}}
    rig.change(pod, job)
    assert rig.state.inventory.stopping() == [job.cgroups["side"]] * stopping


def test_a_static_pod_keeps_its_values_while_the_next_agent_waits_for_the_runtime(make_rig):
    rig, pod = make_rig(PROTECTING), service_pod("etcd")
    pod["metadata"]["uid"] = "a" * 32
    etcd = rig.host.run_pod(pod)
    marked = {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "a" * 32}}
    mirror = api_pod(pod | {"metadata": pod["metadata"] | marked, "status": etcd.status})
    rig.state.inventory.on_pod("default/etcd", None, mirror)
    with rig.connected():
        assert rig.round()
        rig.state.note_for_successor()
    rig.restart()
    rig.state.inventory.on_pod("default/etcd", None, mirror)
    assert rig.round() == []

    rig.state.inventory.synchronize([], [])
    assert rig.state.inventory.pods() == ()
    unvouched = Inventory(rig.cgroups.layout, lambda: None)
    unvouched.on_pod("default/etcd", None, mirror)
    assert unvouched.pods() == ()


async def test_a_write_that_hangs_is_waited_for_once_and_not_by_every_later_start(make_rig):
    rig, entered, free = make_rig({}), threading.Event(), threading.Event()
    told = rig.run(batch_pod("job")).sandbox
    sandbox = Sandbox(**vars(told))
    nobody = Container(id="", sandbox_id="", name="", cgroups_path="", resources={})
    rig.cgroups.write = lambda *_: entered.set() or free.wait()
    with ThreadPoolExecutor(1) as worker:
        hooks = rig.hooks(worker)
        try:
            first = asyncio.create_task(hooks.notify(Event.RunPodSandbox, sandbox, nobody))
            await asyncio.to_thread(entered.wait)
            first.cancel()
            await asyncio.wait_for(hooks.notify(Event.RunPodSandbox, sandbox, nobody), 30)
        finally:
            free.set()
