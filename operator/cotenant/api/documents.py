"""JSON and YAML text to plain data, within limits on size and nesting."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import yaml

from cotenant.api.errors import printable, quoted, shortened
from cotenant.api.objects import Object, overlay

if TYPE_CHECKING:
    _SafeLoader = yaml.SafeLoader
else:
    _SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

MAX_CHARS = 1024 * 1024  # All that a ConfigMap can hold.
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 100_000
MAX_YAML_VALUES = 1_000_000  # A dump of about 2,000 pods. Each value costs microseconds and half a kilobyte.

_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_JSON = re.compile(r"(?:\s|^---|^#.*)*+", re.MULTILINE)


class InvalidDocument(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        self.cause = printable(cause)
        self.remedy = remedy
        super().__init__(f"{self.cause}; {remedy}")


def parse_document(text: str, *, max_chars: int = MAX_CHARS) -> Any:
    """Parse one document: JSON if it starts with `{` or `[`, and YAML otherwise.

    Broken JSON is never retried as YAML, which would read a missing quote or comma as something else.
    """
    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith(("{", "[")):
        return parse_json(text, max_chars=max_chars)
    if text.strip() == "null":
        return None
    documents = [each for each in parse_yaml(text, max_chars=max_chars) if each is not None]
    if not documents:
        raise InvalidDocument("it is empty", "write {} for the defaults, or remove it")
    if len(documents) > 1:
        raise InvalidDocument(
            f"it holds {len(documents)} YAML documents", "keep one, and remove the --- lines"
        )
    return documents[0]


def parse_stream(text: str, *, max_chars: int) -> list[Any]:
    """Parse every document of a file: YAML, or JSON values one after another as jq prints them."""
    if not text.lstrip().startswith(("{", "[")):
        return parse_yaml(text, max_chars=max_chars)
    _check_size(text, max_chars)
    documents: list[Any] = []
    end = 0
    while (gap := _BETWEEN_JSON.match(text, end)) and gap.end() < len(text):
        if "---" in gap[0] and not text.startswith(("{", "["), gap.end()):
            # Files were joined, and a YAML one follows. The blank lines keep its line numbers true.
            return documents + parse_yaml("\n" * text.count("\n", 0, end) + text[end:], max_chars=max_chars)
        with _json_errors(text):
            document, end = _JSON.raw_decode(text, gap.end())
        _check_values(document, depth=1)
        documents.append(document)
    return documents


def parse_json(text: str, *, max_chars: int = MAX_CHARS) -> Any:
    """Parse JSON. Of duplicate keys the last wins and objects merge, as in Go."""
    _check_size(text, max_chars)
    with _json_errors(text):
        document = _JSON.decode(text)
    _check_values(document, depth=1)
    return document


@contextmanager
def _json_errors(text: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InvalidDocument(
            f"invalid JSON at line {error.lineno}, column {error.colno}, near {quoted(near)}: {error.msg}",
            "look there for a missing or extra comma, quote or bracket",
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except InvalidDocument:
        raise
    except ValueError:
        raise InvalidDocument("it holds a number with thousands of digits", "shorten it") from None


def parse_yaml(text: str, *, max_chars: int = MAX_CHARS) -> list[Any]:
    """Parse every document of a YAML stream to the types that JSON has."""
    _check_size(text, max_chars)
    try:
        _check_events(yaml.parse(text, Loader=_Loader))
        documents = list(yaml.load_all(text, Loader=_Loader))
    except InvalidDocument:
        raise
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # LibYAML reads ahead, and can reach its own limit first.
            raise _too_deep() from None
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidDocument(
            f"invalid YAML{place}: {shortened(str(error.problem), 200)}",
            "check the indentation (spaces, no tabs) and the quotes there",
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # PyYAML's constructors raise the built-in ones for a tag that doesn't fit its value.
        raise InvalidDocument(
            f"invalid YAML: {shortened(str(error), 200)}", "remove that character or value"
        ) from None
    for document in documents:
        _check_values(document, depth=1)
    return documents


class _Loader(_SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own = [pair for pair in node.value if pair[0].tag != "tag:yaml.org,2002:merge"]
        self.flatten_mapping(node)
        inherited = node.value[: len(node.value) - len(own)]
        return dict(self._pairs(inherited)) | _merged(self._pairs(own))

    def _pairs(self, nodes: list[tuple[yaml.Node, yaml.Node]]) -> list[tuple[str, Any]]:
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in nodes):
            raise InvalidDocument(
                "a list or a map is used as a key", "look for a stray colon, brace or template"
            )
        # A key keeps its spelling, so that a label named `on` or `1` stays that name.
        return [(key.value, self.construct_object(value, deep=True)) for key, value in nodes]

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def construct_decimal(self, node: yaml.ScalarNode) -> int | float | str:
        """YAML 1.1 reads 065 as 53 and 1:30 as 90. Left as text, they are refused where a number is due."""
        if ":" in node.value or re.fullmatch(r"[-+]?0[0-9_]+", node.value):
            return str(node.value)
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_decimal)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.construct_text)


def _check_events(events: Iterable[yaml.Event]) -> None:
    """Refuse deep nesting and alias bombs before anything is built."""
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in events:
        if values > MAX_YAML_VALUES:
            raise InvalidDocument(
                f"it holds more than {MAX_YAML_VALUES} values", "leave out what is not needed"
            )
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise InvalidDocument(
                    f"the alias {quoted(event.anchor)} holds itself", "write the values out"
                )
            size = sizes.get(event.anchor, 1)
            values += size
            aliased += size
            if aliased > MAX_ALIASED_VALUES:
                raise InvalidDocument(
                    f"its aliases stand for more than {MAX_ALIASED_VALUES} values", "use fewer aliases"
                )
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
            if len(open_collections) > MAX_DEPTH:
                raise _too_deep()
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            sizes[anchor] = values - values_before
        elif isinstance(event, yaml.ScalarEvent):
            # A long text weighs as many values, or a few aliases of it could stand for gigabytes.
            sizes[event.anchor] = 1 + len(event.value) // 64
            values += sizes[event.anchor]


def _check_values(value: Any, *, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise _too_deep()
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(child, depth=depth + 1)
    elif isinstance(value, str):
        if _SURROGATE.search(value):
            raise InvalidDocument(f"{quoted(value)} holds half of a Unicode pair", "remove that \\u escape")
    elif isinstance(value, float):
        if not math.isfinite(value):
            _refuse_constant(str(value))
    elif isinstance(value, int):
        if value.bit_length() > 256:
            raise InvalidDocument("it holds a number with more than 75 digits", "shorten it")
    elif value is not None:
        raise InvalidDocument("it holds a YAML type that JSON lacks", "remove the !! tag")


def _merged(pairs: Iterable[tuple[str, Any]]) -> Object:
    merged: Object = {}
    for key, value in pairs:
        earlier = merged.pop(key, None)
        merged[key] = (
            overlay(earlier, value) if isinstance(earlier, dict) and isinstance(value, dict) else value
        )
    return merged


def _check_size(text: str, max_chars: int) -> None:
    if len(text) > max_chars:
        raise InvalidDocument(f"it has {len(text)} characters, above the limit of {max_chars}", "shorten it")


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidDocument(f"{name} is not a finite number", "write an ordinary number")


def _too_deep() -> InvalidDocument:
    return InvalidDocument(f"it is nested more than {MAX_DEPTH} levels deep", "flatten it")


_JSON = json.JSONDecoder(object_pairs_hook=_merged, parse_constant=_refuse_constant)
