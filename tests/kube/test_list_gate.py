"""Long lists take turns, and neither a short nor a slow one is in anybody's way."""

import asyncio

from aiohttp import web

from cotenant.fleet.records import NODE_DECODER
from cotenant.kube.informer import Informer
from cotenant.kube.list_gate import ListGate
from cotenant.kube.resources import NODES
from tests.kube import wire
from tests.support.waiting import eventually_async


class Server:
    """Serves a list of one page or two. The second comes when `go_on` is set."""

    def __init__(self, pages):
        self.pages, self.asked, self.go_on = pages, [], asyncio.Event()

    async def __call__(self, request):
        if "watch" in request.query:
            await asyncio.Event().wait()
        self.asked.append(2 if "continue" in request.query else 1)
        if self.asked[-1] == 2:
            await self.go_on.wait()
        return web.Response(body=wire.page([], 1, "more" if self.asked[-1] < self.pages else ""))


async def start(scripted, run, gate, pages):
    server = Server(pages)
    informer = Informer(await scripted(server), NODES, NODE_DECODER, gate=gate)
    run(informer)
    await eventually_async(lambda: server.asked)
    return server, informer


async def test_a_long_list_waits_for_a_place_and_then_starts_afresh(scripted, run):
    gate = ListGate(1, patience_seconds=600)
    first, _ = await start(scripted, run, gate, pages=2)
    await eventually_async(lambda: first.asked == [1, 2])
    second, waiting = await start(scripted, run, gate, pages=2)
    second.go_on.set()

    _, short = await start(scripted, run, gate, pages=1)
    await short.wait_synced()
    assert second.asked == [1]

    first.go_on.set()
    await waiting.wait_synced()
    assert second.asked == [1, 1, 2]


async def test_a_list_that_stalls_loses_its_place_and_can_still_end(scripted, run):
    gate = ListGate(1, patience_seconds=0.05)
    slow, stalled = await start(scripted, run, gate, pages=2)
    quick, other = await start(scripted, run, gate, pages=2)
    quick.go_on.set()
    await other.wait_synced()

    slow.go_on.set()
    await stalled.wait_synced()
    async with gate.place():
        assert gate.full, "a place must be given back only once"
