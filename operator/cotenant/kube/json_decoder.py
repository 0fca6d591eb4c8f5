"""Lists and watches in JSON, which every kind speaks."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from cotenant.api.objects import Object
from cotenant.kube.decoder import Event
from cotenant.kube.errors import ApiError, BadResponse, refusal
from cotenant.kube.responses import MAX_JSON_BYTES, decode_json
from cotenant.kube.status import MIB, Status

MAX_EVENT_BYTES = 16 * MIB  # An API server takes requests of 3 MiB, which escapes can swell.

R = TypeVar("R")


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str
    name: str = ""
    namespace: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class _Item(msgspec.Struct):
    metadata: _Metadata


class _List(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None


class _Frame(msgspec.Struct):
    type: str
    object: msgspec.Raw


class JsonDecoder(Generic[R]):
    """Keeps `to_record(obj)` of each object. Listed objects of built-in kinds lack `apiVersion` and `kind`.

    With `metadata_only`, the server sends nothing but `metadata`.
    """

    def __init__(self, to_record: Callable[[Object], R], *, metadata_only: bool = False) -> None:
        self._to_record = to_record
        partial = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata"
        self.list_accept = f"{partial}List" if metadata_only else "application/json"
        self.watch_accept = partial if metadata_only else "application/json"

    def page(self) -> "_JsonPage":
        return _JsonPage()

    def events(self, buffer: bytearray) -> tuple[list[Event], ApiError | None]:
        end = buffer.rfind(b"\n") + 1
        if len(buffer) - end > MAX_EVENT_BYTES:
            raise BadResponse(f"a watch event is larger than {MAX_EVENT_BYTES // MIB} MiB")
        lines = bytes(buffer[:end]).splitlines()
        del buffer[:end]
        events: list[Event] = []
        for line in lines:
            frame = decode_json(line, _Frame)
            if frame.type == "ERROR":
                status = decode_json(frame.object, Status)
                return events, refusal(status.code, reason=status.reason, message=status.message)
            events.append(_event(frame.type, frame.object))
        return events, None

    def record(self, body: msgspec.Raw) -> R:
        return self._to_record(decode_json(body, Object))


class _JsonPage:
    def __init__(self) -> None:
        self.resource_version = self.continue_token = ""
        self._content = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        self._content += chunk
        if len(self._content) > MAX_JSON_BYTES:
            raise BadResponse(f"a page of a list is larger than {MAX_JSON_BYTES // MIB} MiB")
        return []

    def finish(self) -> list[Event]:
        page = decode_json(self._content, _List)
        self.resource_version = page.metadata.resource_version
        self.continue_token = page.metadata.continue_token
        return [_event("ADDED", item) for item in page.items or ()]


def _event(kind: str, body: msgspec.Raw) -> Event:
    metadata = decode_json(body, _Item).metadata
    key = f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
    return kind, key, metadata.resource_version, body
