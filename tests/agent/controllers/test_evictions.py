from dataclasses import replace

import pytest

from cotenant.agent.controllers.cpu_suppression import Suppressor
from cotenant.agent.controllers.pod_usage import Measuring
from cotenant.api.models.eviction import EvictionKind, EvictionRequest
from tests.support import objects
from tests.support.agents import batch_pod, service_pod
from tests.support.busy_node import GIB

BATCH_CPU, BATCH_MEMORY = "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"
OPTED_IN = {"koordinator.sh/eviction-enabled": "true"}
BE = {"koordinator.sh/qosClass": "BE"}
STARVING = {
    "cpuSuppressPolicy": "cfsQuota",
    "cpuEvictBESatisfactionLowerPercent": 40,
    "cpuEvictBESatisfactionUpperPercent": 60,
}


@pytest.fixture
def evicting(protected):
    """A node of 8 cores and 100 GiB, so that a GiB is a percent."""

    def make(kinds=tuple(EvictionKind), allocatable=None, **threshold):
        spec = {"resourceUsedThresholdWithBE": {"enable": True, **threshold}}
        return protected(spec, host={"memory": 100 * GIB}, kinds=kinds, allocatable=allocatable)

    return make


def job(name, millicores=500, memory="256Mi", **fields):
    amounts = {BATCH_CPU: str(millicores), BATCH_MEMORY: memory}
    return batch_pod(name, resources={"requests": amounts, "limits": amounts}, **fields)


def asked(result):
    """By kind: the amount, and the candidates in their order."""
    for request in result.requests:
        EvictionRequest.model_validate(request)
    return {
        request["kind"]: (request["amount"], [each["name"] for each in request["candidates"]])
        for request in result.requests
    }


def test_memory_pressure_ranks_be_pods_by_priority_and_use(evicting):
    node = evicting()
    node.run(service_pod("web"), memory=50 * GIB)
    node.run(objects.pod("unlabelled"), memory=GIB)
    node.run(job("kept", annotations={"koordinator.sh/eviction-policy": '["BECPUEvict"]'}), memory=GIB)
    for name, priority, size in (("important", 5900, 9), ("small", 5000, 2), ("large", 5000, 6)):
        node.run(job(name, priority=priority), memory=size * GIB)
    assert asked(node.rounds(2)) == {}
    node.run(job("new-a", priority=5000))
    node.run(job("new-b", priority=5000))
    node.host.system = 0, 6 * GIB
    result = node.rounds()
    assert asked(result) == {"BEMemoryEvict": (7 * GIB, ["large", "small", "new-b", "new-a", "important"])}
    assert result.requests[0]["candidates"][0]["frees"] == 6 * GIB
    assert "76800Mi of 102400Mi, which is 75%" in result.requests[0]["message"]


def test_page_cache_is_no_pressure_whatever_the_report_counts(evicting):
    node = evicting()
    node.collect_policy = replace(node.collect_policy, with_page_cache=True)
    node.host.cache[node.run(job("reader"), memory=GIB).cgroup] = 90 * GIB
    assert asked(node.rounds(3)) == {}


def test_a_request_stands_through_its_pause_is_renewed_and_is_taken_back(evicting):
    node = evicting()
    hog = node.run(job("hog"), memory=80 * GIB)
    node.rounds()
    ids = [node.rounds().requests[0]["id"] for _ in range(5)]
    assert len(set(ids[:4])) == 1
    assert ids[4] != ids[0]
    node.host.uses[hog.cgroup] = 0, GIB
    assert node.rounds().requests == []


def test_a_pod_in_its_grace_period_counts_as_freed(evicting):
    node = evicting()
    first, second = node.run(job("first"), memory=10 * GIB), node.run(job("second"), memory=5 * GIB)
    node.host.system = 0, 60 * GIB
    node.mark_leaving(first)
    assert asked(node.rounds(6)) == {}
    node.host.uses[second.cgroup] = 0, 12 * GIB
    assert asked(node.rounds()) == {"BEMemoryEvict": (4 * GIB, ["second"])}


def test_a_pod_that_takes_long_to_leave_does_not_stall_evictions(evicting):
    node = evicting()
    stuck = node.run(job("stuck"), memory=10 * GIB)
    node.run(job("other"), memory=5 * GIB)
    node.host.system = 0, 60 * GIB
    node.mark_leaving(stuck)
    assert asked(node.rounds(44)) == {}
    assert asked(node.rounds(5)) == {"BEMemoryEvict": (7 * GIB, ["other"])}


@pytest.mark.parametrize("fault", ["no meminfo", "a long gap", "no word from the API server"])
def test_nothing_is_asked_on_missing_or_stale_measurements(evicting, fault):
    node = evicting()
    node.run(job("hog"), memory=80 * GIB)
    assert asked(node.rounds(2))
    if fault == "no meminfo":
        node.host.advance = lambda seconds: None
        node.host.write_proc("meminfo", "MemTotal: 1 kB")
    node.state.synced = fault != "no word from the API server"
    assert node.rounds(seconds=60 if fault == "a long gap" else 1).requests == []


def test_starved_be_pods_are_thinned_out_once_the_window_is_covered(evicting):
    node = evicting(**STARVING, cpuEvictTimeWindowSeconds=30)
    node.run(service_pod("web"), cores=3.2)
    node.run(job("frugal", 4000), cores=0.5)
    node.run(job("greedy", 4000), cores=1.5)
    assert asked(node.rounds(10)) == {}
    assert asked(node.rounds()) == {"BECPUEvict": (2800, ["greedy", "frugal"])}


@pytest.mark.parametrize(
    ("web_cores", "job_cores", "expected"),
    [
        pytest.param(3.2, 1.7, {}, id="pods that leave their allowance unused are not starved"),
        pytest.param(4.7, 0, {"BECPUEvict": (4300, ["job"])}, id="below one core their use does not matter"),
        pytest.param(1, 4.2, {}, id="they get enough"),
    ],
)
def test_satisfaction(evicting, web_cores, job_cores, expected):
    node = evicting(**STARVING)
    node.run(service_pod("web"), cores=web_cores)
    node.run(job("job", 8000), cores=job_cores)
    assert asked(node.rounds(2)) == expected


def test_no_small_pod_goes_that_a_large_one_of_its_priority_makes_needless(evicting):
    node = evicting(**STARVING)
    node.run(service_pod("web"), cores=4.2)
    node.run(job("low", 200, priority=4000))
    for name, cores in (("a", 0.14), ("b", 0.13), ("c", 0.12), ("d", 0.11)):
        node.run(job(name, 200, priority=5000), cores=cores)
    node.run(job("large", 4000, priority=5000), cores=0.5)
    assert asked(node.rounds(2)) == {"BECPUEvict": (2000, ["low", "large", "a", "b", "c", "d"])}


def test_starved_victims_that_are_slow_to_exit_cost_no_further_pod(evicting):
    node = evicting(**STARVING)
    node.run(service_pod("web"), cores=3.2)
    pods = [node.run(job(name, 1200), cores=0.4) for name in "abcde"]
    assert asked(node.rounds(2)) == {"BECPUEvict": (1600, list("edcba"))}
    for victim in pods[-2:]:
        node.mark_leaving(victim)
    assert not any(node.rounds(seconds=5).requests for _ in range(20))


def test_pods_that_will_have_enough_once_another_has_left_stay(evicting):
    node = evicting(**STARVING)
    node.run(service_pod("web"), cores=3.2)
    node.run(job("staying", 4800), cores=2)
    node.mark_leaving(node.run(job("leaving", 1000)))
    assert asked(node.rounds(2)) == {}


def test_a_batch_pod_outside_the_tier_that_gets_its_cpu_is_not_starved(evicting):
    node = evicting(**STARVING)
    resources = {"requests": {BATCH_CPU: "5000", "memory": "1Gi"}}
    node.run(objects.pod("mixed", labels=BE, resources=resources), cores=5)
    assert asked(node.rounds(2)) == {}


def test_starvation_that_has_ended_is_not_acted_on(evicting):
    node = evicting(**STARVING, cpuEvictTimeWindowSeconds=30)
    web = node.run(service_pod("web"), cores=5)
    node.run(job("job", 4000), cores=0.2)
    node.rounds(9)
    node.host.uses[web.cgroup] = 0, 0
    assert asked(node.rounds(3)) == {}


@pytest.mark.parametrize(
    ("offered", "expected"),
    [({BATCH_CPU: "900"}, {"BECPUEvict": (3900, ["job"])}), ({BATCH_CPU: "0"}, {}), ({}, {})],
)
def test_satisfaction_by_allocatable_ignores_a_wiped_resource(evicting, offered, expected):
    node = evicting(allocatable=offered, **STARVING, cpuEvictPolicy="evictByAllocatable")
    node.run(job("job", 8000), cores=1)
    assert asked(node.rounds(2)) == expected


@pytest.mark.parametrize(
    ("threshold", "kind", "amount"),
    [
        ({}, "MemoryEvict", 12 * GIB),
        ({"cpuEvictThresholdPercent": 90, "memoryEvictThresholdPercent": 99}, "CPUEvict", 960),
    ],
)
def test_eviction_by_use_takes_pods_that_opted_in(evicting, threshold, kind, amount):
    node = evicting(evictEnabledPriorityThreshold=7999, **threshold)
    for name, labels, priority, share in (
        ("not-opted-in", {}, 5000, 1),
        ("too-important", OPTED_IN, 9000, 1),
        ("mid", OPTED_IN, 7000, 2),
        ("small", OPTED_IN, 5000, 1),
        ("large", OPTED_IN, 5000, 2),
        ("idle", OPTED_IN, 5000, 0),
        ("ranked-low", OPTED_IN | {"koordinator.sh/priority": "7"}, 5000, 1),
    ):
        node.run(service_pod(name, labels=labels, priority=priority), cores=share, memory=share * 10 * GIB)
    assert asked(node.rounds(2)) == {kind: (amount, ["ranked-low", "large", "small", "mid"])}


@pytest.mark.parametrize(
    ("allocatable", "expected"),
    [
        (
            {BATCH_CPU: "2000", BATCH_MEMORY: "2Gi"},
            {
                "CPUAllocatableEvict": (1200, ["large", "small"]),
                "MemoryAllocatableEvict": (1288490189, ["large", "small"]),
            },
        ),
        ({BATCH_CPU: "3000", "kubernetes.io/mid-cpu": "500"}, {"CPUAllocatableEvict": (550, ["mid"])}),
        ({BATCH_CPU: "0", BATCH_MEMORY: "0"}, {}),
    ],
)
def test_eviction_by_requests(evicting, allocatable, expected):
    marks = {
        f"{resource}AllocatableEvict{mark}Percent": percent
        for resource in ("cpu", "memory")
        for mark, percent in (("Threshold", 110), ("Lower", 90))
    }
    node = evicting(allocatable=allocatable, allocatableEvictPriorityThreshold=7999, **marks)
    node.run(job("small", 1000, "1Gi", labels=BE | OPTED_IN, priority=5000))
    node.run(job("large", 2000, "2Gi", labels=BE | OPTED_IN, priority=5000))
    node.run(
        objects.pod(
            "mid", labels=OPTED_IN, priority=7000, resources={"requests": {"kubernetes.io/mid-cpu": "1000"}}
        )
    )
    assert asked(node.rounds(2)) == expected


@pytest.fixture
def mixed(evicting):
    """A node at 80%, with a pod for each of two kinds."""

    def make(kinds=tuple(EvictionKind)):
        node = evicting(kinds=kinds, evictEnabledPriorityThreshold=7999)
        node.run(job("job"), memory=20 * GIB)
        return node, node.run(service_pod("mid", labels=OPTED_IN, priority=7000), memory=60 * GIB)

    return make


def test_a_later_kind_asks_only_once_the_be_pods_have_not_sufficed_in_this_shortage(mixed):
    node, mid = mixed()
    [request] = node.rounds(2, short_request_ids=["of an earlier agent"]).requests
    assert request["kind"] == "BEMemoryEvict"
    short = {"short_request_ids": [request["id"]]}
    assert list(asked(node.rounds(**short))) == ["BEMemoryEvict", "MemoryEvict"]
    assert list(asked(node.rounds(8, **short))) == ["BEMemoryEvict", "MemoryEvict"]

    node.host.uses[mid.cgroup] = 0, GIB
    assert asked(node.rounds(8, **short)) == {}
    node.host.uses[mid.cgroup] = 0, 60 * GIB
    assert list(asked(node.rounds(**short))) == ["BEMemoryEvict"]


def test_a_kind_that_only_reports_holds_no_other_up(mixed):
    node, _ = mixed(kinds=("MemoryEvict",))
    assert list(asked(node.rounds(2))) == ["BEMemoryEvict", "MemoryEvict"]


def test_a_later_kinds_victim_that_is_leaving_spares_the_be_pods(mixed):
    node, mid = mixed()
    node.mark_leaving(mid)
    assert asked(node.rounds(2)) == {}


def test_a_fault_in_suppression_stops_no_eviction_by_cpu_use(evicting, monkeypatch):
    monkeypatch.setattr(Suppressor, "step", lambda *_: 1 / 0)
    node = evicting(evictEnabledPriorityThreshold=7999, cpuEvictThresholdPercent=90)
    node.run(service_pod("busy", labels=OPTED_IN, priority=5000), cores=8)
    assert asked(node.rounds(2)) == {"CPUEvict": (960, ["busy"])}


@pytest.mark.parametrize("method", ["configure", "step"])
def test_a_node_that_fails_at_measuring_does_not_claim_to_protect(evicting, monkeypatch, method):
    monkeypatch.setattr(Measuring, method, lambda *_: 1 / 0)
    node = evicting()
    node.rounds(12)
    assert node.feature("BEMemoryEvict") == node.feature("cpuSuppression") == ("Unsupported", "NotMeasured")
