import asyncio

import pytest

from cotenant.kube import lease as lease_module
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.lease import Lease, NotLeader
from cotenant.kube.resources import CONFIG_MAPS
from tests.support import objects
from tests.support.waiting import eventually_async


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
