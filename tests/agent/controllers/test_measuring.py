"""What counts as a pod's and the node's use, where the plain counters mislead."""

import pytest

from cotenant.api.amount import parse_amount
from tests.agent.controllers.test_evictions import asked, job
from tests.support.agents import batch_pod, service_pod
from tests.support.busy_node import GIB

ON = {"resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"}}


def reported(node):
    """Return the use of the node, the system and each pod, as millicores and GiB."""
    report = node.rounds(12, report_due=True).report
    uses = {each["name"]: each["podUsage"] for each in report["podsMetric"]}
    uses |= {name: report["nodeMetric"][f"{name}Usage"] for name in ("node", "system")}
    amounts = {name: parse_amount(use["resources"]) for name, use in uses.items()}
    return {name: (amount.cpu, amount.memory / GIB) for name, amount in amounts.items()}


def protect(node, running, gibibytes, *, name="memory.min", above=None):
    node.host.write(running.cgroup, name, gibibytes * GIB)
    for tier in ("kubepods", "burstable"):
        node.host.write(node.host.tiers[tier], name, (gibibytes if above is None else above) * GIB)


@pytest.mark.parametrize(
    ("cache", "protection", "expected"),
    [
        pytest.param(50, {"gibibytes": 80}, 60, id="all of it is under the minimum"),
        pytest.param(50, {"gibibytes": 30}, 30, id="what is above the minimum can go"),
        pytest.param(50, {"gibibytes": 5}, 10, id="other memory fills the minimum"),
        pytest.param(0, {"gibibytes": 80}, 10, id="an unused minimum is free"),
        pytest.param(50, {"gibibytes": 80, "above": 0}, 10, id="without its tier a minimum is void"),
        pytest.param(50, {"gibibytes": 80, "name": "memory.low"}, 10, id="memory.low gives way"),
    ],
)
def test_page_cache_counts_as_far_as_it_cannot_be_reclaimed(protected, cache, protection, expected):
    node = protected(host={"memory": 100 * GIB})
    web = node.run(service_pod("web"), memory=10 * GIB)
    node.host.cache[web.cgroup] = cache * GIB
    protect(node, web, **protection)
    assert reported(node) == {"web": (0, expected), "node": (0, expected), "system": (0, 0)}


def test_a_node_that_protected_cache_has_filled_asks_for_evictions(protected):
    node = protected(ON, host={"memory": 100 * GIB})
    web = node.run(service_pod("web"), memory=10 * GIB)
    node.run(job("job"), memory=39 * GIB)
    node.host.cache[web.cgroup] = 50 * GIB
    assert asked(node.rounds(2)) == {}
    protect(node, web, 60)
    assert asked(node.rounds(5)) == {"BEMemoryEvict": (31 * GIB, ["job"])}


@pytest.mark.parametrize(("options", "expected"), [("rw", 10), ("rw,memory_recursiveprot", 40)])
def test_a_minimum_that_one_pod_leaves_unused_can_shelter_its_tier_and_no_other(protected, options, expected):
    node = protected(host={"memory": 100 * GIB})
    node.host.write_proc("self/mounts", f"cgroup2 /sys/fs/cgroup cgroup2 {options} 0 0")
    node.restart()
    protect(node, node.run(service_pod("idle"), memory=10 * GIB), 80)
    for pod in (service_pod("reader"), batch_pod("job")):
        node.host.cache[node.run(pod).cgroup] = 30 * GIB
    assert reported(node)["node"] == (0, expected)


def test_protected_cache_outside_the_pods_is_the_systems(protected):
    node = protected()
    node.host.cache[node.host.make_cgroup("system.slice")] = 3 * GIB
    node.host.write("system.slice", "memory.min", 2 * GIB)
    assert reported(node)["system"] == (0, 2)


@pytest.mark.parametrize(
    "overhead", ["kata_overhead/{}", "kata.slice/kata-overhead.slice/runtime-rs-{}.scope"]
)
def test_a_vm_outside_its_pods_cgroup_is_the_pods_use_and_is_not_held(protected, overhead):
    node = protected(ON, host={"version": 1})
    vm = node.run(batch_pod("vm", kata_handler="kata"), cores=1, handler="kata")
    node.host.make_cgroup(f"{vm.cgroup}/kata_{vm.sandbox.id}")
    node.host.uses[node.host.make_cgroup(overhead.format(vm.sandbox.id))] = 0.5, 4 * GIB
    node.host.uses[node.host.make_cgroup(overhead.format("f" * 64))] = 0, GIB
    assert reported(node) == {"vm": (1500, 4), "node": (1500, 5), "system": (0, 1)}
    assert (node.tier("cpu.cfs_quota_us"), "podUsage" in node.rounds().verdicts) == ("470000", False)


def test_a_vm_that_cannot_be_found_is_not_reported_as_empty(protected):
    node = protected(host={"version": 1})
    node.run(batch_pod("vm", kata_handler="kata"), handler="kata")
    node.host.system = 0, 4 * GIB
    assert reported(node) == {"node": (0, 4), "system": (0, 4)}
    state, reason, message = node.rounds().verdicts["podUsage"]
    assert (state, reason, '"default/vm"' in message) == ("Unsupported", "NotMeasured", True)


def test_pods_that_are_not_measured_are_evicted_by_their_requests_and_not_all_at_once(protected):
    node = protected(ON, host={"version": 1, "memory": 100 * GIB})
    vms = [node.run(job(name, memory="8Gi", kata_handler="kata"), handler="kata") for name in "ab"]
    node.host.system = 0, 75 * GIB
    [request] = node.rounds(2).requests
    assert (request["amount"], [each["frees"] for each in request["candidates"]]) == (7 * GIB, [8 * GIB] * 2)
    node.mark_leaving(vms[1])
    assert node.rounds(5).requests == []
