"""A queue of names: each waits at most once, is never worked on twice at a time, and is retried."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable

from prometheus_client import Counter, Gauge

from cotenant.kube.errors import ApiError, Conflict

FIRST_RETRY_SECONDS = 0.2
LONGEST_RETRY_SECONDS = 30.0
LONGEST_STALL_SECONDS = 300.0

PASSES = Counter("cotenant_reconciles", "Passes over one object, by how they ended.", ["queue", "result"])
DEPTH = Gauge("cotenant_queue_depth", "Names that wait for a pass or are in one.", ["queue"])

log = logging.getLogger(__name__)


class Stalled(Exception):
    """The pass cannot succeed until a person acts, and has said so. It is tried again, ever more rarely."""


class WorkQueue:
    """`error` says why the latest pass failed, if it did."""

    def __init__(self, name: str, work: Callable[[str], Awaitable[None]], *, workers: int) -> None:
        self._name, self._work, self._workers = name, work, workers
        self.error: str | None = None
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._due: set[str] = set()
        self._running: set[str] = set()
        self._retries: dict[str, tuple[float, asyncio.TimerHandle]] = {}
        DEPTH.labels(name).set_function(lambda: len(self._due | self._running))

    def add(self, name: str) -> None:
        if name not in self._due:
            self._due.add(name)
            if name not in self._running:
                self._ready.put_nowait(name)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._workers):
                    tasks.create_task(self._worker())
        finally:
            for _, timer in self._retries.values():
                timer.cancel()
            self._due.clear()
            self._running.clear()

    async def _worker(self) -> None:
        while True:
            name = await self._ready.get()
            self._due.remove(name)
            self._running.add(name)
            result = await self._try(name)
            self._running.remove(name)
            PASSES.labels(self._name, result).inc()
            self._schedule_retry(name, result)
            if name in self._due:
                self._ready.put_nowait(name)
            await asyncio.sleep(0)  # A pass with nothing to write never waits, and would starve the loop.

    async def _try(self, name: str) -> str:
        try:
            await self._work(name)
        except Stalled:
            return "stalled"
        except Conflict:
            return "conflict"
        except ApiError as error:
            log.warning("pass failed", extra={"queue": self._name, "key": name, "error": str(error)})
            self.error = str(error)
            return "error"
        except Exception as error:
            log.exception("pass failed", extra={"queue": self._name, "key": name})
            self.error = f"a pass has failed with {type(error).__name__}"
            return "error"
        self.error = None
        return "done"

    def _schedule_retry(self, name: str, result: str) -> None:
        pause = FIRST_RETRY_SECONDS
        if name in self._retries:
            last_pause, timer = self._retries.pop(name)
            timer.cancel()
            pause = last_pause * 2
        if result != "done":
            stalled = result == "stalled"
            pause = (
                min(max(pause, 2), LONGEST_STALL_SECONDS) if stalled else min(pause, LONGEST_RETRY_SECONDS)
            )
            timer = asyncio.get_running_loop().call_later(pause * random.uniform(0.8, 1), self.add, name)
            self._retries[name] = pause, timer
