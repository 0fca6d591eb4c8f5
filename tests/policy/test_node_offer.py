"""The floor under a Node's figures, and the note that tells it from an offer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api import keys, offer_note
from cotenant.api.keys import BATCH_CPU, BATCH_MEMORY, MID_CPU
from cotenant.lifecycle.withdrawal import lending_withdrawn
from cotenant.policy.lending.agents import agent_pod
from cotenant.policy.lending.capacity import Capacity, Sum, Term, Withheld
from cotenant.policy.lending.node_offer import floor_of, is_urgent, offer_of, status_patch, with_floor
from cotenant.policy.lending.queue import Floor, Want
from cotenant.policy.planning.reading import node_facts
from tests.support import objects

_AMOUNTS = st.dictionaries(st.sampled_from(keys.LENT_RESOURCES), st.integers(0, 2**40))


def figures(offer, requested):
    plan = Capacity({name: Sum((Term("all", amount),)) for name, amount in offer.items()})
    return offer_of(plan, floor_of(offer, requested))


def node_with(wanted):
    patch = status_patch(wanted)
    annotations, allocatable = (
        {name: value for name, value in part.items() if value is not None}
        for part in (patch["metadata"]["annotations"], patch["status"]["allocatable"])
    )
    return objects.node("n", annotations=annotations, status={"allocatable": allocatable})


@given(offer=_AMOUNTS, requested=_AMOUNTS)
def test_a_floor_admits_the_running_pods_makes_no_room_and_reads_as_no_offer(offer, requested):
    wanted = figures(offer, requested)
    for name in keys.LENT_RESOURCES:
        room = wanted.allocatable.get(name, 0) - requested.get(name, 0)
        assert room == max(offer.get(name, 0) - requested.get(name, 0), 0)
    node = node_with(wanted)
    assert offer_note.offered(node) == node_facts(node).lent == offer
    assert with_floor(wanted, {}) == figures(offer, {})


def test_the_least_move_of_a_floor_is_written_at_once_and_a_small_one_of_the_offer_below_it_is_not():
    held = figures({BATCH_CPU: 100}, {BATCH_CPU: 1000})
    assert is_urgent(held, figures({BATCH_CPU: 100}, {BATCH_CPU: 999}), 0.1)
    assert is_urgent(held, figures({BATCH_CPU: 50}, {BATCH_CPU: 1000}), 0.1)
    assert not is_urgent(held, figures({BATCH_CPU: 99}, {BATCH_CPU: 1000}), 0.1)


def test_a_note_that_another_manager_has_left_behind_changes_nothing():
    node = node_with(figures({BATCH_CPU: 100}, {BATCH_CPU: 1000}))
    node["status"]["allocatable"][BATCH_CPU] = "700"
    assert offer_note.offered(node) == {BATCH_CPU: 700}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "1",
        '{"version": 2, "floor": {"kubernetes.io/batch-cpu": "7"}}',
        '{"version": 1, "floor": 1}',
        "[" * 9000,
    ],
    ids=range(6),
)
def test_a_note_that_cannot_be_read_says_nothing(text):
    node = objects.node(
        "n", annotations={offer_note.ANNOTATION: text}, status={"allocatable": {BATCH_CPU: "7"}}
    )
    assert offer_note.offered(node) == {BATCH_CPU: 7}


def test_cleanup_removes_the_note_of_a_halt():
    patch = lending_withdrawn(node_with(offer_of(Capacity(withheld=Withheld.EVICTING))), inherited=True)
    assert patch["metadata"]["annotations"][offer_note.ANNOTATION] is None


@pytest.mark.parametrize(
    ("requests", "selector", "kept"),
    [
        pytest.param(
            {BATCH_CPU: 10, BATCH_MEMORY: 5}, {"zone": "a"}, {MID_CPU}, id="it fits once all pods end"
        ),
        pytest.param({MID_CPU: 1}, {}, {BATCH_CPU}, id="of the other tier"),
        pytest.param({BATCH_CPU: 11}, {}, {BATCH_CPU, MID_CPU}, id="too large"),
        pytest.param(
            {BATCH_CPU: 1, BATCH_MEMORY: 6}, {}, {BATCH_CPU, MID_CPU}, id="too large in another resource"
        ),
        pytest.param({BATCH_CPU: 1}, {"zone": "b"}, {BATCH_CPU, MID_CPU}, id="for other nodes"),
    ],
)
def test_which_floors_a_waiting_pod_leaves(requests, selector, kept):
    want = Want(tuple(requests.items()), frozenset(selector.items()))
    floor, offer = {BATCH_CPU: 10, MID_CPU: 10}, {BATCH_CPU: 1, BATCH_MEMORY: 5}
    alone, beside = (Floor(floor, offer, {"zone": "a"}, wants) for wants in ([], [want]))
    assert beside.kept.keys() == kept
    assert alone.turns_on(want) == beside.turns_on(want) == (kept != floor.keys())


def test_an_agent_that_is_not_scheduled_yet_is_unready_since_its_creation():
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    pod = objects.pod("agent", affinity={"nodeAffinity": required})
    pod["metadata"]["creationTimestamp"] = "1970-01-01T00:01:40Z"
    assert agent_pod(pod) == ("n", 100)
