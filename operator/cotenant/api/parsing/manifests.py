"""A file's bytes, as people save them, to the Kubernetes objects in it."""

import gc
import io
import json
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any

from cotenant.api.errors import quoted
from cotenant.api.objects import Object
from cotenant.api.parsing.document_rules import too_many
from cotenant.api.parsing.documents import InvalidDocument, parse_stream

MAX_BYTES = 16 * 1024 * 1024
MAX_OBJECTS = 20_000

_PASTED = {
    "// ": "a // comment, which neither JSON nor YAML allows: remove it",
    "```": "a Markdown fence: remove it",
    "\u00a0": "a no-break space: put an ordinary one in its place",
    "\u201c": "a curly quote: put a straight one in its place",
}


@dataclass(frozen=True)
class Manifest:
    """An object, and the file that it came from. Its kind, name, labels and annotations have the right types."""

    source: str
    object: Object

    @property
    def kind(self) -> str:
        return str(self.object["kind"])

    @property
    def name(self) -> str:
        metadata = self.object["metadata"]
        return str(metadata.get("name") or metadata.get("generateName") or "")

    def __str__(self) -> str:
        return f"{self.source}: {self.kind} {self.name}".rstrip()


def decode(raw: bytes) -> str:
    """Return the text of a file in any Unicode encoding, with plain line feeds."""
    if len(raw) > MAX_BYTES:
        raise InvalidDocument(
            f"it is above the limit of {MAX_BYTES >> 20} MiB", "leave out what is not needed"
        )
    try:
        return io.TextIOWrapper(io.BytesIO(raw), json.detect_encoding(raw)).read()
    except UnicodeError as error:
        raise InvalidDocument(
            f"it is not Unicode text ({error})", "give YAML or JSON, saved as UTF-8"
        ) from None


def parse_manifests(text: str, source: str) -> list[Manifest]:
    """Return the objects of all documents, with Lists unpacked."""
    try:
        with _collector_paused():
            parsed = parse_stream(text, max_chars=MAX_BYTES, max_objects=MAX_OBJECTS)
    except InvalidDocument as error:
        raise _with_likely_cause(error, text) from None
    documents = [each for each in parsed if each is not None]
    manifests, lists = [], 0
    for number, document in enumerate(documents, start=1):
        for obj in _objects_in(document, f"document {number}" if len(documents) > 1 else "the document"):
            if obj is None:
                lists += 1
            else:
                manifests.append(Manifest(source, obj))
            if max(len(manifests), lists) > MAX_OBJECTS:
                raise too_many(MAX_OBJECTS, "objects")
    return manifests


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk a million new lists and maps again and again, and they hold no cycle."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _with_likely_cause(error: InvalidDocument, text: str) -> InvalidDocument:
    """Text that was pasted from a page or a chat fails far from its cause, or for one that cannot be seen."""
    for sign, remedy in _PASTED.items() if error.cause.startswith("invalid") else ():
        if (position := text.find(sign)) >= 0:
            line = text.count("\n", 0, position) + 1
            return InvalidDocument(error.cause, f"line {line} has {remedy}")
    return error


def _objects_in(value: Any, place: str, implied_kind: str = "") -> Iterator[Object | None]:
    """Yield None for each List, so that empty ones are counted too."""
    if isinstance(value, list):
        value = {"kind": "List", "items": value}
    if not isinstance(value, dict):
        raise InvalidDocument(
            f"{place} is {quoted(value)}, not a Kubernetes object", "give a manifest in YAML or JSON"
        )
    _check_spelling(value, ("apiVersion", "kind", "metadata", "items", "spec", "data"), place)
    kind = value.get("kind") or implied_kind
    if not kind or not isinstance(kind, str):
        raise InvalidDocument(
            f"{place} has no kind", "give a whole manifest, with apiVersion, kind and metadata"
        )
    if kind.endswith("List") and isinstance(items := value.get("items") or [], list):
        yield None
        for index, item in enumerate(items):
            # The items of the API server's own lists, such as a PodList, have no kind.
            yield from _objects_in(item, f"{place}, items[{index}],", kind.removesuffix("List"))
    else:
        yield value | {"kind": kind, "metadata": _checked_metadata(value.get("metadata") or {}, place)}


def _checked_metadata(metadata: Any, place: str) -> Object:
    if not isinstance(metadata, dict):
        raise InvalidDocument(f"in {place} metadata is not a map", "indent name and labels below it")
    _check_spelling(metadata, ("name", "namespace", "labels", "annotations"), place)
    texts = {name: metadata.get(name) for name in ("name", "generateName", "namespace", "uid")}
    filled = {}
    for name in ("labels", "annotations"):
        if not isinstance(pairs := metadata.get(name) or {}, dict):
            raise InvalidDocument(f"in {place} metadata.{name} is not a map", "write it as key: value lines")
        if set(map(type, pairs.values())) <= {str}:
            continue
        # The API server stores a label or an annotation with no value as an empty one.
        filled[name] = {key: text or "" for key, text in pairs.items()}
        wrong = (key for key, text in pairs.items() if type(text) is not str and text is not None)
        if (key := next(wrong, None)) is not None:
            texts[f"{name}[{quoted(key)}]"] = pairs[key]
    for path, text in texts.items():
        if not isinstance(text, str | None):
            raise InvalidDocument(
                f"in {place} metadata.{path} is {quoted(text)}, not a string", "put it in quotes"
            )
    return metadata | filled


def _check_spelling(fields: Object, names: tuple[str, ...], place: str) -> None:
    """Kubernetes reads its own fields in one letter case only, so to take another would hide a refusal."""
    spelling = {name.lower(): name for name in names}
    for written in spelled_like(fields, spelling):
        if (name := spelling[written.strip().lower()]) not in fields:
            raise InvalidDocument(
                f"{place} has the field {quoted(written)}, which Kubernetes does not read", f'write "{name}"'
            )


def spelled_like(written: Collection[str], lower_case: Container[str]) -> Iterator[str]:
    """Yield the names that are known but for case and spaces. The others may be many, and cost no line of Python."""
    return compress(written, map(lower_case.__contains__, map(str.lower, map(str.strip, written))))
