"""JSON and YAML text to plain data, within limits on size and nesting."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import yaml

from cotenant.api.errors import quoted, shortened
from cotenant.api.parsing.document_rules import (
    MAX_DEPTH,
    Merger,
    check_scalar,
    not_finite,
    too_deep,
    too_many,
)
from cotenant.api.parsing.document_rules import InvalidDocument as InvalidDocument
from cotenant.api.parsing.yaml_values import Builder

MAX_CHARS = 1024 * 1024  # All that a ConfigMap can hold.
MAX_JSON_MARKS = 1_500_000  # One for every 11 bytes of the largest file.

_BETWEEN_JSON = re.compile(r"(?:\s+|^---|^#.*)*+", re.MULTILINE)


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


def parse_stream(text: str, *, max_chars: int, max_objects: int = sys.maxsize) -> list[Any]:
    """Parse every document of a file: YAML, or JSON values one after another as jq prints them.

    It stops early where more than `max_objects` show. The caller counts those in Lists for itself.
    """
    # YAML allows a byte-order mark before each document, and LibYAML would read it into the first key.
    text = text.replace("\n\ufeff", "\n")
    if not text.lstrip().startswith(("{", "[")):
        return parse_yaml(text, max_chars=max_chars, max_objects=max_objects)
    decoder = _json_decoder(text, max_chars)
    documents: list[Any] = []
    end = 0
    while (gap := _BETWEEN_JSON.match(text, end)) and gap.end() < len(text):
        if "---" in gap[0] and not text.startswith(("{", "["), gap.end()):
            # Files were joined, and a YAML one follows. The blank lines keep its line numbers true.
            rest = "\n" * text.count("\n", 0, end) + text[end:]
            return documents + parse_yaml(rest, max_chars=max_chars, max_objects=max_objects)
        with _json_errors(text):
            document, end = decoder.raw_decode(text, gap.end())
        _check_values(document)
        documents.append(document)
        if len(documents) > max_objects:
            raise too_many(max_objects, "objects")
    return documents


def parse_json(text: str, *, max_chars: int = MAX_CHARS) -> Any:
    """Parse JSON. Of duplicate keys the last wins and objects merge, as in Go."""
    with _json_errors(text):
        document = _json_decoder(text, max_chars).decode(text)
    _check_values(document)
    return document


def _json_decoder(text: str, max_chars: int) -> json.JSONDecoder:
    _check_size(text, max_chars)
    # The decoder cannot be stopped on its way, and each value but the first follows one of these.
    if sum(map(text.count, ",[{")) > MAX_JSON_MARKS:
        raise too_many(MAX_JSON_MARKS, "commas and opening brackets")
    return json.JSONDecoder(object_pairs_hook=Merger().of_pairs, parse_constant=_refuse_constant)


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
        raise too_deep() from None
    except InvalidDocument:
        raise
    except ValueError:
        raise InvalidDocument("it holds a number with thousands of digits", "shorten it") from None


def parse_yaml(text: str, *, max_chars: int = MAX_CHARS, max_objects: int = sys.maxsize) -> list[Any]:
    """Parse every document of a YAML stream to the types that JSON has."""
    _check_size(text, max_chars)
    try:
        return Builder(text, max_objects).documents()
    except InvalidDocument:
        raise
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # LibYAML reads ahead, and can reach its own limit first.
            raise too_deep() from None
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidDocument(
            f"invalid YAML{place}: {shortened(str(error.problem), 200)}",
            "check the indentation (spaces, no tabs) and the quotes there",
        ) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # PyYAML's constructors raise the built-in ones for a tag that doesn't fit its value.
        raise InvalidDocument(
            f"invalid YAML: {shortened(str(error), 200)}", "remove that character or value"
        ) from None


def _check_values(document: Any) -> None:
    """Level by level, since a call for each value would take longer than the parsing."""
    level, depth = [document], 1
    while level:
        below: list[Any] = []
        for value in level:
            kind = type(value)
            if kind is dict or kind is list:
                if depth > MAX_DEPTH:
                    raise too_deep()
                if kind is list or not all(map(str.isascii, value)):
                    below += value
                if kind is dict:
                    below += value.values()
            elif not (value.isascii() if kind is str else kind is int and value.bit_length() < 64):
                check_scalar(value)
        level, depth = below, depth + 1


def _check_size(text: str, max_chars: int) -> None:
    if len(text) > max_chars:
        raise InvalidDocument(f"it has {len(text)} characters, above the limit of {max_chars}", "shorten it")


def _refuse_constant(name: str) -> NoReturn:
    raise not_finite(name)
