import asyncio

import pytest

from cotenant.kube import lease as lease_module
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.lease import Lease, NotLeader
from cotenant.kube.resources import CONFIG_MAPS
from tests.support import objects
from tests.support.waiting import eventually, eventually_async, holds


async def test_no_write_is_sent_once_the_term_has_run_out_even_before_the_renewer_notices(hub, monkeypatch):
    connection = load_connection(hub.kubeconfig)
    async with Client(connection) as renewer:
        lease = Lease(renewer, "test", namespace="default")
        task = asyncio.create_task(lease.run(asyncio.Event().wait))
        async with Client(connection, before_write=lease.check) as client:
            await eventually_async(lambda: lease.leading)
            await client.create(CONFIG_MAPS, objects.config_map({}, name="in-time"))
            later = lease_module._clock() + lease_module.TERM_SECONDS
            with monkeypatch.context() as paused:
                paused.setattr(lease_module, "_clock", lambda: later)
                with pytest.raises(NotLeader):
                    await client.create(CONFIG_MAPS, objects.config_map({}, name="too-late"))
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    assert hub.find("ConfigMap", "in-time", namespace=hub.namespace)
    assert hub.find("ConfigMap", "too-late", namespace=hub.namespace) is None
    assert "holderIdentity" not in hub.get("Lease", "test")["spec"]  # Freed for the next leader.


@pytest.fixture
async def leader(hub, cleanup, monkeypatch):
    """A Lease that is held, and the list of how its terms have begun and ended."""

    async def lead():
        terms.append("begun")
        try:
            await asyncio.Event().wait()
        finally:
            terms.append("ended")

    async def stop():
        task.cancel()
        await asyncio.wait([task])

    monkeypatch.setattr(lease_module, "RENEW_SECONDS", 0.05)
    terms, lease = [], Lease(Client(load_connection(hub.kubeconfig)), "test", namespace="default")
    task = asyncio.create_task(lease.run(lead))
    cleanup.push_async_callback(stop)
    await eventually_async(lambda: terms)
    return lease, terms


async def test_the_lease_is_renewed_while_the_loop_computes(hub, leader):
    def renewals():
        sum(range(10**6))
        seen.add(hub.get("Lease", "test")["spec"]["renewTime"])
        return len(seen)

    seen = set()
    eventually(lambda: renewals() > 3, interval=0)  # It blocks the loop.
    assert leader[0].leading


async def test_a_stuck_leader_frees_the_lease_and_later_begins_a_new_term(hub, leader, monkeypatch):
    lease, terms = leader
    with monkeypatch.context() as impatient:
        impatient.setattr(lease_module, "STUCK_SECONDS", 0.5)
        eventually(lambda: "holderIdentity" not in hub.get("Lease", "test")["spec"])  # It blocks the loop.
    holds(lambda: not lease.leading, seconds=0.3)  # The old term's work would wake with the right to write.
    await eventually_async(lambda: terms == ["begun", "ended", "begun"])


async def test_work_that_fails_frees_the_lease_and_ends_the_run(hub):
    async def lead():
        raise ZeroDivisionError

    with pytest.RaisesGroup(ZeroDivisionError):
        await Lease(Client(load_connection(hub.kubeconfig)), "test", namespace="default").run(lead)
    assert "holderIdentity" not in hub.get("Lease", "test")["spec"]
