import pytest

from cotenant.sandbox.errors import SandboxError
from e2e.lab.host import CHECKOUT
from e2e.support import release, workloads
from e2e.support.cluster import apply, delete_pods, event_messages, execute, kubectl, settles, wait_ready

POLICY = "memory-policy.noderesource.dev"


def policy_of_first_process(node, container):
    return node.run(f"head -n 1 /proc/{node.first_process(container)}/numa_maps").split()[1]


@pytest.mark.varies_with("cgroup v1", "containerd 1")
@pytest.mark.needs("four NUMA nodes")
def test_the_example_gives_each_container_its_policy(node):
    kubectl("apply", "-f", CHECKOUT / "examples/memory-policy-pod.yaml")
    try:
        wait_ready("numa-placement")
        for name, mode, shown in (
            ("c0", "32769", "prefer=static:1"),
            ("c1", "32771", "interleave=static:0,3"),
        ):
            # The nodes come from numa_maps. Once a process has changed its cpuset, as on cgroup v1, the kernel
            # keeps its preferred node, but get_mempolicy reports all of the cpuset's.
            assert execute("numa-placement", "probe mempolicy", name).split()[0] == mode
            assert execute("numa-placement", "head -n 1 /proc/self/numa_maps", name).split()[1] == shown
            assert policy_of_first_process(node, f"numa-placement/{name}") == shown
        assert release.states("memoryPolicy")[0] in ("Enforced", "Emulated")
        assert event_messages("numa-placement", "MemoryPolicyNotApplied") == []
    finally:
        delete_pods("numa-placement")


def test_a_confined_pod_gets_its_policy_and_an_impossible_one_gives_an_event(node, start):
    annotations = {
        f"{POLICY}/pod": "{mode: MPOL_BIND, nodes: 0}",
        f"{POLICY}/container.astray": "{mode: MPOL_BIND, nodes: 63}",
    }
    pod = workloads.service("bound", annotations=annotations)
    pod["spec"]["containers"] += (workloads.container("astray", {}),)
    start(pod)

    assert policy_of_first_process(node, "bound/main") == "bind:0"
    assert execute("bound", "head -n 1 /proc/self/numa_maps").split()[1] == "bind:0"
    assert execute("bound", "probe mempolicy", "astray") == "0 0"

    def the_event_names_the_container():
        [message] = event_messages("bound", "MemoryPolicyNotApplied")
        assert "astray" in message

    settles(the_event_names_the_container)


def test_a_pod_without_the_annotation_has_no_policy(node):
    assert policy_of_first_process(node, "service/main") == "default"


def test_an_invalid_policy_is_refused_at_apply():
    with pytest.raises(SandboxError, match=r"denied.*nodes"):
        apply(workloads.service("invalid", annotations={POLICY: "{mode: MPOL_BIND}"}))
