"""One `Member` in the test's own process, where its hold can be cut short."""

import asyncio
import contextlib

import pytest

from cotenant.fleet import member as member_module
from cotenant.fleet.informers import MemberInformers
from cotenant.fleet.member import Member
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.policy.members import status
from tests.fleet.members import join, wait_for


@pytest.fixture
async def east(hub, member):
    join(hub, "east", member.kubeconfig.read_text())
    async with Client(load_connection(hub.kubeconfig)) as client:
        cluster = hub.get("MemberCluster", "east")
        yield Member(cluster, hub=client, namespace=hub.namespace, shared=MemberInformers(), replica="only")


async def test_a_secret_that_stays_away_ends_ready_and_the_use_of_its_credential(hub, east, monkeypatch):
    monkeypatch.setattr(status, "HOLD_SECONDS", 1)
    running = asyncio.create_task(east.run(0))
    try:
        await asyncio.to_thread(wait_for, hub, "east", Ready="True")
        hub.delete("Secret", "east", namespace=hub.namespace)
        east.secret_changed()
        await asyncio.to_thread(wait_for, hub, "east", Ready="False/SecretNotFound", Stale="True")
        assert east.observer is None
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


async def test_a_member_whose_failure_cannot_even_be_reported_ends_alone(hub, east, monkeypatch):
    monkeypatch.setattr(member_module, "next_status", lambda *_, **__: 1 / 0)
    await east.run(0)
    wait_for(hub, "east", Stale="True/NotWatched")
