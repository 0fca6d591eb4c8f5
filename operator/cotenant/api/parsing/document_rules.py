"""What holds for JSON and YAML alike: the limits, the values that are allowed, and how repeated keys merge."""

import math
import re
from typing import Any

from cotenant.api.errors import printable, quoted
from cotenant.api.objects import Object

MAX_DEPTH = 64
MAX_MAP_FIELDS = 200_000  # More than an object that an API server stores can hold.
MAX_JSON_FIELDS = 800_000  # One for every 21 bytes of the largest file.
MAX_MERGED_FIELDS = 500_000

_SURROGATE = re.compile("[\ud800-\udfff]")


class InvalidDocument(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = printable(cause)
        self.remedy = remedy
        super().__init__(f"{self.cause}; {remedy}")


class Merger:
    """Of a repeated key the last value wins and maps merge, as in Go. One instance serves one text.

    Each merge copies the earlier map, which an alias may share. Without a limit that would be quadratic.
    """

    def __init__(self) -> None:
        self._fields = self._pairs = 0

    def of_pairs(self, pairs: list[tuple[str, Any]]) -> Object:
        if len(pairs) > MAX_MAP_FIELDS:
            raise too_wide()
        self._pairs += len(pairs)
        if self._pairs > MAX_JSON_FIELDS:
            raise too_many(MAX_JSON_FIELDS, "fields")
        merged = dict(pairs)
        if len(merged) < len(pairs):
            merged = {}
            for key, value in pairs:
                merged[key] = self.over(merged.pop(key, None), value)
        return merged

    def over(self, earlier: Any, later: Any) -> Any:
        if not (isinstance(earlier, dict) and isinstance(later, dict)):
            return later
        self._fields += 1 + len(earlier) + len(later)
        if self._fields > MAX_MERGED_FIELDS:
            raise InvalidDocument(
                f"its repeated keys merge more than {MAX_MERGED_FIELDS} fields", "write each key once"
            )
        return earlier | {key: self.over(earlier.get(key), value) for key, value in later.items()}


def check_scalar(value: object) -> None:
    if isinstance(value, str):
        if _SURROGATE.search(value):
            raise InvalidDocument(f"{quoted(value)} holds half of a Unicode pair", "remove that \\u escape")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise not_finite(str(value))
    elif isinstance(value, int):
        if value.bit_length() > 256:
            raise InvalidDocument("it holds a number with more than 75 digits", "shorten it")
    elif value is not None:
        raise foreign_type()


def not_finite(name: str) -> InvalidDocument:
    return InvalidDocument(f"{name} is not a finite number", "write an ordinary number")


def foreign_type() -> InvalidDocument:
    return InvalidDocument("it holds a YAML type that JSON lacks", "remove the !! tag")


def too_deep() -> InvalidDocument:
    return InvalidDocument(f"it is nested more than {MAX_DEPTH} levels deep", "flatten it")


def too_wide() -> InvalidDocument:
    return too_many(MAX_MAP_FIELDS, "fields in one map")


def too_many(limit: int, things: str) -> InvalidDocument:
    return InvalidDocument(f"it holds more than {limit} {things}", "leave out what is not needed")
