"""A loopback HTTP proxy, as a company has one. Whatever host is asked for, it connects to one server."""

import asyncio
import contextlib

from tests.support.proxy import Proxy


class Tunnel(Proxy):
    """`requests` holds the head of each CONNECT. With a `refusal`, that status is the answer to each."""

    def __init__(self, url, *, refusal=None):
        super().__init__(url.replace("https://", "http://"))
        self.requests = []
        self._refusal = refusal

    async def _link(self, from_client, client):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(client):
            self.requests.append((await from_client.readuntil(b"\r\n\r\n")).decode())
            client.write(f"HTTP/1.1 {self._refusal or 200} -\r\n\r\n".encode())
            if not self._refusal:
                await super()._link(from_client, client)
