"""Nothing is lent twice, or where it is being taken back."""

from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant.api import keys
from cotenant.api.keys import BATCH_CPU, BATCH_MEMORY, MID_CPU, MID_MEMORY
from cotenant.policy.lending.capacity import capacity_of
from tests.policy.test_capacity import config, stamp
from tests.support import objects
from tests.support.lending import GIB, usage

PRIORITIES = {"prod": 9000, "mid": 7000, "batch": 5000, "free": 3000}
NAMES = {"batch": keys.BATCH_RESOURCES, "mid": (MID_CPU, MID_MEMORY)}
STATIC = {"midReclaimMode": "static", "midStaticCPUReservedPercent": 50, "midStaticMemoryReservedPercent": 50}


class Pod(NamedTuple):
    """Each amount is of cores and of Gi alike."""

    priority: str
    request: int
    use: int | None
    asks: str | None = None  # The tier whose resources it requests, if not the native ones.

    def manifest(self, name):
        cpu, memory = NAMES.get(self.asks, ("cpu", "memory"))
        requests = {cpu: str(self.request * (1000 if self.asks else 1)), memory: f"{self.request}Gi"}
        return objects.pod(name, resources={"requests": requests}, priority=PRIORITIES[self.priority])


def both(amount):
    return usage(amount, f"{amount}Gi")


def plan(colocation, pods, *, system=0, threshold=None, predicted=0, third_party=0):
    """A node of 64 cores and 64Gi."""
    taken = f'{{"{BATCH_CPU}": "{third_party}k", "{BATCH_MEMORY}": "{third_party}Gi"}}'
    allocations = f'{{"allocations": [{{"priority": "koord-batch", "resources": {taken}}}]}}'
    node = objects.node(
        "n",
        status={"capacity": both(64)["resources"]},
        annotations={keys.THIRD_PARTY_ALLOCATIONS: allocations},
    )
    status = {
        "updateTime": stamp(0),
        "nodeMetric": {
            "nodeUsage": both(system + sum(pod.use or 0 for pod in pods)),
            "systemUsage": both(system),
        },
        "prodReclaimableMetric": {"resource": both(predicted)},
        "podsMetric": [
            {"namespace": "default", "name": str(index), "podUsage": both(pod.use)}
            for index, pod in enumerate(pods)
            if pod.use is not None
        ],
    }
    manifests = [pod.manifest(str(index)) for index, pod in enumerate(pods)]
    lending = config({"enable": True} | colocation)
    return capacity_of(lending, node, manifests, {"status": status}, threshold=threshold).resources


@pytest.mark.parametrize(
    ("colocation", "pods", "expected"),
    [
        pytest.param(STATIC, [], (32, 32), id="batch gets what the mid offer leaves"),
        pytest.param(
            STATIC, [Pod("prod", 50, 50)], (0, 14), id="a static share is not there when services use it"
        ),
        pytest.param(
            STATIC, [Pod("batch", 40, 1, "batch")], (40, 24), id="what batch pods were promised is kept"
        ),
        pytest.param(
            STATIC | {"memoryReclaimThresholdPercent": 100},
            [Pod("batch", 60, 1, "batch"), Pod("mid", 20, 1, "mid")],
            (44, 20),
            id="batch pods do not push the mid offer below its requests",
        ),
        pytest.param(
            {"memoryReclaimThresholdPercent": 75},
            [Pod("mid", 8, None, "mid")],
            (40, 0),
            id="an unmeasured mid pod",
        ),
        pytest.param(
            {"memoryCalculatePolicy": "request"},
            [Pod("prod", 1, 56)],
            (8, 0),
            id="a service far above its request",
        ),
    ],
)
def test_batch_and_mid_memory(colocation, pods, expected):
    got = plan(colocation, pods)
    assert (got[BATCH_MEMORY] / GIB, got[MID_MEMORY] / GIB) == expected


def test_a_node_that_evicts_a_mid_pod_has_no_room_for_its_successor():
    threshold = {"enable": True, "memoryEvictThresholdPercent": 85, "memoryEvictLowerPercent": 75}
    services = Pod("prod", 50, 46)
    before = plan(STATIC, [services, Pod("mid", 10, 10, "mid")], threshold=threshold)
    assert (before[MID_MEMORY], before[BATCH_MEMORY], before[MID_CPU]) == (0, 0, 18_000)
    assert plan(STATIC, [services], threshold=threshold)[MID_MEMORY] == 2 * GIB


def test_a_report_with_the_page_cache_does_not_show_that_eviction_is_near():
    pods, threshold = [Pod("batch", 1, 50, "batch")], {"enable": True}
    assert plan({}, pods, threshold=threshold)[BATCH_MEMORY] == 0
    with_cache = {"metricMemoryCollectPolicy": "usageWithPageCache"}
    assert plan(with_cache, pods, threshold=threshold)[BATCH_MEMORY] == 15 * GIB


_AMOUNT, _PERCENT = st.integers(0, 24), st.integers(0, 100)
_POD = st.builds(
    Pod,
    st.sampled_from(sorted(PRIORITIES)),
    _AMOUNT,
    st.none() | _AMOUNT,
    st.sampled_from([None, "batch", "mid"]),
)
_COLOCATION = st.fixed_dictionaries(
    {
        "cpuCalculatePolicy": st.sampled_from(["usage", "maxUsageRequest"]),
        "memoryCalculatePolicy": st.sampled_from(["usage", "request", "maxUsageRequest"]),
        "cpuReclaimThresholdPercent": st.integers(40, 150),
        "memoryReclaimThresholdPercent": st.integers(40, 150),
        "midUnallocatedPercent": _PERCENT,
        "midStaticCPUReservedPercent": _PERCENT,
        "midStaticMemoryReservedPercent": _PERCENT,
    },
    optional={"midReclaimMode": st.just("static")},
)


@settings(max_examples=400)
@given(
    colocation=_COLOCATION,
    pods=st.lists(_POD, max_size=5),
    others=st.fixed_dictionaries({"system": _AMOUNT, "predicted": _AMOUNT, "third_party": st.integers(0, 8)}),
    evict_at=st.none() | st.integers(10, 100),
)
def test_what_is_promised_and_offered_never_exceeds_what_is_there(colocation, pods, others, evict_at):
    marks = {"cpuEvictThresholdPercent": evict_at, "memoryEvictThresholdPercent": evict_at}
    threshold = evict_at and {"enable": True, "evictEnabledPriorityThreshold": 7999, **marks}
    offer = plan(colocation, pods, threshold=threshold, **others)
    promised = others["system"] + others["third_party"]
    promised += sum(
        max(pod.request, pod.use or 0) if pod.asks or pod.use is None else pod.use for pod in pods
    )
    used = others["system"] + sum(pod.use or 0 for pod in pods)
    for index, (name, unit) in enumerate((("cpu", 1000), ("memory", GIB))):
        free = sum(
            max(offer[names[index]] - unit * sum(pod.request for pod in pods if pod.asks == tier), 0)
            for tier, names in NAMES.items()
        )
        there = 64 * unit * max(colocation[f"{name}ReclaimThresholdPercent"], 100) // 100
        assert free <= max(there - promised * unit, 0)
        if evict_at and used * 100 >= 64 * evict_at:
            assert free == 0
