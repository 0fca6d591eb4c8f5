"""The informer, which all watches but kopf's use, and what its users show while it is behind."""

import asyncio
import contextlib

import pytest

from cotenant.agent.cluster import Cluster
from cotenant.api.parsing.kubeconfig import Access
from cotenant.kube import informer as informer_module
from cotenant.kube.client import Client
from cotenant.kube.connection import Connection
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import NODES
from cotenant.webhook.profiles import Profiles
from tests.support import objects
from tests.support.saboteur import Saboteur
from tests.support.waiting import eventually_async


@pytest.fixture
def proxy(hub):
    with Saboteur(hub) as saboteur:
        yield saboteur


@pytest.fixture
async def client(hub, proxy, monkeypatch):
    monkeypatch.setattr(informer_module, "LONGEST_PAUSE_SECONDS", 0.25)
    hub.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}})
    hub.kubectl("create", "clusterrole", "reader", "--verb=get,list,watch", "--resource=*.*")
    hub.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    authority, token = (hub.plane.directory / "ca.crt").read_bytes(), hub.token("reader", namespace="default")
    async with Client(Connection(Access("test", proxy.url, authority=authority, token=token))) as opened:
        yield opened


@contextlib.asynccontextmanager
async def running(*loops):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(loop) for loop in loops]
        yield
        for task in tasks:
            task.cancel()


def profile(name):
    kind = {"apiVersion": "config.koordinator.sh/v1alpha1", "kind": "ClusterColocationProfile"}
    return kind | {"metadata": {"name": name}, "spec": {"labels": {name: "applied"}}}


async def test_an_informer_catches_up_after_each_fault(hub, proxy, client):
    informer = Informer(client, NODES, JsonDecoder(lambda _: True), watch_seconds=1)
    hub.create(objects.node("n0"))
    async with running(informer.run()):
        await informer.wait_synced()
        for number, fault in enumerate(["error event", "garbled line", "lost history", "503", "401"]):
            proxy.spoil(fault, "nodes")
            await eventually_async(informer.problem)
            hub.delete("Node", f"n{number}")
            hub.create(objects.node(name := f"n{number + 1}"))
            proxy.mend()
            await eventually_async(lambda name=name: informer.current and informer.items() == [(name, True)])


async def test_an_agent_sits_out_a_short_outage_and_is_unready_in_a_long_one(proxy, client, monkeypatch):
    cluster = Cluster(client, "n1")
    async with running(*cluster.loops()):
        await eventually_async(lambda: cluster.unsynced() is None)
        proxy.spoil("403", "nodeslos")
        await eventually_async(lambda: "403" in str(cluster.node_slos.error))
        assert cluster.unsynced() is None
        monkeypatch.setattr(informer_module, "DEAF_SECONDS", 0)
        assert "nodeslos have not been followed" in cluster.unsynced()
        proxy.mend()
        await eventually_async(lambda: cluster.unsynced() is None)


async def test_a_webhook_that_is_long_behind_applies_what_it_knows_and_warns(hub, proxy, client, monkeypatch):
    hub.create(profile("known"))
    profiles = Profiles(client)

    async def outcome():
        prepared = await profiles.apply(objects.pod("p"), "default")
        return list(prepared.pod["metadata"].get("labels") or ()), "out of date" in str(prepared.warnings)

    async def becomes(*expected):
        async def check():
            return await outcome() == expected

        await eventually_async(check)

    monkeypatch.setattr(informer_module, "DEAF_SECONDS", 0)
    async with running(profiles.run()):
        await becomes(["known"], False)
        proxy.spoil("503", "clustercolocationprofiles")
        await becomes(["known"], True)
        proxy.mend()
        await becomes(["known"], False)
