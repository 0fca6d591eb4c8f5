import asyncio
import contextlib

import pytest
from aiohttp import web

from cotenant.api.parsing.kubeconfig import Access
from cotenant.kube.client import Client
from cotenant.kube.connection import Connection, load_connection
from cotenant.sandbox.children import LOOPBACK


@pytest.fixture
async def client(member):
    async with Client(load_connection(member.kubeconfig)) as opened:
        yield opened


@pytest.fixture
async def cleanup():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def run(cleanup):
    """Start an informer, and return the list of (key, old, new) that its handler gets."""

    async def stop(task):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    def start(informer):
        seen = []
        informer.add_handler(lambda *change: seen.append(change))
        cleanup.push_async_callback(stop, asyncio.create_task(informer.run()))
        return seen

    return start


@pytest.fixture
async def scripted(cleanup):
    """Return a client of a loopback server that `handler` answers for: for what no real server would send."""

    async def serve(handler, **access):
        runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0).start()
        server = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        return await cleanup.enter_async_context(Client(Connection(Access("test", server, **access))))

    return serve
