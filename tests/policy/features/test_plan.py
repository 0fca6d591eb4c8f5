import json
import math
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.memory_policy import parse_policy
from cotenant.policy.features import batch_limits, numa_policy
from cotenant.policy.features.memory_qos import reclaim
from cotenant.policy.features.memory_qos.settings import MemorySettings, read_memory_annotation
from cotenant.policy.features.memory_qos.values import container_values
from cotenant.policy.node.facts import AgentOptions, NodeFacts
from cotenant.policy.node.feature import POD, Node, Owner, Settings
from cotenant.policy.planning.planner import plan_node, plan_pod, values_of
from cotenant.policy.planning.reading import node_facts, pod_facts, sandbox_facts
from tests.support import objects
from tests.support.agents import PROTECTING, batch_pod, service_pod

CPU, MEMORY = "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"
NODE = Node(Settings({}), NodeFacts(), AgentOptions(kata_guest_bytes={"kata": 2048 << 20}))
PERCENT, BYTES = st.integers(0, 100), st.integers(0, 2**62)
VALUES = st.integers(-30, 110) | st.sampled_from([None, True, 0.5, 2**70, "auto", "none", [], {"a": 1}])
NAMES = st.sampled_from(["policy", "minLimitPercent", "WMARKMINADJ", "oomKillGroup", "cpuset", "overhead"])
JSON = VALUES | st.dictionaries(NAMES, VALUES, max_size=3)


def container(name, cpu, *, limited=True, **fields):
    amounts = {CPU: str(cpu), MEMORY: f"{cpu}Mi"}
    return {"name": name, "resources": {"requests": amounts, "limits": amounts if limited else {}}, **fields}


def both_ways(pod, handler=None, node=NODE):
    """Return the limits of the pod and its containers, which its spec and its sandbox must agree on."""
    metadata = pod["metadata"]
    sandbox = sandbox_facts(uid="u", tier="besteffort", **metadata)
    plans = [plan_pod(replace(facts, handler=handler), node) for facts in (pod_facts(pod), sandbox)]
    from_spec, from_sandbox = (
        {want.owner.name: plan.values(want.owner) for want in plan.wants} for plan in plans
    )
    assert from_spec == from_sandbox
    return {name: (values["cpu.max"].split()[0], values["memory.max"]) for name, values in from_spec.items()}


def sized(millicores, mibs=None):
    return str(millicores * 100), str((mibs or millicores) << 20)


def test_one_container_without_limits_leaves_the_pod_without():
    pod = batch_pod("job", containers=[container("a", 1000), container("b", 500, limited=False)])
    assert both_ways(pod) == {"": ("max", "max"), "a": sized(1000), "b": ("max", "max")}


@pytest.mark.parametrize(("init", "total"), [([container("init", 2000)], 2000), ([], 1500)])
def test_init_containers_and_sidecars_count_by_the_kubernetes_rule(init, total):
    sidecar = container("sidecar", 500, restartPolicy="Always")
    pod = batch_pod("job", initContainers=[*init, sidecar], containers=[container("main", 1000)])
    own = {"sidecar": sized(500), "main": sized(1000)} | ({"init": sized(2000)} if init else {})
    assert both_ways(pod) == {"": sized(total), **own}


def test_a_kata_pod_has_room_for_guest_and_overhead_and_keeps_its_quota():
    overhead = {"cpu": "250m", "memory": "320Mi"}
    pod = batch_pod("vm", kata_handler="kata", containers=[container("main", 4096)], overhead=overhead)
    suppressing = Settings({"resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"}})
    node = Node(suppressing, NodeFacts(cpu_ratio=Fraction(2)), NODE.options)
    assert both_ways(pod, "kata", node) == {"": sized(4346, 4096 + 2048 + 320), "main": sized(4096)}
    assert both_ways(pod, "kata-other", node)[""] == ("434600", "max")


def test_a_batch_pod_outside_the_suppressed_tier_keeps_its_quota():
    by_quota = Settings({"resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressPolicy": "cfsQuota"}})
    node = Node(by_quota, NodeFacts(), AgentOptions())
    proxy = {"name": "proxy", "resources": {"limits": {"cpu": "100m"}}}
    for others, quotas in (([], ("max 100000",) * 2), ([proxy], ("110000 100000", "100000 100000"))):
        pod = batch_pod("job", containers=[container("main", 1000), *others])
        plan = plan_pod(pod_facts(pod), node)
        assert (plan.values()["cpu.max"], plan.values(Owner("container", "main"))["cpu.max"]) == quotas


def test_a_sidecar_is_protected_and_an_init_container_is_not():
    resources = {"requests": {"memory": "2Mi"}}
    init = [
        {"name": "init", "resources": resources},
        {"name": "side", "resources": resources, "restartPolicy": "Always"},
    ]
    node = Node(Settings(PROTECTING), NodeFacts(), AgentOptions())
    plan = plan_pod(pod_facts(service_pod("web", initContainers=init)), node)
    assert {want.owner.name for want in plan.wants if want.owner != POD} == {"side", "main"}
    assert plan.values(Owner("container", "side"))["memory.min"] == str(1 << 20)


def test_an_oom_group_never_reaches_a_tier():
    block = {"memoryQOS": {"enable": True, "oomKillGroup": 1}}
    node = Node(Settings({"resourceQOSStrategy": {"lsClass": block}}), NodeFacts(), AgentOptions())
    plan = plan_pod(pod_facts(service_pod("web")), node)
    assert plan.values()["memory.oom.group"] == "1"
    assert plan_node([plan.facts], node) == []


@pytest.mark.parametrize(
    ("text", "fields", "told"),
    [
        (
            '{"minLimitPercent": 101, "lowLimitPercent": 5}',
            {"lowLimitPercent": 5},
            "ignored in part: minLimitPercent",
        ),
        ('{"minLimitPercent": "5", "lowLimitPercent": 5}', {}, "is ignored: minLimitPercent"),
        ('{"minLimitPercnt": 5}', {}, 'did you mean "minLimitPercent"'),
        ("{", {}, "is ignored: invalid JSON"),
        (" " * 5000, {}, "more than 4096 characters"),
    ],
    ids=["range", "type", "spelling", "syntax", "size"],
)
def test_a_bad_memory_annotation_is_named(text, fields, told):
    annotation = read_memory_annotation(text)
    assert dict(annotation.fields) == fields
    assert told in annotation.problem


@given(JSON.map(json.dumps) | st.text('{}[]":,1a\\', max_size=12))
def test_any_annotation_gives_a_plan_that_the_kernel_can_parse(text):
    keys = (
        "koordinator.sh/memoryQOS",
        "scheduling.koordinator.sh/resource-status",
        "cotenant.dev/batch-spec",
    )
    pod = service_pod("web", annotations=dict.fromkeys(keys, text))
    for facts in (pod_facts(pod), sandbox_facts(uid="u", tier="burstable", **pod["metadata"])):
        assert all(-25 <= int(value) <= 1 << 30 for value in plan_pod(facts, NODE).values().values())


@given(st.text("0123456789.e-/n ", max_size=8))
def test_no_ratio_raises_a_quota(text):
    node = objects.node("n", annotations={"node.koordinator.sh/cpu-normalization-ratio": text})
    assert 1000 <= int(batch_limits.cpu_max(500, node_facts(node).cpu_ratio).split()[0]) <= 50000


@given(BYTES, BYTES, PERCENT, PERCENT, PERCENT, st.sampled_from([4096, 65536]))
def test_a_containers_values_are_whole_pages_and_in_order(one, other, minimum, low, throttling, page):
    request, limit = sorted((one, other))
    values = container_values(request, limit, MemorySettings(minimum, low, throttling), page=page)
    numbers = {name: int(value) for name, value in values.items()}
    protected = numbers.get("memory.min", 0)
    assert all(number % page == 0 for number in numbers.values())
    assert protected <= numbers.get("memory.low", protected) <= request
    assert ("memory.high" in numbers) == bool(throttling)
    assert request - page < numbers.get("memory.high", limit) <= limit


@given(st.lists(st.tuples(st.integers(0, 2**40), PERCENT), max_size=5))
def test_a_tier_covers_its_pods(asked):
    pods = [
        service_pod(
            "web",
            resources={"requests": {"cpu": "1", "memory": str(request)}},
            annotations={"koordinator.sh/memoryQOS": json.dumps({"minLimitPercent": percent})},
        )
        for request, percent in asked
    ]
    plans = [plan_pod(pod_facts(pod), NODE) for pod in pods]
    wants = plan_node([plan.facts for plan in plans], NODE)
    tiers = {tier: values_of(wants, Owner("tier", tier)) for tier in ("kubepods", "burstable")}
    assert tiers["kubepods"] == tiers["burstable"]
    assert int(tiers["burstable"].get("memory.min", 0)) >= sum(
        int(p.values().get("memory.min", 0)) for p in plans
    )


@given(
    st.integers(0, 2**40),
    st.dictionaries(st.sampled_from("abcde"), st.tuples(st.integers(-25, 50), st.integers(0, 2**40))),
)
def test_a_shortfall_is_taken_from_the_highest_adjustment_first(shortfall, offers):
    shares = reclaim.shares_of(shortfall, offers)
    assert sum(shares.values()) <= shortfall
    for pod, share in shares.items():
        adjustment, available = offers[pod]
        assert adjustment > 0
        assert share <= available
        assert all(shares.get(other, 0) == has for other, (each, has) in offers.items() if each > adjustment)


@given(BYTES, PERCENT, st.integers(1, 1000))
def test_reclaim_stops_below_where_it_starts(ceiling, ratio, scale):
    assert reclaim.watermarks(math.inf, ratio, scale) is None
    if ratio:
        start, stop = reclaim.watermarks(ceiling, ratio, scale)
        assert 0 <= stop <= start <= ceiling


@pytest.mark.parametrize(
    ("text", "shown", "holds"),
    [
        (
            '{mode: MPOL_INTERLEAVE, nodes: "0,3", flags: [MPOL_F_STATIC_NODES]}',
            "interleave=static:0,3",
            True,
        ),
        ('{mode: MPOL_BIND, nodes: "0-7"}', "bind:0-3", True),
        ("{mode: MPOL_PREFERRED}", "local", True),
        ("{mode: MPOL_PREFERRED_MANY, nodes: 1}", "prefer (many):1", True),
        ("{mode: MPOL_BIND, nodes: 1}", "bind:2", False),
        ("{mode: MPOL_BIND, nodes: 1}", "default", False),
    ],
)
def test_a_policy_is_recognised_in_numa_maps(text, shown, holds):
    assert numa_policy.is_in_effect(parse_policy("key", text, obj="Pod"), shown) == holds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "{mode: MPOL_WEIGHTED_INTERLEAVE, nodes: 0}",
            "MPOL_WEIGHTED_INTERLEAVE needs Linux 6.9, and this node has 6.1",
        ),
        ("{mode: MPOL_BIND, nodes: 2}", "it names NUMA nodes 2, and this node has memory on 0-1"),
        ("{mode: MPOL_BIND, nodes: 2, flags: [MPOL_F_RELATIVE_NODES]}", None),
        ('{mode: MPOL_BIND, nodes: "1-2"}', None),
    ],
)
def test_a_policy_that_this_node_would_refuse_is_named(text, cause):
    assert (
        numa_policy.obstacle(parse_policy("key", text, obj="Pod"), kernel=(6, 1), numa_nodes={0, 1}) == cause
    )
