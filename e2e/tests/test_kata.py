"""The handler named kata runs runc. Kata's sizing rules are applied here to the specs that it was given."""

import json
import math

import pytest

from e2e.lab.host import CHECKOUT
from e2e.support import release
from e2e.support.cluster import delete_pods, get, kubectl, settles, wait_ready
from e2e.support.expected import MIB

pytestmark = pytest.mark.varies_with("containerd 1")

DEFAULT_VCPUS = 1
DEFAULT_MEMORY_MIB = 2048
CRI = "io.kubernetes.cri."


@pytest.fixture(scope="module")
def specs(node, installed):
    kubectl("apply", "-f", CHECKOUT / "examples/kata-batch-pod.yaml")
    wait_ready("offline-job")
    uid = get("pod", "offline-job")["metadata"]["uid"]
    lines = node.run("for spec in /var/log/oci-specs/*; do tr -d '\\n' <$spec; echo; done").splitlines()
    own = [spec for spec in map(json.loads, lines) if spec["annotations"][CRI + "sandbox-uid"] == uid]
    yield {spec["annotations"][CRI + "container-type"]: spec for spec in own}
    delete_pods("offline-job")


def vm_size(quota, period, memory):
    return math.ceil(DEFAULT_VCPUS + int(quota) / int(period)), DEFAULT_MEMORY_MIB + int(memory) / MIB


def test_static_sizing_makes_5_vcpus_and_6_gib_of_the_sandbox_annotations(specs):
    annotations = specs["sandbox"]["annotations"]
    figures = (annotations[f"{CRI}sandbox-{name}"] for name in ("cpu-quota", "cpu-period", "memory"))
    assert vm_size(*figures) == (5, 6144)


def test_dynamic_sizing_makes_5_vcpus_and_6_gib_of_the_containers_resources(node, specs):
    resources = specs["container"]["linux"]["resources"]
    cpu = resources["cpu"]
    assert vm_size(cpu["quota"], cpu["period"], resources["memory"]["limit"]) == (5, 6144)
    assert cpu["shares"] == 4096
    kubelets_own = "0-3" if node.setup.cpu_policy == "static" else ""
    assert cpu.get("cpus", "") == kubelets_own, "Kata could count the CPUs of a cpuset of ours"


def test_nothing_else_sizes_the_vm(specs):
    for spec in specs.values():
        assert not [key for key in spec["annotations"] if key.startswith("io.katacontainers.")]
    assert get("pod", "offline-job")["status"]["qosClass"] == "BestEffort"


def test_the_host_leaves_room_for_the_whole_vm(node, specs):
    def pod_cgroup_fits():
        assert node.read().values("offline-job", "cpu.max", "memory.max") == (
            "400000 100000",
            str(6144 * MIB),
        )
        assert release.states("kata") == ("Enforced",)

    settles(pod_cgroup_fits)


def test_the_host_writes_no_memory_qos_for_a_container_inside_the_vm(node, specs):
    assert not specs["container"]["linux"]["resources"].get("unified", {}).keys() & {
        "memory.low",
        "memory.high",
    }
    assert node.read().values("offline-job/worker", "memory.low", "memory.high") == ("0", "max")
