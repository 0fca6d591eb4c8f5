"""A stand-in for a kubelet's port-forward, to which a real API server proxies. It reaches one loopback port."""

import asyncio
import contextlib
import ssl
import threading

from aiohttp import web

from cotenant.sandbox.children import LOOPBACK, free_port


class Kubelet:
    """Use it in a `with`. `headers` has those of each request that the API server has passed on."""

    def __init__(self, plane, pod_port):
        self.port, self.pod_port = free_port(), pod_port
        self.headers = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # With no CA for kubelets, an API server takes any certificate.
        self._tls.load_cert_chain(plane.directory / "admin.crt", plane.directory / "admin.key")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    @property
    def node_status(self):
        return {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application()
        app.add_routes([web.get("/portForward/{namespace}/{pod}", self._forward)])
        self._runner = web.AppRunner(app, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self.port, ssl_context=self._tls).start()

    async def _forward(self, request):
        self.headers.append(dict(request.headers))
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        port = int(request.query["port"])
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        question = await socket.receive_bytes()
        if port != self.pod_port:
            await socket.send_bytes(b"\1error forwarding port: connection refused")
        else:
            reader, writer = await asyncio.open_connection(LOOPBACK, port)
            with contextlib.closing(writer):
                writer.write(question.removeprefix(b"\0"))
                while piece := await reader.read(500):
                    await socket.send_bytes(b"\0" + piece)
        await socket.close()
        return socket
