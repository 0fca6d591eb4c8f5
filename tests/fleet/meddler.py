"""A loopback proxy that speaks HTTP, to spoil a real API server's answers about Pods."""

import asyncio
import contextlib
import ssl
import threading
import time

import aiohttp
import yaml
from aiohttp import web

from cotenant.sandbox.children import LOOPBACK
from tests.support.threaded import ThreadedServer

PAGE_SIZE = 4  # So that a few pods make a list of several pages.


class Meddler(ThreadedServer):
    """Calls the server as its administrator, or with `token`."""

    def __init__(self, cluster):
        self.answers = []  # The time, query and HTTP status of each request for Pods.
        self.holding = threading.Event()
        self.open_requests = set()
        self._cluster = cluster
        self._fault = self._token = None

    def kubeconfig(self):
        cluster = {"name": "c", "cluster": {"server": self._url}}
        return yaml.safe_dump(
            {"clusters": [cluster], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}
        )

    def meddle(self, fault=None, *, token=None):
        """Begin a fault or, with no argument, end it. A watch that is under way is affected too."""
        self._fault, self._token = fault, token

    @contextlib.asynccontextmanager
    async def _serving(self):
        directory = self._cluster.plane.directory
        self._nobody, self._admin = (
            ssl.create_default_context(cafile=directory / "ca.crt") for _ in range(2)
        )
        self._admin.load_cert_chain(directory / "admin.crt", directory / "admin.key")
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0).start()
        self._url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        async with aiohttp.ClientSession() as self._session:
            yield
            await runner.cleanup()

    async def _handle(self, request):
        self.open_requests.add(id(request))
        try:
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):
                return await self._forward(request, for_pods=request.path.endswith("/pods"))
            if request.transport:
                request.transport.abort()
            return web.Response()
        finally:
            self.open_requests.discard(id(request))

    async def _forward(self, request, *, for_pods):
        query = {**request.query, **({"limit": PAGE_SIZE} if "limit" in request.query else {})}
        if for_pods and self._fault == "throttle":
            self.answers.append((time.monotonic(), query, 429))
            return web.Response(status=429, headers={"Retry-After": "3"})
        if self._fault == "throttle everything":
            self.answers.append((time.monotonic(), request.path, 429))
            return web.Response(status=429, headers={"Retry-After": "4"})
        if for_pods and "continue" in query:
            await self._hold("hold the second page")
        token = for_pods and self._token
        headers = {"Accept": request.headers["Accept"], "Authorization": f"Bearer {token}" if token else ""}
        async with self._session.get(
            self._cluster.url + request.path,
            params=query,
            headers=headers,
            ssl=self._nobody if token else self._admin,
        ) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            if for_pods:
                self.answers.append((time.monotonic(), query, answer.status))
            if for_pods and "watch" in query and answer.ok:
                await self._pass_frames(answer.content, response)
            else:
                await response.write(await answer.read())
            return response

    async def _pass_frames(self, source, response):
        with contextlib.suppress(asyncio.IncompleteReadError):
            while not (self._token or self._fault == "throttle"):
                length = await source.readexactly(4)
                frame = length + await source.readexactly(int.from_bytes(length, "big"))
                await self._hold("fall silent")
                if self._fault in ("cut in mid-frame", "truncate a frame"):
                    await response.write(frame[: len(frame) // 2])
                    if self._fault == "cut in mid-frame":
                        raise ConnectionResetError
                    return
                await response.write(b"\x7f" + frame[1:] if self._fault == "oversize a frame" else frame)

    async def _hold(self, fault):
        while self._fault == fault:
            self.holding.set()
            await asyncio.sleep(0.1)
