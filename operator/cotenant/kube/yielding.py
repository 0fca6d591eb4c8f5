"""Bulk work takes turns, so that the event loop stays responsive however many syncs run at once."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar
from weakref import WeakValueDictionary

SLICE = 25
TURN_SECONDS = 0.003

T = TypeVar("T")

_queues: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


async def take_turn() -> None:
    """Return in a pass of the event loop in which no other caller does.

    With `sleep(0)` alone, a hundred syncs would each add a slice to every pass. Nobody holds a turn
    while waiting for a server, so a slow one delays no other.
    """
    async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


async def in_turns(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    """Yield `items` in slices, and wait for a new turn whenever the last one is used up."""
    turn_ends = 0.0
    for start in range(0, len(items), SLICE):
        if time.monotonic() > turn_ends:
            await take_turn()
            turn_ends = time.monotonic() + TURN_SECONDS
        yield items[start : start + SLICE]
