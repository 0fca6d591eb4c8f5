"""A loopback proxy that opens TLS, to spoil a real API server's lists and watches and nothing else.

A process behind it keeps its Lease and can still read and write single objects. Callers need a token.
"""

import asyncio
import contextlib
import json
import ssl

import aiohttp
from aiohttp import web

from cotenant.sandbox.children import LOOPBACK
from tests.support.threaded import ThreadedServer


def _error_event(code):
    status = {"kind": "Status", "status": "Failure", "message": "spoiled", "code": code}
    return json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"


ENDINGS = {
    "error event": _error_event(500),
    "lost history": _error_event(410),
    "garbled line": b'{"type": "MODI\x00\n',
    "early end": b"",
}
REFUSALS = {"401": 401, "403": 403, "429": 429, "503": 503, "redirect": 307}


class Saboteur(ThreadedServer):
    """Use as `with Saboteur(cluster) as proxy`, and connect to `proxy.url`."""

    def __init__(self, cluster):
        self.paths = set()  # Of all requests.
        self._cluster = cluster
        self._fault, self._plurals = None, ()

    def spoil(self, fault, *plurals):
        """`fault` is "silence", or a key of ENDINGS or REFUSALS. No event of these kinds passes after this."""
        self._fault, self._plurals = fault, plurals

    def mend(self):
        self._plurals = ()

    @contextlib.asynccontextmanager
    async def _serving(self):
        directory = self._cluster.plane.directory
        self._trust = ssl.create_default_context(cafile=directory / "ca.crt")
        identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        identity.load_cert_chain(directory / "apiserver.crt", directory / "apiserver.key")
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0, ssl_context=identity).start()
        self.url = f"https://{LOOPBACK}:{runner.addresses[0][1]}"
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as self._session:
            yield
            await runner.cleanup()

    def _fault_for(self, request):
        return self._fault if request.method == "GET" and request.url.name in self._plurals else None

    async def _handle(self, request):
        self.paths.add(request.path)
        if status := REFUSALS.get(self._fault_for(request)):
            return web.Response(status=status, headers={"Location": f"{self.url}/elsewhere"})
        passed = ("Accept", "Authorization", "Content-Type")
        async with self._session.request(
            request.method,
            self._cluster.url + request.raw_path,
            headers={name: request.headers[name] for name in passed if name in request.headers},
            data=await request.read() or None,
            ssl=self._trust,
        ) as answer:
            headers = {"Content-Type": answer.headers["Content-Type"]}
            if "watch" not in request.query or not answer.ok:
                return web.Response(status=answer.status, headers=headers, body=await answer.read())
            response = web.StreamResponse(headers=headers)
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                await self._pass_events(request, answer.content, response)
            return response

    async def _pass_events(self, request, source, response):
        chunk = b""
        while not (fault := self._fault_for(request)):
            if chunk:
                await response.write(chunk)
            if source.at_eof():
                return
            await asyncio.sleep(0.05)
            chunk = source.read_nowait()
        if fault == "silence":
            await asyncio.Event().wait()
        await response.write(ENDINGS.get(fault, b""))
