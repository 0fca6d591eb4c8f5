"""After any sequence of events, disconnects and relists, the running sums equal a recount."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant.fleet.informers import MemberInformers
from cotenant.kube import informer as informer_module
from cotenant.kube.resources import NODES, PODS
from cotenant.policy.members.summary import Totals
from tests.fleet.recount import by_value, recount
from tests.fleet.simulated_member import SimulatedMember

names = st.sampled_from("abcdef")
amounts = st.dictionaries(
    st.sampled_from(["cpu", "memory", "hugepages-2Mi", "kubernetes.io/batch-cpu"]),
    st.sampled_from(["0", "1m", "250m", "1500m", "3", "64Mi", "1G"]),
    max_size=3,
)
resources = st.fixed_dictionaries({"requests": amounts})
containers = st.lists(
    st.fixed_dictionaries({"resources": resources}, optional={"restartPolicy": st.just("Always")}), max_size=2
)
pods = st.fixed_dictionaries(
    {
        "kind": st.just("Pod"),
        "metadata": st.fixed_dictionaries({"name": names, "namespace": st.just("default")}),
        "spec": st.fixed_dictionaries(
            {"containers": containers},
            optional={
                "initContainers": containers,
                "nodeName": names,
                "overhead": amounts,
                "resources": resources,
            },
        ),
        "status": st.fixed_dictionaries(
            {"phase": st.sampled_from(["Pending", "Running", "Succeeded", "Failed", "Unknown"])}
        ),
    }
)
conditions = st.sampled_from(
    [[], *([{"type": "Ready", "status": state}] for state in ("True", "True", "False"))]
)
nodes = st.fixed_dictionaries(
    {
        "kind": st.just("Node"),
        "metadata": st.fixed_dictionaries({"name": names}),
        "spec": st.fixed_dictionaries({"unschedulable": st.sampled_from([False, False, True])}),
        "status": st.fixed_dictionaries({"allocatable": amounts, "conditions": conditions}),
    }
)
changes = st.one_of(
    st.tuples(st.just("put"), pods | nodes),
    st.tuples(st.just("delete"), st.sampled_from(["Pod", "Node"]), names),
)
faults = st.one_of(
    st.tuples(st.sampled_from(["down", "up", "compact"])),
    st.tuples(st.just("cut"), st.integers(1, 400), st.booleans()),
)
# Each step is followed by this many passes of the event loop, so it lands anywhere in a list or a frame.
steps = st.lists(st.tuples(changes | faults, st.sampled_from([0, 0, 1, 3, 10, 40])), min_size=8, max_size=30)


@pytest.fixture(scope="module", autouse=True)
def _no_pauses():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(informer_module, "FIRST_PAUSE_SECONDS", 0)
        patch.setattr(informer_module, "MIN_WATCH_SECONDS", 0)
        yield


async def passes(count):
    for _ in range(count):
        await asyncio.sleep(0)


def take(member, action, *arguments):
    if action in ("down", "up"):
        member.down = action == "down"
    elif action == "cut":
        member.cut_after = arguments
    else:
        getattr(member, action)(*arguments)


async def play(existing, steps, chunk_size):
    member, shared, totals = SimulatedMember(chunk_size=chunk_size), MemberInformers(), Totals()
    for obj in existing:
        member.put(obj)
    async with shared.connected("member", member):
        informers = [shared.get("member", resource) for resource in (NODES, PODS)]
        for informer in informers:
            informer.add_handler(totals.change)
        for step, count in steps:
            take(member, *step)
            await passes(count)
            if count:  # Between two summaries, what is schedulable is adjusted and not counted afresh.
                totals.summary(informers[1].records)
        member.down, member.cut_after = False, None
        member.requests.clear()
        # An informer has read everything once it asks for what follows the last version.
        async with asyncio.timeout(60):
            while (
                len({q["path"] for q in member.requests if q.get("resourceVersion") == str(member.version)})
                < 2
            ):
                await passes(1)
    expected = recount(*(list(member.objects[kind].values()) for kind in ("Node", "Pod")))
    assert by_value(totals.summary(informers[1].records).figures) == expected


@settings(max_examples=250)
@given(st.lists(pods | nodes, max_size=8), steps, st.sampled_from([23, 200, 1 << 16]))
def test_running_sums_equal_a_recount(existing, steps, chunk_size):
    asyncio.run(play(existing, steps, chunk_size))
