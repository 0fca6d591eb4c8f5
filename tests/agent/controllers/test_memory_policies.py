from dataclasses import replace

import pytest

from cotenant.agent.controllers.numa_policy import MemoryPolicies
from cotenant.api.memory_policy import Flag, MemoryPolicy, Mode
from cotenant.nri.model import Runtime
from cotenant.policy.node.facts import RuntimeConnection
from tests.support.agents import service_pod

POLICY = MemoryPolicy(Mode.MPOL_INTERLEAVE, (0, 3), (Flag.MPOL_F_STATIC_NODES,))
OLD, NEW = Runtime("containerd", "1.7.24", ""), Runtime("containerd", "v2.3.4", "v0.12.0")
FOR_THE_WRAPPER = {"cotenant.dev/memory-policy": "32771:0,3"}
ANNOTATION = {
    "memory-policy.nri.io/pod": '{mode: MPOL_INTERLEAVE, nodes: "0,3", flags: [MPOL_F_STATIC_NODES]}'
}


def creating(rig, runtime, wrapper_problem, handler=""):
    rig.state.node = replace(rig.state.node, runtime=RuntimeConnection(wrapper_problem=wrapper_problem))
    rig.state.set_connected(runtime)
    running = rig.run(service_pod("web", annotations=ANNOTATION), handler=handler)
    rig.round()
    [planned] = rig.workers.reconciler.plan.pods
    return rig.controller(MemoryPolicies).container_creating(planned, running.sandbox, "main")


@pytest.mark.parametrize(
    ("runtime", "wrapper_problem", "route", "field", "annotations"),
    [
        pytest.param(NEW, "none", "NRI", POLICY, {}, id="a new runtime takes the field"),
        pytest.param(OLD, None, "RuncWrapper", None, FOR_THE_WRAPPER, id="an old one needs the wrapper"),
        pytest.param(NEW, None, "NRI", POLICY, FOR_THE_WRAPPER, id="both, since runc may be old"),
    ],
)
def test_routes(make_rig, runtime, wrapper_problem, route, field, annotations):
    rig = make_rig({})
    adjustment = creating(rig, runtime, wrapper_problem)
    assert (rig.feature("memoryPolicy")[1], adjustment.memory_policy, adjustment.annotations) == (
        route,
        field,
        annotations,
    )
    assert "Kata" in creating(make_rig({}), runtime, wrapper_problem, handler="kata").message


@pytest.mark.parametrize(
    ("wanted", "told"), [(False, "switch the runc wrapper on"), (True, "cannot install")]
)
def test_with_no_route_the_cause_is_told(make_rig, wanted, told):
    rig = make_rig({})  # It has no folder for the wrapper.
    cause = creating(rig, OLD, rig.agent_host.keep_wrapper(wanted=wanted)).message
    assert "containerd 1.7.24 takes no memory policy" in cause
    assert told in cause
