from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api import keys
from cotenant.api.models.eviction import Candidate, EvictionKind
from cotenant.policy.eviction_review import RateLimit, why_not_evict
from tests.support import objects

OPTED_IN = {keys.EVICTION_ENABLED: "true"}
STRATEGY = {"enable": True, "evictEnabledPriorityThreshold": 5999}
NOW = 1_800_000_000  # 2027-01-15T08:00:00Z


def fate(kind, *, metadata=None, phase="Running", **fields):
    pod = objects.pod("p", nodeName="n", resources={"requests": {"cpu": "1"}}, **fields)
    pod["metadata"] |= {"uid": "u", **(metadata or {})}
    candidate = Candidate(namespace="default", name="p", uid="u", frees=1)
    verdict = why_not_evict(
        candidate,
        pod | {"status": {"phase": phase}},
        node="n",
        kind=EvictionKind(kind),
        strategy=STRATEGY,
        now=NOW,
    )
    return verdict and verdict[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({}, None, id="a BE pod may go"),
        pytest.param(
            {"annotations": {keys.EVICTION_POLICY: '["BEMemoryEvict"]'}}, None, id="its policy lists the kind"
        ),
        pytest.param(
            {"annotations": {keys.EVICTION_POLICY: "BEMemoryEvict"}}, "Spared", id="its policy is no JSON"
        ),
        pytest.param(
            {"annotations": {keys.EVICTION_POLICY: '"BEMemoryEvict"'}}, "Spared", id="its policy is no list"
        ),
        pytest.param({"annotations": {"kubernetes.io/config.mirror": "x"}}, "Spared", id="a static pod"),
        pytest.param({"phase": "Succeeded"}, "Gone", id="it has finished"),
        pytest.param(
            {"metadata": {"deletionTimestamp": "2027-01-15T08:00:01Z"}}, "Leaving", id="in its grace period"
        ),
        pytest.param(
            {"metadata": {"deletionTimestamp": "2027-01-15T07:59:59Z"}},
            "Spared",
            id="stuck, so it frees nothing",
        ),
    ],
)
def test_a_be_pod(fields, expected):
    assert fate("BEMemoryEvict", labels={keys.QOS_CLASS: "BE"}, **fields) == expected


@pytest.mark.parametrize(
    ("kind", "labels", "priority", "expected"),
    [
        pytest.param("MemoryEvict", OPTED_IN, 5999, None, id="at the threshold"),
        pytest.param("MemoryEvict", OPTED_IN, 6000, "Spared", id="above it"),
        pytest.param("MemoryEvict", OPTED_IN, 0, "Spared", id="a service with no priority counts as 9500"),
        pytest.param("MemoryEvict", {}, 5000, "Spared", id="it has not opted in"),
        pytest.param("CPUEvict", OPTED_IN, 5000, "Spared", id="the kind has no threshold"),
    ],
)
def test_eviction_by_priority(kind, labels, priority, expected):
    assert fate(kind, labels=labels, priority=priority) == expected


def test_the_limit_holds_in_any_minute_and_a_refused_eviction_does_not_count():
    limit = RateLimit(2)
    assert [limit.take(now) for now in (0, 50, 59, 60, 109)] == [True, True, False, True, False]
    limit.give_back(60)
    assert limit.take(109)


def taken(limit, now, node, wanted):
    """Ask as the manager does for one request, which ends at the first refusal."""
    return next((count for count in range(wanted) if not limit.take(now, node)), wanted)


def test_one_node_leaves_places_for_those_that_ask_after_it():
    limit = RateLimit(60)
    assert [taken(limit, 0, node, 64) for node in "abcde"] == [48, 6, 3, 2, 1]


def test_a_freed_place_goes_to_the_node_that_has_waited_and_not_to_the_one_that_asks_first():
    limit = RateLimit(1)
    asked = [(0, "greedy"), (40, "greedy"), (50, "greedy"), (55, "other"), (60, "greedy"), (110, "other")]
    asked += [(119, "greedy"), (120, "greedy"), (121, "other")]
    assert [each for each in asked if limit.take(*each)] == [(0, "greedy"), (60, "greedy"), (121, "other")]


def test_a_node_that_has_stopped_asking_holds_nobody_up():
    limit = RateLimit(1)
    asked = [(0, "a"), (50, "b"), (61, "a"), (81, "a")]
    assert [each for each in asked if limit.take(*each)] == [(0, "a"), (81, "a")]


@given(per_minute=st.integers(1, 30), pauses=st.lists(st.sampled_from([1, 4, 20]), min_size=2, max_size=5))
def test_nodes_that_never_stop_asking_stay_within_the_limit_and_none_starves(per_minute, pauses):
    limit, times, had = RateLimit(per_minute), [], Counter()
    for now in range(900):
        for node, pause in enumerate(pauses):
            if now % pause == 0:
                count = taken(limit, now, str(node), 64)
                times += [now] * count
                had[node] += count if now >= 60 else 0
    assert all(later - first >= 60 for first, later in zip(times, times[per_minute:], strict=False))
    assert min(had.values()) >= max(sum(had.values()) // len(pauses) // 3, 1)
