"""Averages and percentiles over the recent past, in memory that does not grow with the time they span."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from cotenant.api.amount import Amount

MAX_POINTS = 3600
BUCKETS = 30

Point = TypeVar("Point")


class Series(Generic[Point]):
    """Keeps every point of up to an hour. Of a longer span it keeps evenly spaced ones."""

    def __init__(self) -> None:
        self._points: deque[tuple[float, Point]] = deque(maxlen=MAX_POINTS + 1)

    def add(self, now: float, point: Point, span: float) -> None:
        points = self._points
        if span <= MAX_POINTS or not points or now - points[-1][0] >= span / MAX_POINTS:
            points.append((now, point))
        while points and points[0][0] <= now - span:
            points.popleft()

    def within(self, now: float, seconds: float, *, covering: float) -> list[Point]:
        """Return the points of the last `seconds`, or none while they cover less than that share of them."""
        points = [each for each in self._points if each[0] > now - seconds]
        # Each point stands for the second before it.
        if not points or points[-1][0] - points[0][0] + 1 < seconds * covering:
            return []
        return [point for _, point in points]


class Averages:
    """The average use of many things over a sliding window, which slides by a thirtieth at a time."""

    def __init__(self) -> None:
        self._buckets: deque[tuple[float, dict[str, list[int]]]] = deque(maxlen=BUCKETS + 1)

    def add(self, now: float, uses: Mapping[str, Amount], window: float) -> None:
        buckets = self._buckets
        if not buckets or now - buckets[-1][0] >= window / BUCKETS:
            buckets.append((now, {}))
        while buckets[0][0] <= now - window:
            buckets.popleft()
        totals = buckets[-1][1]
        for key, (cpu, memory) in uses.items():
            if total := totals.get(key):
                total[0] += 1
                total[1] += cpu
                total[2] += memory
            else:
                totals[key] = [1, cpu, memory]

    def of(self, key: str) -> Amount | None:
        found = [totals[key] for _, totals in self._buckets if key in totals]
        if not found:
            return None
        count, cpu, memory = map(sum, zip(*found, strict=True))
        return Amount(cpu // count, memory // count)


def percentiles(uses: Sequence[Amount]) -> dict[str, Amount]:
    """CPU and memory are ranked apart."""
    count = len(uses)
    cpu, memory = map(sorted, zip(*uses, strict=True))
    places = {f"p{percent}": max(count * percent // 100 - 1, 0) for percent in (50, 90, 95, 99)}
    return {
        "avg": Amount(sum(cpu) // count, sum(memory) // count),
        **{name: Amount(cpu[place], memory[place]) for name, place in places.items()},
    }
