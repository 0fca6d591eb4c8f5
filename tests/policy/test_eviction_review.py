import pytest

from cotenant.api import keys
from cotenant.api.eviction import Candidate, EvictionKind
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
