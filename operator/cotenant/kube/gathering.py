"""Reads a long answer in large chunks.

An API server sends a list in TLS records of about 3 KiB, and waking for each costs more than decoding it.
So the kernel is asked to keep quiet until much has come, or a moment has passed. Pausing the transport would
not do: under TLS, asyncio goes on reading the socket.
"""

import asyncio
import contextlib
import socket

import aiohttp

GATHER_BYTES = 256 << 10
GATHER_SECONDS = 0.004  # The most that the end of an answer waits.


async def read_gathered(response: aiohttp.ClientResponse) -> bytes:
    """Return the next chunk of the body, or nothing at its end."""
    transport = response.connection and response.connection.transport
    if (chunk := response.content.read_nowait()) or transport is None:
        return chunk or await response.content.readany()
    receiver = transport.get_extra_info("socket")

    def wake_at(size: int) -> None:
        with contextlib.suppress(OSError):  # It may have closed, which the read reports.
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    wake_at(GATHER_BYTES)
    impatience = asyncio.get_running_loop().call_later(GATHER_SECONDS, wake_at, 1)
    try:
        return await response.content.readany()
    finally:
        impatience.cancel()
        wake_at(1)
