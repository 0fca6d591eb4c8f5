"""LibYAML's events to plain data, in one pass that stops at the first limit.

`yaml.load` builds a tree of nodes first, which takes several times as long, and cannot be stopped on the way.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import yaml

from cotenant.api.errors import quoted
from cotenant.api.objects import Object
from cotenant.api.parsing.document_rules import (
    MAX_DEPTH,
    MAX_MAP_FIELDS,
    InvalidDocument,
    Merger,
    check_scalar,
    foreign_type,
    too_deep,
    too_many,
    too_wide,
)

if TYPE_CHECKING:
    _SafeLoader = yaml.SafeLoader
else:
    _SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

MAX_ALIASED_VALUES = 100_000
MAX_YAML_VALUES = 500_000  # A dump of about 1,000 pods.
MAX_TAG_DIRECTIVES = 1000  # LibYAML compares each with all before it.

# What takes longer than a plain value counts as several.
_CHARS_OF_A_VALUE = 64
_LEVELS_OF_A_VALUE = 16  # For each token, LibYAML looks at every bracket that is open.
_VALUES_OF_A_DOCUMENT = 4
_VALUES_OF_A_CONVERSION = 3

_TAG = "tag:yaml.org,2002:"
_TAG_DIRECTIVE = re.compile(r"%TAG[ \t]+!")
_OCTAL = re.compile(r"[-+]?0[0-9_]+")
# PyYAML files its patterns for numbers, booleans and null by their first character.
_MAY_START_NO_TEXT = frozenset(_SafeLoader.yaml_implicit_resolvers)
_MERGE = object()  # The key `<<`.


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int
    spelling: str | None  # Of a scalar.


class Builder:
    """Reads one text. `max_objects` limits its documents, and the items of a document or of its `items`."""

    def __init__(self, text: str, max_objects: int) -> None:
        if len(_TAG_DIRECTIVE.findall(text)) > MAX_TAG_DIRECTIVES:
            raise too_many(MAX_TAG_DIRECTIVES, "%TAG directives")
        self._loader: Any = _SafeLoader(text)
        self._next_event: Callable[[], Any] = self._loader.get_event
        self._max_objects = max_objects
        self._merger = Merger()
        self._anchors: dict[str, _Anchored | None] = {}  # None while its collection is open.
        self._converted: dict[str, Any] = {}
        self._values = self._aliased = self._deepest = 0

    def documents(self) -> list[Any]:
        documents, objects = [], 0
        self._next_event()
        while type(self._next_event()) is yaml.DocumentStartEvent:
            self._anchors.clear()
            self._values += _VALUES_OF_A_DOCUMENT
            documents.append(self._value(self._next_event(), 1, holds_objects=True))
            objects += documents[-1] is not None
            if objects > self._max_objects:
                raise too_many(self._max_objects, "objects")
            self._next_event()
        return documents

    def _value(self, event: Any, depth: int, holds_objects: bool = False) -> Any:
        before = self._values
        if before > MAX_YAML_VALUES:
            raise too_many(MAX_YAML_VALUES, "values")
        kind = type(event)
        if kind is yaml.ScalarEvent:
            # A few aliases of a long text could otherwise stand for gigabytes.
            value = event.value
            size = 1 + len(value) // _CHARS_OF_A_VALUE + depth // _LEVELS_OF_A_VALUE
            self._values += size
            if event.tag or value[:1] in _MAY_START_NO_TEXT:
                value = self._scalar(event)
            if event.anchor:
                self._anchors[event.anchor] = _Anchored(value, size, 0, event.value)
            return value
        if kind is yaml.AliasEvent:
            return self._alias(event, depth).value

        if depth > MAX_DEPTH:
            raise too_deep()
        self._values += 1 + depth // _LEVELS_OF_A_VALUE
        is_map = kind is yaml.MappingStartEvent
        if event.tag:
            _check_collection_tag(event, "map" if is_map else "seq")
        if event.anchor:
            self._anchors[event.anchor] = None
        outer, self._deepest = self._deepest, depth
        value = self._map(depth) if is_map else self._list(depth, holds_objects)
        if event.anchor:
            height = self._deepest - depth + 1
            self._anchors[event.anchor] = _Anchored(value, self._values - before, height, None)
        if outer > self._deepest:
            self._deepest = outer
        return value

    def _list(self, depth: int, holds_objects: bool) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
            if holds_objects and len(items) > self._max_objects:
                raise too_many(self._max_objects, "objects")
        return items

    def _map(self, depth: int) -> Object:
        own: Object = {}
        inherited: Object = {}
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._key(event, depth)
            value = self._value(self._next_event(), depth + 1, depth == 1 and key == "items")
            if key is _MERGE:
                for each in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(each, dict):
                        _refuse(event, "<< takes a map, or a list of maps")
                    inherited |= each
                    self._values += len(each)
            elif key in own:
                own[key] = self._merger.over(own.pop(key), value)
            else:
                own[key] = value
        if len(own) > MAX_MAP_FIELDS:
            raise too_wide()
        return inherited | own if inherited else own

    def _key(self, event: Any, depth: int) -> Any:
        """A key keeps its spelling, so that a label named `on` or `1` stays that name."""
        if type(event) is yaml.ScalarEvent:
            if event.tag:  # It is ignored here, and a %TAG directive can make each as long as the text.
                self._values += len(event.tag) // _CHARS_OF_A_VALUE
            if event.anchor:
                self._value(event, depth)
            else:
                self._values += 1 + len(event.value) // _CHARS_OF_A_VALUE
            is_merge = event.value == "<<" and (event.implicit[0] or event.tag == f"{_TAG}merge")
            return _MERGE if is_merge else event.value
        if type(event) is yaml.AliasEvent and (spelling := self._alias(event, depth).spelling) is not None:
            return spelling
        raise InvalidDocument("a list or a map is used as a key", "look for a stray colon, brace or template")

    def _alias(self, event: Any, depth: int) -> _Anchored:
        if event.anchor not in self._anchors:
            _refuse(event, f"the alias {quoted(event.anchor)} has no anchor before it")
        if (anchored := self._anchors[event.anchor]) is None:
            raise InvalidDocument(f"the alias {quoted(event.anchor)} holds itself", "write the values out")
        self._values += anchored.size
        self._aliased += anchored.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise InvalidDocument(
                f"its aliases stand for more than {MAX_ALIASED_VALUES} values", "use fewer aliases"
            )
        self._deepest = max(self._deepest, depth + anchored.height - 1)
        if self._deepest > MAX_DEPTH:
            raise too_deep()
        return anchored

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag not in (None, "!"):
            return self._convert(event, event.tag)
        if not event.implicit[0] or text[:1] not in _MAY_START_NO_TEXT:
            return text
        if text not in self._converted:
            self._values += _VALUES_OF_A_CONVERSION
            tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit)
            self._converted[text] = text if tag == f"{_TAG}str" else self._convert(event, tag)
        return self._converted[text]

    def _convert(self, event: Any, tag: str) -> Any:
        self._values += _VALUES_OF_A_CONVERSION
        name = tag.removeprefix(_TAG)
        # YAML 1.1 reads 065 as 53 and 1:30 as 90. Left as text, they are refused where a number is due.
        if name in ("timestamp", "value") or (
            name in ("int", "float") and (":" in event.value or _OCTAL.fullmatch(event.value))
        ):
            return event.value
        if not tag.startswith(_TAG) or name not in ("null", "bool", "int", "float", "str", "binary"):
            _refuse(event, f"the tag {quoted(tag)} does not fit a single value")
        value = _SafeLoader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, event.value))
        check_scalar(value)
        return value


def _check_collection_tag(event: Any, fitting: str) -> None:
    if event.tag in (f"{_TAG}set", f"{_TAG}omap", f"{_TAG}pairs"):
        raise foreign_type()
    if event.tag not in ("!", _TAG + fitting):
        _refuse(event, f"the tag {quoted(event.tag)} does not fit a list or a map")


def _refuse(event: Any, problem: str) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
