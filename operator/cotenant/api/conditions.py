"""Status conditions and timestamps, as plain data."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from cotenant.api.errors import printable, shortened
from cotenant.api.objects import Object

MAX_MESSAGE_CHARS = 1024


def timestamp(seconds: float) -> str:
    """Return seconds since the epoch as Kubernetes writes them. Such texts sort as their times do."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def find_condition(status: Mapping[str, Any], kind: str) -> Object | None:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), None)


def condition(
    kind: str, holds: bool | None, reason: str, message: str, *, previous: Mapping[str, Any], now: float
) -> Object:
    """Return a condition that keeps its transition time if it says the same as in the `previous` status."""
    value = "Unknown" if holds is None else str(holds)
    before = find_condition(previous, kind) or {}
    since = before.get("lastTransitionTime") if before.get("status") == value else None
    return {
        "type": kind,
        "status": value,
        "reason": reason,
        "message": shortened(printable(message), MAX_MESSAGE_CHARS),
        "lastTransitionTime": since or timestamp(now),
    }
