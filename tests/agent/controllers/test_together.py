"""What holds for the controllers that follow the load, taken together."""

import pytest

from cotenant.agent.controllers.cpu_burst import Burster
from cotenant.agent.controllers.cpu_suppression import Suppressor
from cotenant.agent.controllers.pod_usage import Reporting
from cotenant.linux.topology import Topology
from cotenant.policy.node.report import History
from tests.support.agents import batch_pod, service_pod
from tests.support.busy_node import GIB


def everything(policy="cpuset"):
    return {
        "resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": policy},
        "cpuBurstStrategy": {"policy": "auto"},
        "systemStrategy": {"watermarkScaleFactor": 50},
    }


@pytest.mark.parametrize(
    ("part", "method", "feature"),
    [
        (Suppressor, "configure", "cpuSuppression"),
        (Suppressor, "step", "cpuSuppression"),
        (Topology, "cpus", "cpuSuppression"),
        (Burster, "configure", "cpuBurst"),
        (Burster, "step", "cpuBurst"),
        (History, "add", "podUsage"),
        (Reporting, "step", "podUsage"),
    ],
)
def test_a_part_that_fails_is_reported_and_costs_no_eviction(
    protected, monkeypatch, caplog, part, method, feature
):
    node = protected(everything())
    node.run(batch_pod("job"), memory=15 * GIB)
    with monkeypatch.context() as broken:
        broken.setattr(part, method, lambda *_: 1 / 0)
        result, status = node.rounds(3), node.status()
    assert [each["kind"] for each in result.requests] == ["BEMemoryEvict"]
    assert {name: each[:2] for name, each in status.items() if each[0] != "Enforced"} == {
        feature: ("Conflict", "InternalError")
    }
    assert sum(record.levelname == "ERROR" for record in caplog.records) == 1
    node.rounds()
    assert "InternalError" not in [each[1] for each in node.status().values()]
    assert node.tier("cpuset.cpus") == "0-5"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("policy", "cpu_policy"), [("cfsQuota", "none"), ("cpuset", "none"), ("cpuset", "static")]
)
def test_a_new_agents_first_rounds_change_nothing_on_a_steady_node(protected, version, policy, cpu_policy):
    node = protected(everything(policy), host={"version": version, "cpu_policy": cpu_policy})
    web = node.run(service_pod("web"), cores=2, memory=10 * GIB)
    node.run(batch_pod("job"), cores=1, memory=2 * GIB)
    node.host.throttled = {web.cgroups["main"]}
    node.rounds(25)
    steady = node.journal.record.adjusted
    assert {name for changes in steady.values() for name in changes} >= {
        "cpu.max",
        "cpu.max.burst",
        "memory.max",
    }

    def values():
        return {
            (cgroup, name): node.cgroups.read(cgroup, name) for cgroup in steady for name in steady[cgroup]
        }

    before = values()
    node.restart()
    hear_the_pods, node.state.synced = node.forget_pods(), False
    for count in range(6):
        if count == 2:
            hear_the_pods()
        node.state.synced = count >= 3
        node.rounds()
        assert values() == before, count
