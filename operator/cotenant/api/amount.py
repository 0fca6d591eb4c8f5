"""CPU and memory as whole numbers, which is how lending counts them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cotenant.api.quantity import stored_quantity

_SAFE_DIGITS = 18


class Amount(NamedTuple):
    cpu: int = 0  # Milli-cores.
    memory: int = 0  # Bytes.


def parse_amount(resources: Mapping[str, str | int | float] | None) -> Amount:
    """Read `cpu` and `memory`, rounded up. One that is missing or negative is 0. Raises InvalidQuantity."""
    resources = resources or {}
    return Amount(whole(resources.get("cpu", 0), scale=1000), whole(resources.get("memory", 0)))


def whole(quantity: str | int | float, *, scale: int = 1) -> int:
    text = str(quantity)
    # Nodes report every pod every minute in these two forms, which need no fractions.
    digits, factor = (text[:-1], 1) if scale == 1000 and text.endswith("m") else (text, scale)
    if digits.isascii() and digits.isdigit() and len(digits) <= _SAFE_DIGITS:
        return int(digits) * factor
    return max(math.ceil(stored_quantity(text) * scale), 0)
