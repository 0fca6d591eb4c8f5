"""The two calls that the agent makes to systemd: D-Bus, on the socket that `systemctl` uses as root."""

import contextlib
import os
import re
import socket
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

TIMEOUT_SECONDS = 10.0
MAX_MESSAGE_BYTES = 1 << 20
INFINITY = 2**64 - 1

_CALL, _RETURN, _ERROR = 1, 2, 3
_PATH, _INTERFACE, _MEMBER, _DESTINATION, _SIGNATURE = 1, 2, 3, 6, 8
_FIXED_HEADER_BYTES = 16
_SYSTEMD, _ROOT = "org.freedesktop.systemd1", "/org/freedesktop/systemd1"
_NUMBER_VARIANT = b"\x01t\0"


def set_properties(address: Path, unit: str, properties: Mapping[str, int]) -> None:
    """Set a unit's numeric properties until the next boot. Raise OSError."""
    pairs = _Message()
    for name, amount in properties.items():
        pairs.align(8)
        pairs.text(name)
        pairs.text("t", is_signature=True)
        pairs.number(amount, 8)
    body = _Message()
    body.text(unit)
    body.number(True)  # Not to be kept on disk.
    body.structures(pairs)
    with _connect(address) as exchange:
        exchange(_call(1, _ROOT, f"{_SYSTEMD}.Manager", "SetUnitProperties", "sba(sv)", body))


def slice_properties(address: Path, unit: str, names: Iterable[str]) -> dict[str, int]:
    """Return numeric properties of a slice. Raise OSError."""
    path = f"{_ROOT}/unit/" + re.sub(r"^[0-9]|[^0-9A-Za-z]", lambda each: f"_{ord(each[0]):02x}", unit)
    found = {}
    with _connect(address) as exchange:
        for serial, name in enumerate(names, start=1):
            body = _Message()
            body.text(f"{_SYSTEMD}.Slice")
            body.text(name)
            order, reply = exchange(_call(serial, path, "org.freedesktop.DBus.Properties", "Get", "ss", body))
            if len(reply) != 16 or not reply.startswith(_NUMBER_VARIANT):
                raise OSError(f"systemd's {name} of {unit} is no 64-bit number")
            [found[name]] = struct.unpack_from(f"{order}Q", reply, 8)
    return found


@contextlib.contextmanager
def _connect(address: Path) -> Iterator[Callable[[bytes], tuple[str, bytes]]]:
    """Yield a function that sends a call, and returns the reply's byte order and body."""

    def exchange(call: bytes) -> tuple[str, bytes]:
        connection.sendall(call)
        kind, order, body = _receive(stream)
        while kind not in (_RETURN, _ERROR):  # Every signal goes to every client of this socket.
            kind, order, body = _receive(stream)
        if kind == _ERROR:
            raise OSError(f"systemd refuses: {body[4:-1].decode(errors='replace')}")
        return order, body

    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect(str(address))
        connection.sendall(f"\0AUTH EXTERNAL {str(os.geteuid()).encode().hex()}\r\nBEGIN\r\n".encode())
        if not stream.readline(512).startswith(b"OK "):
            raise PermissionError("systemd does not accept the agent's user")
        yield exchange


class _Message(bytearray):
    """D-Bus aligns each value to its size, and each structure to 8 bytes."""

    def align(self, boundary: int) -> None:
        self.extend(bytes(-len(self) % boundary))

    def number(self, value: int, size: int = 4) -> None:
        self.align(size)
        self.extend(value.to_bytes(size, "little"))

    def text(self, value: str, *, is_signature: bool = False) -> None:
        self.number(len(value.encode()), 1 if is_signature else 4)
        self.extend(value.encode() + b"\0")

    def structures(self, content: bytearray) -> None:
        self.number(len(content))
        self.align(8)
        self.extend(content)


def _call(serial: int, path: str, interface: str, member: str, signature: str, body: bytearray) -> bytes:
    fields = _Message()
    for code, kind, value in (
        (_PATH, "o", path),
        (_INTERFACE, "s", interface),
        (_MEMBER, "s", member),
        (_DESTINATION, "s", _SYSTEMD),
        (_SIGNATURE, "g", signature),
    ):
        fields.align(8)
        fields.append(code)
        fields.text(kind, is_signature=True)
        fields.text(value, is_signature=kind == "g")
    # Byte order, type, flags, protocol version, the body's length and the call's number.
    header = _Message(struct.pack("<cBBBII", b"l", _CALL, 0, 1, len(body), serial))
    header.structures(fields)
    header.align(8)
    return bytes(header + body)


def _receive(stream: BinaryIO) -> tuple[int, str, bytes]:
    """Return a message's type, its byte order and its body."""
    header = _read(stream, _FIXED_HEADER_BYTES)
    order = "<" if header[:1] == b"l" else ">"
    body_bytes, _, field_bytes = struct.unpack(f"{order}III", header[4:])
    _read(stream, field_bytes + -field_bytes % 8)
    return header[1], order, _read(stream, body_bytes)


def _read(stream: BinaryIO, size: int) -> bytes:
    if size > MAX_MESSAGE_BYTES:
        raise OSError(f"systemd sent {size} bytes, above the limit of {MAX_MESSAGE_BYTES}")
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionError("systemd closed the connection")
    return data
