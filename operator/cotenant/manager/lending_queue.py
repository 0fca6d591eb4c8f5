"""What the pods that wait for a node want. Wants come and go slowly, so that a busy queue costs few writes."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable

from cotenant.manager.alarms import Alarms
from cotenant.policy.lending.queue import WaitingPod, Want

PLACING_SECONDS = 2  # Every new pod is without a node for a moment.
LINGER_SECONDS = 30


class WaitingPods:
    def __init__(self, on_change: Callable[[Want], None]) -> None:
        self._on_change = on_change
        self._new: dict[str, Want] = {}
        self._counted: dict[str, Want] = {}
        self._pods_by_want: Counter[Want] = Counter()  # A want with 0 pods is lingering.
        self._lingering: dict[Want, asyncio.TimerHandle] = {}
        self._placing = Alarms(self._count)

    @property
    def wants(self) -> Iterable[Want]:
        """The newest come first: they will last longest, and a floor is looked at again when its own ends."""
        return reversed(self._pods_by_want.keys())

    def pod_event(self, key: str, old: WaitingPod | None, new: WaitingPod | None) -> None:
        if old and not (new and new.want == old.want):
            self._drop(key)
        if new is None or key in self._counted:
            return
        self._new[key] = new.want
        if key not in self._placing:
            self._placing.set(key, PLACING_SECONDS)
        if new.refused:
            self._placing.ring_now(key)

    def close(self) -> None:
        self._placing.cancel_all()
        for timer in self._lingering.values():
            timer.cancel()

    def _count(self, key: str) -> None:
        self._counted[key] = want = self._new.pop(key)
        known = want in self._pods_by_want
        self._pods_by_want[want] += 1
        if timer := self._lingering.pop(want, None):
            timer.cancel()
        if not known:
            self._on_change(want)

    def _drop(self, key: str) -> None:
        self._placing.cancel(key)
        self._new.pop(key, None)
        if want := self._counted.pop(key, None):
            self._pods_by_want[want] -= 1
            if not self._pods_by_want[want]:
                self._lingering[want] = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._end, want)

    def _end(self, want: Want) -> None:
        del self._lingering[want], self._pods_by_want[want]
        self._on_change(want)
