import pytest

from cotenant.agent.memory_policies import MemoryPolicies, keep_wrapper
from cotenant.api.memory_policy import Flag, MemoryPolicy, Mode
from cotenant.nri.model import Runtime

POLICY = MemoryPolicy(Mode.MPOL_INTERLEAVE, (0, 3), (Flag.MPOL_F_STATIC_NODES,))
OLD, NEW = Runtime("containerd", "1.7.24", ""), Runtime("containerd", "v2.3.4", "v0.12.0")
FOR_THE_WRAPPER = {"cotenant.dev/memory-policy": "32771:0,3"}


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
    policies = MemoryPolicies(rig.agent_host, rig.cgroups, wrapper_problem)
    link = policies.link(runtime, None)
    adjustment = policies.adjustment(POLICY, link)
    assert (link.policy_route, adjustment.memory_policy, adjustment.annotations) == (
        route,
        field,
        annotations,
    )
    assert policies.obstacle(POLICY, link, kata=False) is None
    assert "Kata" in policies.obstacle(POLICY, link, kata=True)


@pytest.mark.parametrize(
    ("wanted", "told"), [(False, "switch the runc wrapper on"), (True, "cannot install")]
)
def test_with_no_route_the_cause_is_told(make_rig, wanted, told):
    rig = make_rig({})  # It has no folder for the wrapper.
    policies = MemoryPolicies(rig.agent_host, rig.cgroups, keep_wrapper(rig.agent_host, wanted=wanted))
    cause = policies.obstacle(POLICY, policies.link(OLD, None), kata=False)
    assert "containerd 1.7.24 takes no memory policy" in cause
    assert told in cause
