import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.amount import Amount
from cotenant.api.node.topology import Cpu
from cotenant.policy.features import cpu_burst as burst
from cotenant.policy.features import cpu_suppression as suppression
from cotenant.policy.features import memory_backstop as backstop
from cotenant.policy.features.cpu_burst import read_burst_annotation
from cotenant.policy.features.cpu_suppression import cpusets
from cotenant.policy.node.feature import Node, Settings
from cotenant.policy.node.history import Averages, Series, percentiles
from cotenant.policy.node.report import read_collect_policy
from cotenant.policy.planning.reading import node_facts
from cotenant.policy.planning.status import node_status
from tests.support import objects

places = st.tuples(st.integers(0, 5), st.integers(0, 1), st.integers(0, 2))


@given(st.lists(places, max_size=24), st.integers(0, 30), st.sets(st.integers(0, 23)))
def test_as_many_cpus_are_chosen_as_asked_for_and_eligible(machine, count, lsr):
    eligible = [Cpu(cpu, *place) for cpu, place in enumerate(machine)]
    chosen = cpusets.choose_cpus(count, eligible, lsr)
    assert len(chosen) == min(count, len(eligible))
    assert chosen <= {cpu.id for cpu in eligible}


@given(st.lists(places, min_size=1, max_size=24), st.integers(0, 30), st.sets(st.integers(0, 23)))
def test_as_many_shared_cpus_are_chosen_and_no_exclusive_one(machine, count, owned):
    cpus = [Cpu(cpu, *place) for cpu, place in enumerate(machine)]
    eligible = [cpu for cpu in cpus if cpu.id not in owned]
    chosen = cpusets.choose_shared_cpus(count, eligible, [cpu for cpu in cpus if cpu.id in owned])
    assert (len(chosen), chosen & owned) == (min(count, len(eligible)), set())


def test_whole_cores_are_taken_from_each_socket_in_turn():
    machine = [Cpu(cpu, core=cpu % 4 % 2, socket=cpu % 4 // 2, node=0) for cpu in range(8)]
    assert cpusets.choose_cpus(5, machine, ()) == {0, 4, 2, 6, 1}


@given(
    st.integers(-9000, 99000),
    st.none() | st.integers(1000, 10**7),
    st.integers(1000, 96000),
    st.integers(0, 10**6),
)
def test_the_tiers_quota_keeps_its_floor_and_stays_near_the_allowance(allowed, current, capacity, floor):
    quota = suppression.next_quota_us(allowed=allowed, current_us=current, capacity=capacity, floor_us=floor)
    floor = max(floor, 10_000, capacity // 20 * 100)
    assert floor <= quota < max(allowed * 100, floor) + capacity + 1000
    assert current is None or quota < max(current + capacity * 10, floor) + 1000
    assert quota % 1000 == 0


@given(st.integers(0, 2**44), st.integers(0, 2**44))
def test_the_backstop_leaves_eviction_room_to_act_first(threshold, ceiling):
    at = backstop.marks(threshold=threshold, ceiling=ceiling)
    assert threshold <= at.hold <= at.brink <= max(ceiling, threshold)
    assert at.hold >= ceiling * 9 // 10


@given(
    st.builds(backstop.Footprint, *[st.integers(0, 2**40)] * 3),
    st.integers(-(2**40), 2**40),
    st.integers(0, 2**30),
    st.none() | st.integers(0, 2**40),
)
def test_a_bound_is_never_below_what_the_pod_has(pod, room, slack, earlier):
    bound = backstop.bound_bytes(pod, room=room, slack=slack, earlier=earlier)
    assert pod.charged <= bound <= max(pod.charged, pod.held + max(room, slack)) + 2**20
    assert bound % 2**16 == 0  # The kernel would round it to pages, and the journal would not know it again.


@given(
    st.integers(1000, 10**7),
    st.integers(100, 2**62),
    st.lists(st.tuples(st.booleans(), st.sampled_from(burst.Pool), st.booleans())),
)
def test_a_raised_quota_stays_between_its_base_and_its_ceiling(base, percent, rounds):
    quota, ceiling = base, burst.ceiling_us(base, percent)
    for throttled, pool, funded in rounds:
        quota = burst.next_quota_us(
            current=quota, base=base, ceiling=ceiling, throttled=throttled, pool=pool, funded=funded
        )
        assert base <= quota <= base * percent // 100


@given(st.lists(st.integers(0, 10**6), min_size=1))
def test_percentiles_are_samples_in_rising_order(values):
    found = percentiles([Amount(value, 0) for value in values])
    ranks = [found[name].cpu for name in ("p50", "p90", "p95", "p99")]
    assert ranks == sorted(ranks)
    assert set(ranks) <= set(values)


def test_history_stops_growing_however_long_its_span_and_however_many_pods_pass():
    series, averages, day = Series(), Averages(), 24 * 3600
    sizes = []
    tracemalloc.start()
    for second in range(0, 3 * day, 6):
        series.add(float(second), second, day)
        averages.add(float(second), {f"pod-{second}": Amount(1, 1)}, 300)
        if second % day == day - 6:
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] < sizes[0] * 1.05 < 1 << 20
    assert len(series.within(3 * day, day, covering=0.99)) == 3599


def test_a_nodemetrics_spec_is_kept_within_bounds():
    durations = {"durations": ["1h30m", "0", "soon", "9999h"]}
    policy = {"reportIntervalSeconds": 1, "aggregateDurationSeconds": -5, "nodeAggregatePolicy": durations}
    read = read_collect_policy({"metricCollectPolicy": policy})
    assert (read.report_seconds, read.average_seconds, read.durations) == (30, 60, (("1h30m", 5400),))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{"policy": "auto"', "is ignored: "),
        ('{"cfsQuotaBurstPercent": 5}', "is ignored: cfsQuotaBurstPercent"),
        ('{"polcy": "auto"}', "is ignored in part: polcy"),
        ("[" * 5000, "is ignored: "),
    ],
)
def test_a_bad_burst_annotation_is_named(text, told):
    annotation = read_burst_annotation(text)
    assert (annotation.fields, told in annotation.problem) == ((), True)


@pytest.mark.parametrize(
    ("text", "barred", "named"),
    [
        ('{"cpuset": "0-1"}', {0, 1}, False),
        ('{"cpuset": "0-1", "cpusetExclusive": false}', set(), False),
        ('{"cpuset": "x"}', set(), True),
    ],
)
def test_the_systems_cpus(text, barred, named):
    room = node_facts(objects.node("n", annotations={"node.koordinator.sh/system-qos-resource": text}))
    assert (room.barred_cpus, "system-qos-resource" in (room.problem or "")) == (barred, named)


def test_status_names_each_configured_kind_of_eviction():
    threshold = {
        "enable": True,
        "evictEnabledPriorityThreshold": 5999,
        "cpuEvictBESatisfactionLowerPercent": 70,
        "cpuEvictBESatisfactionUpperPercent": 80,
    }
    found = node_status((), Node(Settings({"resourceUsedThresholdWithBE": threshold})))
    assert {
        each.name: (each.state, each.reason) for each in found if each.name not in ("nri", "batchLimits")
    } == {
        "cpuSuppression": ("Enforced", "Cpuset"),
        "BEMemoryEvict": ("Enforced", "Watching"),
        "memoryBackstop": ("Enforced", "Standby"),
        "MemoryEvict": ("Unsupported", "NotAllowed"),
        "BECPUEvict": ("Unsupported", "InvalidSettings"),
    }
