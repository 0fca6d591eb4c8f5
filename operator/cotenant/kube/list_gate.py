"""A limit on how many long lists run at once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class ListGate:
    """A list that waits `patience_seconds` for a page goes on without its place: a slow server blocks no other."""

    def __init__(self, places: int, *, patience_seconds: float) -> None:
        self._places = asyncio.Semaphore(places)
        self._patience_seconds = patience_seconds

    @property
    def full(self) -> bool:
        return self._places.locked()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[Callable[[], None]]:
        """Wait for a place, and yield a function to call before each page."""
        await self._places.acquire()
        held = True
        timer: asyncio.TimerHandle | None = None

        def leave() -> None:
            nonlocal held
            if held:
                held = False
                self._places.release()

        def next_page() -> None:
            nonlocal timer
            if timer:
                timer.cancel()
            timer = asyncio.get_running_loop().call_later(self._patience_seconds, leave)

        try:
            yield next_page
        finally:
            leave()
