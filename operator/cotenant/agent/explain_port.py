"""Answers `cotenant explain`: one line of JSON in, and one out.

It listens on its pod's loopback alone. Only a port-forward leads there, which the API server authorizes for
any kind of login, and which carries no credential of the caller's.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

import msgspec

from cotenant.api.node.explanation import MAX_QUESTION_BYTES, Answer, Question

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
DEADLINE_SECONDS = 30.0


async def serve(port: int, answer: Callable[[Question], Awaitable[Answer]]) -> None:
    """Run until cancelled. A port that is taken costs only the explaining."""
    one_at_a_time = asyncio.Lock()  # Answers share the rounds' thread, which must get its turns.

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            async with asyncio.timeout(DEADLINE_SECONDS):
                try:
                    question = msgspec.json.decode(await reader.readline(), type=Question)
                except (ValueError, RecursionError):
                    reply = Answer(
                        problem="it does not understand the question; use the cotenant of its release"
                    )
                else:
                    async with one_at_a_time:
                        reply = await answer(question)
                writer.write(msgspec.json.encode(reply) + b"\n")
                await writer.drain()

    try:
        server = await asyncio.start_server(converse, LOOPBACK, port, limit=MAX_QUESTION_BYTES)
    except OSError as error:
        log.error("cannot listen for explain", extra={"error": str(error)})
        return
    with contextlib.closing(server):
        await asyncio.Future()
