"""ttrpc over NRI's multiplexer: two conversations on one socket."""

import asyncio
import struct
from dataclasses import dataclass

RUNTIME_CALLS = 1  # The conversation in which the runtime calls the plugin.
PLUGIN_CALLS = 2

REQUEST = 1
RESPONSE = 2

# ttrpc's own limit is 4 MiB, but runtimes before NRI 0.8 send a larger first sync in one piece.
MAX_MESSAGE_BYTES = 16 << 20

_MUX_HEADER = struct.Struct(">II")
_HEADER = struct.Struct(">IIBB")
_MUX_PAYLOAD_BYTES = 4096  # The runtime reads each piece into a buffer of this size.


class ProtocolError(Exception):
    """The peer sent what cannot be followed. The connection is of no further use."""


@dataclass(frozen=True, slots=True)
class Frame:
    conversation: int
    stream: int
    kind: int
    body: bytes


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._pending = {RUNTIME_CALLS: bytearray(), PLUGIN_CALLS: bytearray()}

    async def receive(self) -> Frame:
        """Return the next whole message, or raise EOFError once the peer has closed."""
        while (frame := self._whole_frame()) is None:
            conversation, length = _MUX_HEADER.unpack(await self._reader.readexactly(_MUX_HEADER.size))
            if conversation not in self._pending:
                raise ProtocolError(f"conversation {conversation} is not one of NRI's")
            _check_length(length - _HEADER.size)
            self._pending[conversation] += await self._reader.readexactly(length)
        return frame

    async def send(self, frame: Frame) -> None:
        data = _HEADER.pack(len(frame.body), frame.stream, frame.kind, 0) + frame.body
        pieces = (
            data[start : start + _MUX_PAYLOAD_BYTES] for start in range(0, len(data), _MUX_PAYLOAD_BYTES)
        )
        self._writer.write(
            b"".join(_MUX_HEADER.pack(frame.conversation, len(piece)) + piece for piece in pieces)
        )
        await self._writer.drain()

    def close(self) -> None:
        self._writer.close()

    def _whole_frame(self) -> Frame | None:
        for conversation, pending in self._pending.items():
            if len(pending) < _HEADER.size:
                continue
            length, stream, kind, _ = _HEADER.unpack_from(pending)
            _check_length(length)
            end = _HEADER.size + length
            if len(pending) >= end:
                body = bytes(memoryview(pending)[_HEADER.size : end])
                del pending[:end]
                return Frame(conversation, stream, kind, body)
        return None


def _check_length(length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        raise ProtocolError(
            f"the runtime sent a message of {length} bytes, above the limit of {MAX_MESSAGE_BYTES}; "
            "use a runtime with NRI 0.8 or later (containerd 1.7.26), which sends large states in parts"
        )
