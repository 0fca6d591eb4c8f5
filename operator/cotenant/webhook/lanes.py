"""Large inputs are worked on beside the event loop, so that the usual pod never queues up behind one.

Each lane has one thread: more would finish no sooner, and would take the interpreter from the loop more often.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec

LARGE_BYTES = 32 * 1024

T = TypeVar("T")

_CONFIGS = ThreadPoolExecutor(1, "configs")
_LARGE_PODS = ThreadPoolExecutor(1, "large-pods")


async def for_config(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_CONFIGS, work)


async def for_pod(work: Callable[[], T], *inputs: object) -> T:
    """`inputs` is the plain data that the work grows with."""
    if len(msgspec.json.encode(inputs)) <= LARGE_BYTES:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_LARGE_PODS, work)
