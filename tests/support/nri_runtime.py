"""The runtime's end of NRI, replayed. It has its own encoder, so it shares no mistake with the plugin.

The field numbers are those of NRI's api.proto. Like containerd, it takes in one plugin at a time.
"""

import contextlib
import itertools
import socket
import struct
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from tests.support.waiting import eventually

EVENTS = {
    "RunPodSandbox": 1,
    "StopPodSandbox": 2,
    "RemovePodSandbox": 3,
    "CreateContainer": 4,
    "PostCreateContainer": 5,
    "StartContainer": 6,
    "PostStartContainer": 7,
    "UpdateContainer": 8,
    "PostUpdateContainer": 9,
    "StopContainer": 10,
    "RemoveContainer": 11,
}
ALWAYS_METHODS = ("CreateContainer", "UpdateContainer", "StopContainer")
CONTAINERD_OF_NRI = {(0, 6): "1.7.24~ds1", (0, 8): "2.1.9+unknown", (0, 11): "v2.2.0", (0, 12): "v2.3.4"}
CREATED, RUNNING, STOPPED = 1, 3, 4


def encode(*fields):
    """Each field is a number and a value: an int, text, bytes, or a dict for a map."""
    out = b""
    for number, value in fields:
        if isinstance(value, dict):
            out += encode(*((number, encode((1, key), (2, text))) for key, text in value.items()))
        elif isinstance(value, int):
            out += _varint(number << 3) + _varint(value % 2**64)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += _varint(number << 3 | 2) + _varint(len(data)) + data
    return out


def decode(data):
    """Return the list of values of each field number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        elif value >= 2**63:
            value -= 2**64
        fields[tag >> 3].append(value)
    return fields


def dig(data, *numbers):
    for number in numbers:
        data = next(iter(decode(data)[number]), None) if data is not None else None
    return data


def _varint(value):
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def _read_varint(data, at):
    value = 0
    for shift in itertools.count(0, 7):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise AssertionError


_PLACES = {"limit": (1, 1), "shares": (2, 1), "quota": (2, 2), "period": (2, 3)}


def _text_map(data, number):
    return {dig(pair, 1).decode(): (dig(pair, 2) or b"").decode() for pair in decode(data or b"")[number]}


def encode_resources(resources):
    """`resources` has limit, shares, quota and period as numbers, and cgroup v2 files by name as text."""
    parts = {1: b"", 2: b""}
    for name, (part, number) in _PLACES.items():
        if name in resources:
            parts[part] += encode((number, encode((1, resources[name]))))
    return encode(*parts.items(), (6, {name: text for name, text in resources.items() if "." in name}))


def decode_resources(data):
    given = {name: dig(data, *place) for name, place in _PLACES.items()}
    return {name: dig(each, 1) or 0 for name, each in given.items() if each is not None} | _text_map(data, 6)


@dataclass
class Sandbox:
    id: str
    uid: str
    name: str
    cgroup_parent: str
    namespace: str = "default"
    labels: dict = field(default_factory=dict)
    annotations: dict = field(default_factory=dict)
    handler: str = ""

    def encode(self):
        texts = (self.id, self.name, self.uid, self.namespace, self.labels, self.annotations, self.handler)
        return encode(*enumerate(texts, start=1), (8, encode((3, self.cgroup_parent))))


@dataclass
class Container:
    id: str
    sandbox: Sandbox
    name: str
    cgroups_path: str
    resources: dict = field(default_factory=dict)
    state: int = CREATED
    env: str = "PATH=/bin"
    annotations: dict = field(default_factory=dict)
    memory_policy: tuple | None = None
    """Mode, nodes and flags, as a plugin has set them."""

    def encode(self):
        shown = self.resources  # The files by name are not echoed once the container exists.
        if self.state != CREATED:
            shown = {name: value for name, value in shown.items() if "." not in name}
        linux = encode((3, encode_resources(shown)), (5, self.cgroups_path))
        texts = (self.id, self.sandbox.id, self.name, self.state)
        return encode(*enumerate(texts, start=1), (8, self.env), (11, linux))


class PluginError(Exception):
    """The plugin has answered with an error status: its code and its message."""


class Connection:
    def __init__(self, stream):
        self.stream = stream
        self.name = self.index = None
        self.events = 0
        self._pending = defaultdict(bytes)
        self._file = stream.makefile("rb")
        self._ids = itertools.count(1, 2)
        stream.settimeout(60)

    def send(self, conversation, stream_id, kind, body):
        data = struct.pack(">IIBB", len(body), stream_id, kind, 0) + body
        pieces = [data[start : start + 4096] for start in range(0, len(data), 4096)]
        self.stream.sendall(b"".join(struct.pack(">II", conversation, len(each)) + each for each in pieces))

    def receive(self, conversation):
        while True:
            data = self._pending[conversation]
            if len(data) >= 10 and len(data) >= (end := 10 + int.from_bytes(data[:4])):
                self._pending[conversation] = data[end:]
                return int.from_bytes(data[4:8]), data[10:end]
            if len(header := self._file.read(8)) < 8:
                raise ConnectionError("the plugin has gone")
            other, length = struct.unpack(">II", header)
            assert length <= 4096, "the runtime's buffer holds no more"
            self._pending[other] += self._file.read(length)

    def call(self, method, payload, *, timeout_seconds=30):
        stream_id = next(self._ids)
        texts = ("nri.pkg.api.v1alpha1.Plugin", method, payload, int(timeout_seconds * 1e9))
        self.send(1, stream_id, 1, encode(*enumerate(texts, start=1)))
        answered, response = self.receive(1)
        assert answered == stream_id
        if code := dig(response, 1, 1):
            raise PluginError(code, dig(response, 1, 2).decode())
        return dig(response, 2) or b""

    def close(self):
        with contextlib.suppress(OSError):
            self.stream.shutdown(socket.SHUT_RDWR)
        self._file.close()
        self.stream.close()


class NriRuntime:
    """`on_update` is called with each container whose resources a plugin's sync has changed."""

    def __init__(self, path, *, version=(0, 8), on_update=lambda container: None):
        self.path = path
        self.version = version
        self.sandboxes = {}
        self.containers = {}
        self.plugin = None
        self.registered = []
        self.synchronized = []
        self.is_stopping_a_container = False
        self.blocked_by = []
        """The plugins whose sync would have waited for that stop, with every start and stop behind it."""
        self.refusal = None
        self.objects_per_sync = 1000
        self._on_update = on_update
        self._lock = threading.RLock()
        self._listener = None

    def start(self):
        self.path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.path))
        self._listener.listen()
        self._thread = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._thread.start()
        return self

    def stop(self):
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            self._listener.close()
            self._listener = None
        self.drop_plugin()

    def drop_plugin(self):
        with self._lock:
            if self.plugin:
                self.plugin.close()
            self.plugin = None

    def wait_for_plugin(self):
        return eventually(lambda: self.plugin, interval=0.01)

    def tell(self, event, sandbox, container=None, *more, **options):
        """Send an event as this version of NRI does. Return the reply, which is empty with no plugin."""
        parts = [sandbox.encode(), *([container.encode()] if container else []), *more]
        with self._lock:
            if self.plugin is None or not self.plugin.events >> (EVENTS[event] - 1) & 1:
                return b""
            try:
                if self.version >= (0, 12) or event in ALWAYS_METHODS:
                    return self.plugin.call(event, encode(*enumerate(parts, start=1)), **options)
                payload = encode((1, EVENTS[event]), *enumerate(parts, start=2))
                return self.plugin.call("StateChange", payload, **options)
            except ConnectionError:
                self.drop_plugin()
                return b""

    def run_sandbox(self, sandbox):
        with self._lock:
            self.sandboxes[sandbox.id] = sandbox
            self.tell("RunPodSandbox", sandbox)

    def create(self, container):
        """Return the resources that the plugin has set."""
        with self._lock:
            adjustment = dig(self.tell("CreateContainer", container.sandbox, container), 1)
            adjusted = decode_resources(dig(adjustment, 6, 2))
            container.resources |= adjusted
            container.annotations |= _text_map(adjustment, 2)
            if (policy := dig(adjustment, 6, 12)) is not None:
                nodes, flags = dig(policy, 2) or b"", dig(policy, 3) or b""
                container.memory_policy = (dig(policy, 1) or 0, nodes.decode(), list(flags))
            self.containers[container.id] = container
            return adjusted

    def start_container(self, container):
        self.tell("StartContainer", container.sandbox, container)
        container.state = RUNNING
        self.tell("PostStartContainer", container.sandbox, container)

    def update(self, container, asked):
        """Ask for new resources, as the kubelet does. Return what the plugin has put in their place."""
        with self._lock:
            reply = dig(
                self.tell("UpdateContainer", container.sandbox, container, encode_resources(asked)), 1
            )
            assert reply is None or dig(reply, 1).decode() == container.id
            replaced = decode_resources(dig(reply, 2, 1))
            container.resources |= asked | replaced
            self._on_update(container)
            self.tell("PostUpdateContainer", container.sandbox, container)
            return replaced

    def remove_sandbox(self, sandbox):
        with self._lock:
            for container in [each for each in self.containers.values() if each.sandbox is sandbox]:
                container.state = STOPPED
                self.tell("StopContainer", sandbox, container)
                self.tell("RemoveContainer", sandbox, self.containers.pop(container.id))
            self.tell("StopPodSandbox", sandbox)
            self.tell("RemovePodSandbox", self.sandboxes.pop(sandbox.id))

    def _accept(self, listener):
        while True:
            try:
                connection = Connection(listener.accept()[0])
            except OSError:
                return
            with self._lock:
                try:
                    kept = self._take_in(connection)
                except OSError:
                    kept = False
                if kept:
                    self.drop_plugin()
                    self.plugin = connection
                else:
                    connection.close()

    def _take_in(self, connection):
        stream_id, request = connection.receive(2)
        assert (dig(request, 1), dig(request, 2)) == (b"nri.pkg.api.v1alpha1.Runtime", b"RegisterPlugin")
        connection.name, connection.index = dig(request, 3, 1).decode(), dig(request, 3, 2).decode()
        self.registered.append(connection.name)
        connection.send(
            2, stream_id, 2, encode((1, encode((1, 2), (2, self.refusal)))) if self.refusal else b""
        )
        if self.refusal:
            return False
        told = [(2, "containerd"), (3, CONTAINERD_OF_NRI[self.version])]
        told += [(4, 5000), (5, 2000)] if self.version >= (0, 8) else []
        told += [(6, "v0.12.0")] if self.version >= (0, 12) else []
        connection.events = dig(connection.call("Configure", encode(*told)), 2) or 0x7FF
        assert not connection.events & ~0x7FF, "an event that not every version knows fails the registration"
        if self.is_stopping_a_container and self.version >= (0, 8):
            self.blocked_by.append(connection.name)
        self.synchronized.append(connection.name)
        for update in decode(self._synchronize(connection))[1]:
            if container := self.containers.get(dig(update, 1).decode()):
                container.resources |= decode_resources(dig(update, 2, 1))
                self._on_update(container)
        return bool(connection.events >> (EVENTS["CreateContainer"] - 1) & 1)

    def _synchronize(self, connection):
        objects = [(1, each.encode()) for each in self.sandboxes.values()]
        objects += [(2, each.encode()) for each in self.containers.values()]
        while self.version >= (0, 8) and len(objects) > self.objects_per_sync:
            part, objects = objects[: self.objects_per_sync], objects[self.objects_per_sync :]
            reply = decode(connection.call("Synchronize", encode(*part, (3, 1))))
            assert (reply[1], reply[2]) == ([], [1]), "plugin does not handle split sync requests"
        return connection.call("Synchronize", encode(*objects))
