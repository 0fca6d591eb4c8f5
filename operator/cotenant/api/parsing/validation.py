"""Read a user's document against a model as Go's JSON decoder would, and name every mistake."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cotenant.api.errors import quoted
from cotenant.api.models.schema import CONFIG_MINIMUM, KIND, KNOWN_VALUES, Model, schema_of
from cotenant.api.objects import Object
from cotenant.api.parsing.document_rules import InvalidDocument, Merger, too_many
from cotenant.api.quantity import InvalidQuantity, parse_quantity

MAX_PROBLEMS = 100  # Of errors, and of warnings, in one document.
MAX_VALUES = 700_000  # More than a key of the ConfigMap can hold, with its aliases.
_VALUES_OF_A_QUANTITY = 5  # Exact arithmetic is slow.
MAX_GUESSES = 20  # Looking for the nearest name takes a thousand times as long as reading a field.

_INTEGER_BITS = {"int32": 31, "int64": 63}
DURATION = re.compile(r"\+?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# The parent's place, and a name or an index. It is spelled out only for a mistake.
_Place = tuple["_Place", str | int] | None


@dataclass(frozen=True)
class Problem:
    path: str
    cause: str
    remedy: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.path + ': ' if self.path else ''}{self.cause}; {self.remedy}"


@dataclass
class Conformed:
    """`value` has the model's spelling, and lacks what is null, unknown or wrong."""

    value: Object = field(default_factory=dict)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    values_read: int = 0


def conform(document: Any, model: type[Model], *, stored: bool = False) -> Conformed:
    """Match field names in any letter case, and check types and ranges strictly.

    `stored` checks a custom resource, whose CRD allows a little more than the ConfigMap does.
    """
    reader = _Reader(stored=stored)
    try:
        reader.result.value = reader.read(document, schema_of(model), None) or {}
    except InvalidDocument as error:
        reader.result.errors.insert(0, Problem("", error.cause, error.remedy))
    return reader.result


def join_path(path: str, name: str) -> str:
    if not _PLAIN_NAME.fullmatch(name):
        return f"{path}[{quoted(name)}]"
    return f"{path}.{name}" if path else name


def nearest(word: str, candidates: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def _path(place: _Place) -> str:
    if place is None:
        return ""
    parent, step = place
    return f"{_path(parent)}[{step}]" if isinstance(step, int) else join_path(_path(parent), step)


class _Reader:
    def __init__(self, *, stored: bool) -> None:
        self.result = Conformed()
        self._stored = stored
        self._merger = Merger()
        self._spellings: dict[int, dict[str, str]] = {}  # By the id of a schema, which is never freed.

    def read(self, value: Any, schema: Object, place: _Place) -> Any:
        self.result.values_read += 1
        if self.result.values_read > MAX_VALUES:
            raise too_many(MAX_VALUES, "values")
        if value is None:
            return None
        kind = schema.get(KIND) or schema["type"]
        if kind == "object" and isinstance(value, dict):
            return self._read_object(value, schema, place)
        if kind == "array" and isinstance(value, list):
            return self._read_list(value, schema, place)
        if kind == "string" and isinstance(value, str):
            return self._read_string(value, schema, place)
        if kind == "boolean" and isinstance(value, bool):
            return value
        if kind == "duration" and isinstance(value, str) and len(value) < 100 and DURATION.fullmatch(value):
            return value
        if kind == "percent-or-quantity" and type(value) is int:
            return self._read_number(value, schema | {"minimum": 0, "maximum": 100}, place)
        if (kind == "integer" and type(value) is int) or (kind == "number" and type(value) in (int, float)):
            return self._read_number(value, schema, place)
        if (kind == "quantity" and type(value) in (int, float)) or (
            "quantity" in kind and type(value) is str
        ):
            return self._read_quantity(value, schema, place)
        self._refuse(value, schema, place, "is not valid" if kind == "duration" else "has the wrong type")
        return None

    def _read_object(self, value: Object, schema: Object, place: _Place) -> Object:
        if not value or schema.get("x-kubernetes-preserve-unknown-fields"):
            return value
        if "additionalProperties" in schema:
            entries = {
                key: self.read(child, schema["additionalProperties"], (place, key))
                for key, child in value.items()
            }
            return {key: child for key, child in entries.items() if child is not None}
        fields = schema.get("properties", {})
        if (spelling := self._spellings.get(id(schema))) is None:
            spelling = self._spellings[id(schema)] = {name.lower(): name for name in fields}
        result: Object = {}
        for written, child in value.items():
            name = spelling.get(written.lower())
            if name is None:
                self._warn_unknown(written, child, fields, place)
                continue
            read = self.read(child, fields[name], (place, name))
            earlier = result.pop(name, None)
            if read is not None:
                result[name] = self._merger.over(earlier, read)
        return result

    def _read_list(self, value: list[Any], schema: Object, place: _Place) -> list[Any] | None:
        if len(value) > schema.get("maxItems", len(value)):
            cause = f"{len(value)} entries are more than the limit of {schema['maxItems']}"
            self._add(
                self.result.errors, Problem(_path(place), cause, "join entries that have the same settings")
            )
            return None
        items = schema["items"]
        # Go reads a null item as an empty one. Keeping its place keeps later indexes true.
        blank: Any = {} if items.get("type") == "object" else ""
        read = [self.read(blank if item is None else item, items, (place, i)) for i, item in enumerate(value)]
        return [blank if item is None else item for item in read] or None

    def _read_string(self, value: str, schema: Object, place: _Place) -> str | None:
        known = schema.get(KNOWN_VALUES)
        if known is None or value in known:
            return value
        if value and len(self.result.warnings) < MAX_PROBLEMS:
            guess = nearest(value, known) if self._may_guess else None
            remedy = f'did you mean "{guess}"?' if guess else f"use one of {', '.join(known)}"
            self.result.warnings.append(
                Problem(_path(place), f"{quoted(value)} is not a known value", remedy, value)
            )
        return value or None

    def _read_number(self, value: float, schema: Object, place: _Place) -> float | None:
        low, high = self._range(schema)
        bits = _INTEGER_BITS[schema.get("format", "int64")]
        if low is not None and value < low:
            cause = f"is below {low}"
        elif high is not None and value > high:
            cause = f"is above {high}"
        elif "exclusiveMinimum" in schema and value <= schema["exclusiveMinimum"]:
            cause = f"is not above {schema['exclusiveMinimum']}"
        elif not -(2**bits) <= value < 2**bits:
            cause = f"does not fit in {bits + 1} bits"
        else:
            return value
        self._refuse(value, schema, place, cause)
        return None

    def _read_quantity(self, value: str | float, schema: Object, place: _Place) -> str | None:
        self.result.values_read += _VALUES_OF_A_QUANTITY
        text = str(value).strip()
        try:
            if parse_quantity(text) >= 0:
                return text
            self._refuse(value, schema, place, "is below 0")
        except InvalidQuantity:
            self._refuse(value, schema, place, "is not a quantity")
        return None

    def _range(self, schema: Object) -> tuple[float | None, float | None]:
        low = schema.get("minimum")
        return (low if self._stored else schema.get(CONFIG_MINIMUM, low)), schema.get("maximum")

    def _expected(self, schema: Object) -> str:
        kind = schema.get(KIND) or schema["type"]
        if kind not in ("integer", "number"):
            return {
                "object": "a map of fields",
                "array": "a list",
                "string": "a string in quotes",
                "boolean": "true or false, without quotes",
                "duration": 'a duration such as "5m" or "1h30m"',
                "quantity": 'a quantity such as "10G" or "500Mi"',
                "percent-or-quantity": 'a whole number from 0 to 100, or a quantity such as "50M"',
            }[kind]
        noun = "a whole number" if kind == "integer" else "a number"
        low, high = self._range(schema)
        if "exclusiveMinimum" in schema:
            return f"{noun} above {schema['exclusiveMinimum']} and at most {high}"
        if low is None:
            return noun
        return f"{noun} of {low} or more" if high is None else f"{noun} from {low} to {high}"

    def _refuse(self, value: Any, schema: Object, place: _Place, cause: str) -> None:
        if len(self.result.errors) < MAX_PROBLEMS:
            unquote = isinstance(value, str) and schema.get("type") in ("integer", "number")
            remedy = f"set {self._expected(schema)}{' without quotes' if unquote else ''}, or remove it"
            self.result.errors.append(Problem(_path(place), f"{quoted(value)} {cause}", remedy, value))

    def _warn_unknown(self, name: str, value: Any, fields: Object, place: _Place) -> None:
        if len(self.result.warnings) >= MAX_PROBLEMS:
            return
        # A right name one level too high is the commonest slip, and no misspelling of its neighbours.
        parents = [
            parent
            for parent, child in fields.items()
            if name.lower() in map(str.lower, child.get("properties", ()))
        ]
        if parents:
            remedy = f"move it into {' or '.join(parents)}"
        elif not self._may_guess:
            remedy = "check its spelling, or remove it"
        elif guess := nearest(name, fields):
            remedy = f'did you mean "{guess}"?'
        else:
            remedy = "remove it"
        self.result.warnings.append(
            Problem(_path((place, name)), "unknown field, which is ignored", remedy, value)
        )

    @property
    def _may_guess(self) -> bool:
        return len(self.result.warnings) < MAX_GUESSES

    @staticmethod
    def _add(problems: list[Problem], problem: Problem) -> None:
        if len(problems) < MAX_PROBLEMS:
            problems.append(problem)
