"""Anolis' memory watermarks, played on a mainline kernel, and when a throttled container counts as stalled."""

import math
from collections.abc import Mapping

PIECE_BYTES = 16 << 20  # One write to memory.reclaim blocks until it is done, so each asks for little.
SMALLEST_PIECE_BYTES = 64 << 10

# Reclaim slows as a cgroup's tasks wait for memory, and ends when they do so for this share of the time:
# what is being taken is then in use. Hitting a limit stalls them too, so the mark cannot be much lower.
BRAKE_PRESSURE = 0.10
SERVICE_PRESSURE = 0.01

STALL_PRESSURE = 0.4
STALL_SECONDS = 10.0


def watermarks(ceiling: float, ratio: int, scale: int) -> tuple[int, int] | None:
    """Return where reclaim starts and stops under `ceiling`, the lower of memory.high and memory.max."""
    if not ratio or math.isinf(ceiling):
        return None
    start = int(ceiling) * ratio // 100
    return start, max(start - int(ceiling) * scale // 10000, 0)


def reclaimable_bytes(*, used: int, protected: int, cache: int) -> int:
    """The kernel ignores a cgroup's own memory.min and memory.low when asked to reclaim from it."""
    return max(min(used - protected, cache), 0)


def braked(amount: int, pressure: float) -> int:
    """Return how much of `amount` to take at a pressure from 0 to 1."""
    allowed = int(amount * max(0.0, 1 - pressure / BRAKE_PRESSURE))
    return max(allowed, min(amount, SMALLEST_PIECE_BYTES)) if allowed else 0


def node_shortfall(*, free: int, min_mark: int, high_mark: int, service_pressure: float) -> int:
    """Return the bytes to free so that the kernel's own reclaim, which takes from every pod, stays asleep."""
    goal = high_mark + (high_mark - min_mark)
    if service_pressure >= SERVICE_PRESSURE:
        goal *= 2
    return max(goal - free, 0)


def shares_of(shortfall: int, offers: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """Split a shortfall over pods, each with its wmarkMinAdj and reclaimable bytes. The highest gives first."""
    shares: dict[str, int] = {}
    for adjustment in sorted(
        {adjustment for adjustment, _ in offers.values() if adjustment > 0}, reverse=True
    ):
        peers = {
            pod: available for pod, (each, available) in offers.items() if each == adjustment and available
        }
        total = sum(peers.values())
        taken = min(shortfall, total)
        shares |= {pod: share for pod, available in peers.items() if (share := taken * available // total)}
        shortfall -= taken
    return shares


def is_stalling(*, used: int, high: int, pressure: float | None) -> bool:
    """With no PSI, only use that the kernel fails to push back under memory.high shows it."""
    if pressure is None:
        return used > high
    return used >= high * 0.95 and pressure >= STALL_PRESSURE
