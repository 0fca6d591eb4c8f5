import asyncio

import pytest

from cotenant.fleet.informers import MemberInformers, MemberNotFound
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
