"""systemd's end of its private D-Bus socket, as far as units' numbers go. It has a decoder of its own."""

import contextlib
import re
import socket
import struct
import threading

RETURN, ERROR, SIGNAL = 2, 3, 4
DEFAULTS = {"MemoryMin": 0, "MemoryLow": 0, "CPUQuotaPerSecUSec": 2**64 - 1}


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def align(self, size):
        self.at += -self.at % size

    def number(self, size):
        self.align(size)
        self.at += size
        return int.from_bytes(self.data[self.at - size : self.at], "little")

    def text(self, length_bytes=4):
        length = self.number(length_bytes)
        self.at += length + 1
        assert self.data[self.at - 1] == 0
        return self.data[self.at - length - 1 : self.at - 1].decode()

    def pairs(self, read_key):
        """Read an array of structures, each a key and a variant."""
        length, found = self.number(4), {}
        self.align(8)
        end = self.at + length
        while self.at < end:
            self.align(8)
            key, kind = read_key(), self.text(1)
            found[key] = self.number(8) if kind == "t" else self.text(1 if kind == "g" else 4)
        return found


class SystemdManager:
    """`calls` counts those that set something. With `refusal`, every call gets that error."""

    def __init__(self, path):
        self.path = path
        self.holds, self.calls, self.refusal = {}, 0, None
        self.on_set = lambda: None
        self._listener = None

    def start(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.path))
        self._listener.listen()
        self._thread = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._thread.start()

    def stop(self):
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            self._listener.close()
            self._listener = None
            self.path.unlink(missing_ok=True)

    def _accept(self, listener):
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:
                return
            with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
                if stream.readline().startswith(b"\0AUTH EXTERNAL ") and stream.readline() == b"BEGIN\r\n":
                    connection.sendall(b"OK 0123456789abcdef0123456789abcdef\r\n")
                    while start := stream.read(16):
                        connection.sendall(_message(SIGNAL, b"") + self._answer(start, stream))

    def _answer(self, start, stream):
        body_bytes, _, field_bytes = struct.unpack("<III", start[4:])
        header = Reader(start + stream.read(field_bytes + -field_bytes % 8))
        header.at = 12
        fields, body = header.pairs(lambda: header.number(1)), Reader(stream.read(body_bytes))
        call = fields[2], fields[3], fields[8]
        sets = call == ("org.freedesktop.systemd1.Manager", "SetUnitProperties", "sba(sv)")
        self.calls += sets
        if self.refusal:
            return _message(ERROR, struct.pack("<I", len(self.refusal)) + self.refusal.encode() + b"\0", b"s")
        if sets:
            unit, until_next_boot = body.text(), body.number(4)
            assert until_next_boot
            self.holds.setdefault(unit, {}).update(body.pairs(body.text))
            self.on_set()
            return _message(RETURN, b"")
        assert call == ("org.freedesktop.DBus.Properties", "Get", "ss")
        assert body.text() == "org.freedesktop.systemd1.Slice"
        label = re.fullmatch(r"/org/freedesktop/systemd1/unit/(\w+)", fields[1])[1]
        unit = re.sub(r"_(..)", lambda each: chr(int(each[1], 16)), label)
        return _message(
            RETURN, struct.pack("<3s5xQ", b"\1t", (DEFAULTS | self.holds.get(unit, {}))[body.text()]), b"v"
        )


def _message(kind, body, signature=b""):
    """`signature` has at most one letter."""
    fields = b"\x08\1g\0\1" + signature + b"\0" if signature else b""
    header = struct.pack("<cBBBIII", b"l", kind, 0, 1, len(body), 1, len(fields)) + fields
    return header + bytes(-len(header) % 8) + body
