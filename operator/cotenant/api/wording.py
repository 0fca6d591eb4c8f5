"""Counts, amounts and ages as people read them."""

from collections.abc import Sequence

_UNITS = (("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], limit: int = 3) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def cores(millicores: int) -> str:
    digits = 3 if abs(millicores) < 1000 else 1
    return f"{millicores / 1000:,.{digits}f}".rstrip("0").rstrip(".")


def size(number_of_bytes: int) -> str:
    for unit, bits in _UNITS:
        if abs(number_of_bytes) >> bits:
            return f"{number_of_bytes / (1 << bits):.1f}".removesuffix(".0") + unit
    return str(number_of_bytes)


def age(seconds: float) -> str:
    """Like kubectl, change to a larger unit at two of it."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(int(seconds), 0)}s"
