"""Tells which terminating pods have been waited for long enough."""

from collections.abc import Iterable

from cotenant.policy.node.facts import PodFacts

# The usual grace period and some time to spare. A pod's author picks that period, and must not stall evictions.
LEAVING_SECONDS = 45.0


class Departures:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def lingering(self, pods: Iterable[PodFacts], now: float) -> frozenset[str]:
        self._since = {pod.uid: self._since.get(pod.uid, now) for pod in pods if pod.standing.leaving}
        return frozenset(uid for uid, at in self._since.items() if now - at > LEAVING_SECONDS)
