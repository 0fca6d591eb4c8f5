"""Go's durations, such as `1h30m`."""

import re
from fractions import Fraction

from cotenant.api.errors import quoted
from cotenant.api.parsing.validation import DURATION

MAX_DURATION_CHARS = 99

_SECONDS: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**9),
    "ms": Fraction(1, 1000),
    "s": 1,
    "m": 60,
    "h": 3600,
}
_SECONDS |= dict.fromkeys(("us", "µs", "μs"), Fraction(1, 10**6))
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(sorted(_SECONDS, key=len, reverse=True))})")


def parse_duration(text: str) -> float:
    """Return the seconds, or raise ValueError."""
    if len(text) > MAX_DURATION_CHARS or not DURATION.fullmatch(text):
        raise ValueError(f"{quoted(text)} is not a duration")
    return float(sum(Fraction(number) * _SECONDS[unit] for number, unit in _PART.findall(text)))


def format_duration(seconds: float) -> str:
    """Spell whole seconds as Go does: `5m0s`, `1h0m0s`. A fraction of a second is dropped."""
    hours, rest = divmod(int(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    return f"{hours}h{minutes}m{rest}s" if hours else f"{minutes}m{rest}s" if minutes else f"{rest}s"
