"""An asyncio server in a thread of its own, so that a test may block while it serves."""

import asyncio
import threading


class ThreadedServer:
    """A subclass has `_serving`, an async context manager that listens for as long as it is open."""

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(started)), daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _run(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        async with self._serving():
            started.set()
            await self._stop.wait()
