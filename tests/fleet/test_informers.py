import asyncio
from contextlib import AsyncExitStack
from unittest.mock import AsyncMock, Mock

import pytest

from cotenant.fleet import informers, process
from cotenant.fleet.informers import LISTS_AT_ONCE, MemberInformers, MemberNotFound
from cotenant.kube.resources import NODES, PODS
from tests.fleet.simulated_member import SimulatedMember
from tests.support import objects
from tests.support.waiting import eventually_async


async def test_an_informer_is_shared_and_a_late_handler_sees_every_object_once():
    east, west, shared, seen = SimulatedMember(), SimulatedMember(), MemberInformers(), []
    for name in "abc":
        east.put(objects.pod(name))
    async with shared.connected("east", east), shared.connected("west", west):
        pods = shared.get("east", PODS)
        await pods.wait_synced()
        assert shared.get("east", PODS) is pods
        assert pods is not shared.get("west", PODS)

        shared.get("east", PODS).add_handler(lambda key, old, new: seen.append((key, old)))
        east.put(objects.pod("d"))

        await eventually_async(lambda: len(seen) >= 4)
    assert seen == [(f"default/{name}", None) for name in "abcd"]
    assert sum(request.get("continue") == "" for request in east.requests) == 1


async def test_an_unknown_or_departed_member_is_not_found():
    shared, tasks = MemberInformers(), asyncio.all_tasks()
    with pytest.raises(MemberNotFound, match='no member named "east"'):
        shared.get("east", NODES)
    async with shared.connected("east", SimulatedMember()):
        await shared.get("east", NODES).wait_synced()
    with pytest.raises(MemberNotFound):
        shared.get("east", NODES)
    assert asyncio.all_tasks() == tasks


async def test_only_a_few_members_are_past_their_first_page_at_once(monkeypatch):
    monkeypatch.setattr(informers, "PAGE_PATIENCE_SECONDS", 600)
    members, shared = [SimulatedMember() for _ in range(3 * LISTS_AT_ONCE)], MemberInformers()
    async with AsyncExitStack() as stack:
        for number, member in enumerate(members):
            for serial in range(20):
                member.put(objects.pod(f"pod-{serial}"))
            await stack.enter_async_context(shared.connected(str(number), member))
        listing = {member: shared.get(str(number), PODS) for number, member in enumerate(members)}
        most = 0
        while listing := {member: each for member, each in listing.items() if not each.synced}:
            most = max(most, sum(len(member.requests) > 1 for member in listing))
            await asyncio.sleep(0)
    assert most == LISTS_AT_ONCE


async def test_members_that_start_together_are_spread_over_some_seconds(monkeypatch):
    run = AsyncMock()
    monkeypatch.setattr(process, "Member", Mock(return_value=Mock(run=run)))
    replicas = Mock(**{"is_ours.return_value": False})
    async with asyncio.TaskGroup() as tasks:
        fleet = process.Fleet(Mock(), "default", replicas, tasks)
        for number in range(100):
            fleet.cluster_changed(str(number), None, {"metadata": {"uid": number}})
        replicas.is_ours.return_value = True
        fleet.divide()
    delays = sorted(call.args[0] for call in run.await_args_list)
    assert len(delays) == 100
    assert 0 <= delays[0] < 2 < 3 < delays[-1] <= process.LONGEST_SPREAD_SECONDS
