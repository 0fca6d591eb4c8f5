"""The one call that the agent makes to systemd: D-Bus, on the socket that `systemctl` uses as root."""

import os
import socket
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

TIMEOUT_SECONDS = 10.0
MAX_MESSAGE_BYTES = 1 << 20
INFINITY = 2**64 - 1

_CALL, _RETURN, _ERROR = 1, 2, 3
_PATH, _INTERFACE, _MEMBER, _DESTINATION, _SIGNATURE = 1, 2, 3, 6, 8
_FIXED_HEADER_BYTES = 16


def set_properties(address: Path, unit: str, properties: Mapping[str, int]) -> None:
    """Set a unit's numeric properties until the next boot. Raise OSError."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect(str(address))
        connection.sendall(f"\0AUTH EXTERNAL {str(os.geteuid()).encode().hex()}\r\nBEGIN\r\n".encode())
        if not stream.readline(512).startswith(b"OK "):
            raise PermissionError("systemd does not accept the agent's user")
        connection.sendall(_call(unit, properties))
        kind, text = _receive(stream)
        while kind not in (_RETURN, _ERROR):  # Every signal goes to every client of this socket.
            kind, text = _receive(stream)
        if kind == _ERROR:
            raise OSError(f"systemd refuses: {text}")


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


def _call(unit: str, properties: Mapping[str, int]) -> bytes:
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

    fields = _Message()
    for code, kind, value in (
        (_PATH, "o", "/org/freedesktop/systemd1"),
        (_INTERFACE, "s", "org.freedesktop.systemd1.Manager"),
        (_MEMBER, "s", "SetUnitProperties"),
        (_DESTINATION, "s", "org.freedesktop.systemd1"),
        (_SIGNATURE, "g", "sba(sv)"),
    ):
        fields.align(8)
        fields.append(code)
        fields.text(kind, is_signature=True)
        fields.text(value, is_signature=kind == "g")
    # Byte order, type, flags, protocol version, the body's length and the call's number.
    header = _Message(struct.pack("<cBBBII", b"l", _CALL, 0, 1, len(body), 1))
    header.structures(fields)
    header.align(8)
    return bytes(header + body)


def _receive(stream: BinaryIO) -> tuple[int, str]:
    """Return a message's type, and its body as the one string that an error has."""
    header = _read(stream, _FIXED_HEADER_BYTES)
    body_bytes, _, field_bytes = struct.unpack("<III" if header[:1] == b"l" else ">III", header[4:])
    _read(stream, field_bytes + -field_bytes % 8)
    return header[1], _read(stream, body_bytes)[4:-1].decode(errors="replace")


def _read(stream: BinaryIO, size: int) -> bytes:
    if size > MAX_MESSAGE_BYTES:
        raise OSError(f"systemd sent {size} bytes, above the limit of {MAX_MESSAGE_BYTES}")
    data = stream.read(size)
    if len(data) < size:
        raise ConnectionError("systemd closed the connection")
    return data
