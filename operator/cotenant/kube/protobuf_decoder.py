"""Lists and watches of built-in kinds in protobuf, parsed with a schema of only the fields that matter.

A body is `k8s\\0` and an envelope whose field 2 holds the object. A list holds its metadata in field 1
and its objects in field 2. A watch is a series of events, each after its length in four bytes.
"""

import struct
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, Generic, TypeVar

from google.protobuf.message import DecodeError

from cotenant.api.protobuf import Schema, message_classes
from cotenant.kube.decoder import Event
from cotenant.kube.errors import ApiError, BadResponse, refusal
from cotenant.kube.status import MIB, PROTOBUF_MAGIC, Status

MAX_OBJECT_BYTES = 4 * MIB  # An API server takes requests of 3 MiB at most, and etcd stores 1.5 MiB.
MAX_ENVELOPE_HEAD_BYTES = 1024

R = TypeVar("R")

_FRAME_LENGTH = struct.Struct(">I").unpack_from
_FIELD_1, _FIELD_2 = 0x0A, 0x12  # The tags of these two fields, which are length-delimited.
_WIRE = message_classes(
    "wire",
    {
        "Frame": {"type": (1, "string"), "object": (2, "RawExtension")},
        "RawExtension": {"raw": (1, "bytes")},
        "StatusEnvelope": {"status": (2, "Status")},
        "Status": {"message": (3, "string"), "reason": (4, "string"), "code": (6, "int32")},
    },
)


class SlimKind:
    """The fields to parse of one kind. `schema` gives `kind` a `"metadata": (1, "Metadata")` field."""

    def __init__(self, kind: str, schema: Schema) -> None:
        metadata = {"name": (1, "string"), "namespace": (3, "string"), "resourceVersion": (6, "string")}
        self.messages = message_classes(
            "slim",
            {
                **schema,
                "Metadata": {**metadata, **schema.get("Metadata", {})},
                "ListMetadata": {"resourceVersion": (2, "string"), "continue_token": (3, "string")},
                "List": {"metadata": (1, "ListMetadata"), "items": (2, f"repeated {kind}")},
                # Envelopes that are joined end to end parse as this, in one call.
                "Envelopes": {"items": (2, f"repeated {kind}")},
            },
        )


class ProtobufDecoder(Generic[R]):
    """Keeps `record(message)` of each object. The message has only the fields of `kind`."""

    list_accept = "application/vnd.kubernetes.protobuf"
    watch_accept = "application/vnd.kubernetes.protobuf;stream=watch"

    def __init__(self, kind: SlimKind, record: Callable[[Any], R]) -> None:
        self._messages = kind.messages
        self.record = record

    def page(self) -> "_ProtobufPage":
        return _ProtobufPage(self._messages["List"])

    def events(self, buffer: bytearray) -> tuple[list[Event], ApiError | None]:
        kinds, envelopes, error = [], [], None
        start, available = 0, len(buffer)
        while start + 4 <= available:
            (length,) = _FRAME_LENGTH(buffer, start)
            if length > MAX_OBJECT_BYTES:
                raise BadResponse(f"a watch event is larger than {MAX_OBJECT_BYTES // MIB} MiB")
            if (end := start + 4 + length) > available:
                break
            frame = _parse(_WIRE["Frame"], buffer[start + 4 : end])
            start = end
            if (kind := frame.type) == "ERROR":
                status = decode_status(frame.object.raw)
                error = refusal(status.code, reason=status.reason, message=status.message)
                break
            kinds.append(kind)
            envelopes.append(frame.object.raw[len(PROTOBUF_MAGIC) :])
        del buffer[:start]
        batch = _parse(self._messages["Envelopes"], b"".join(envelopes))
        if len(batch.items) != len(kinds):
            raise BadResponse("a watch event does not hold one object")
        return _events(kinds, batch), error


class _ProtobufPage:
    """Parses objects as they arrive, so that no more than one chunk of a page is ever held."""

    def __init__(self, list_class: Any) -> None:
        self.resource_version = self.continue_token = ""
        self._list_class = list_class
        self._buffer = bytearray()
        self._unread: int | None = None  # Bytes of the list not yet parsed, once its envelope is open.

    def feed(self, chunk: bytes) -> list[Event]:
        if self._unread == 0:
            return []  # The rest of the envelope says nothing that we need.
        self._buffer += chunk
        if self._unread is None:
            self._unread = _open_envelope(self._buffer)
            if self._unread is None:
                return []
        end = _whole_fields(self._buffer, min(len(self._buffer), self._unread))
        part = _parse(self._list_class, memoryview(self._buffer)[:end])
        del self._buffer[:end]
        self._unread -= end
        if len(self._buffer) >= self._unread > 0:
            raise BadResponse("an object reaches past the end of its list")
        if part.HasField("metadata"):
            self.resource_version = part.metadata.resourceVersion
            self.continue_token = part.metadata.continue_token
        return _events(repeat("ADDED"), part)

    def finish(self) -> list[Event]:
        if self._unread != 0:
            raise BadResponse("a list ends before its last object")
        return []


def decode_status(body: bytes) -> Status:
    status = _parse(_WIRE["StatusEnvelope"], body[len(PROTOBUF_MAGIC) :]).status
    return Status(code=status.code, reason=status.reason, message=status.message)


def _parse(message_class: Any, content: bytes | bytearray | memoryview) -> Any:
    try:
        return message_class.FromString(content)
    except DecodeError:
        raise BadResponse("the answer is not the protobuf of an API server") from None


def _events(kinds: Iterable[str], batch: Any) -> list[Event]:
    batch.DiscardUnknownFields()
    events = []
    for kind, item in zip(kinds, batch.items, strict=False):
        metadata = item.metadata
        namespace = metadata.namespace
        key = f"{namespace}/{metadata.name}" if namespace else metadata.name
        events.append((kind, key, metadata.resourceVersion, item))
    return events


def _open_envelope(buffer: bytearray) -> int | None:
    """Take all that precedes the list off `buffer` and return the list's length, or None if it is early."""
    try:
        type_start, type_length = _field_extent(buffer, len(PROTOBUF_MAGIC))
        if not buffer.startswith(PROTOBUF_MAGIC) or type_length > MAX_ENVELOPE_HEAD_BYTES:
            raise BadResponse("the answer is not the protobuf of an API server")
        start, length = _field_extent(buffer, type_start + type_length)
    except IndexError:
        return None
    del buffer[:start]
    return length


def _whole_fields(buffer: bytearray, available: int) -> int:
    """Return where the last field ends that lies wholly within the first `available` bytes."""
    end = 0
    try:
        while end < available:
            start, length = _field_extent(buffer, end)
            if length > MAX_OBJECT_BYTES:
                raise BadResponse(f"a listed object is larger than {MAX_OBJECT_BYTES // MIB} MiB")
            if start + length > available:
                break
            end = start + length
    except IndexError:
        pass  # The next field's length has not come in full.
    return end


def _field_extent(buffer: bytearray, position: int) -> tuple[int, int]:
    """Return the start and length of the content of the field whose tag is at `position`."""
    if buffer[position] in (_FIELD_1, _FIELD_2):
        length = 0
        for shift in (0, 7, 14, 21, 28):
            position += 1
            byte = buffer[position]
            length |= (byte & 0x7F) << shift
            if byte < 0x80:
                return position + 1, length
    raise BadResponse("the answer is not the protobuf of an API server")
