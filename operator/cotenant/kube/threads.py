"""Work on another thread's event loop, awaited and cancelled as if it were on ours."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any

Work = Callable[[], Coroutine[Any, Any, None]]


async def on_loop(loop: asyncio.AbstractEventLoop, work: Work) -> None:
    """Unlike with `run_coroutine_threadsafe`, a caller that is cancelled waits for the work to clean up."""
    finished: concurrent.futures.Future[None] = concurrent.futures.Future()
    task: asyncio.Task[None]

    def start() -> None:
        nonlocal task
        task = loop.create_task(work())
        task.add_done_callback(lambda _: finished.set_result(None))

    ended = asyncio.wrap_future(finished)
    loop.call_soon_threadsafe(start)
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        loop.call_soon_threadsafe(lambda: task.cancel())
        await asyncio.shield(ended)
        if not task.cancelled():
            task.result()
        raise
    task.result()


async def in_own_thread(work: Work, *, name: str) -> None:
    """The thread is a daemon, so that work which hangs cannot hold the process at its exit."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()

    threading.Thread(target=serve, name=name, daemon=True).start()
    try:
        await on_loop(loop, work)
    finally:
        loop.call_soon_threadsafe(loop.stop)
