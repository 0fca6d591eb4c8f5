"""Names that are to be queued again later."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

ECHO_SECONDS = 10


class Alarms:
    """Each name has one alarm at most."""

    def __init__(self, ring: Callable[[str], None]) -> None:
        self._ring = ring
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._timers

    def set(self, name: str, seconds: float) -> None:
        self.cancel(name)
        self._timers[name] = asyncio.get_running_loop().call_later(seconds, self.ring_now, name)

    def ring_now(self, name: str) -> None:
        if name in self._timers:
            self.cancel(name)
            self._ring(name)

    def cancel(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()

    def cancel_all(self) -> None:
        for name in list(self._timers):
            self.cancel(name)


class Echoes(Alarms):
    """Our writes that the watch has not shown yet. A pass on the old copy would only repeat them."""

    @contextlib.contextmanager
    def expecting(self, name: str) -> Iterator[None]:
        self.set(name, ECHO_SECONDS)  # Before the write, since the watch can outrun its answer.
        try:
            yield
        except BaseException:
            self.cancel(name)
            raise
