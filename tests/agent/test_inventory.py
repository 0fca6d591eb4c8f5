"""How the API server's and the runtime's word about a pod come together."""

from dataclasses import replace

import pytest

from cotenant.agent.inventory import Inventory
from cotenant.linux.layout import Layout
from cotenant.nri.model import Sandbox
from cotenant.policy.planning.reading import api_pod
from tests.support.agents import service_pod

MIRROR = "kubernetes.io/config.mirror"


@pytest.fixture
def inventory():
    return Inventory(Layout(2, "kubepods"), lambda: None)


def stored(name, uid, *, phase="Running", **fields):
    pod = service_pod(name, **fields)
    pod["metadata"]["uid"] = uid
    return api_pod(pod | {"status": {"phase": phase}})


def sandbox(name, uid, parent=None):
    names = {"id": f"sandbox-{uid}", "uid": uid, "namespace": "default", "name": name, "handler": ""}
    return Sandbox(
        **names, labels={}, annotations={}, cgroup_parent=parent or f"/kubepods/burstable/pod{uid}"
    )


def known(inventory):
    return {pod.cgroup.rpartition("/")[2]: (pod.facts.name, pod.facts.from_spec) for pod in inventory.pods()}


def test_a_deleted_pod_keeps_its_spec_while_it_runs_beside_its_successor(inventory):
    old, new = stored("web", "1"), stored("web", "2")
    inventory.on_pod("default/web", None, old)
    inventory.add_sandbox(sandbox("web", "1"))
    inventory.on_pod("default/web", old, new)
    assert known(inventory) == {"pod1": ("web", True), "pod2": ("web", True)}
    inventory.remove_sandbox(sandbox("web", "1"))
    assert known(inventory) == {"pod2": ("web", True)}


def test_a_finished_pod_does_not_count(inventory):
    inventory.add_sandbox(sandbox("job", "1"))
    inventory.on_pod("default/job", None, stored("job", "1", phase="Succeeded"))
    assert known(inventory) == {}


def test_a_static_pod_takes_the_spec_of_its_own_mirror_alone(inventory):
    inventory.add_sandbox(sandbox("etcd", "1"))
    inventory.on_pod("default/other", None, stored("other", "8", annotations={MIRROR: "1"}))
    assert known(inventory) == {"pod1": ("etcd", False)}
    inventory.on_pod("default/etcd", None, stored("etcd", "9", annotations={MIRROR: "1"}))
    assert known(inventory) == {"pod1": ("etcd", True)}


def test_a_sandbox_outside_the_kubelets_cgroups_is_left_alone(inventory):
    assert not inventory.add_sandbox(sandbox("by-hand", "1", parent="/system.slice"))
    assert known(inventory) == {}


def test_a_pod_whose_end_was_not_heard_goes_with_its_cgroup(inventory):
    inventory.add_sandbox(sandbox("web", "1"))
    inventory.forget_vanished(lambda cgroup: True)
    assert known(inventory) == {"pod1": ("web", False)}
    inventory.forget_vanished(lambda cgroup: False)
    assert known(inventory) == {}


def test_a_stale_status_is_no_sign_of_a_missed_container(inventory):
    inventory.on_pod("default/web", None, replace(stored("web", "1"), running={"main": "containerd://abc"}))
    assert inventory.unheard(lambda cgroup: cgroup == "kubepods/burstable/pod1/abc") == {"abc"}
    assert inventory.unheard(lambda cgroup: False) == set()
