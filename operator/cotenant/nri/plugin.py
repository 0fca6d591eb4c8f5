"""An NRI plugin: it registers, answers the runtime's calls, and connects again for ever.

It never asks the runtime to change a running container. The call for that, UpdateContainers, can deadlock
containerd (its issue 13733), and updates that come with a reply are made under the lock that every start needs.
A registration is no way round: it waits for each container that is stopping, through its whole grace period, and
all starts and stops wait behind it (issue 14083). Hanging up does not end that wait.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Protocol

from google.protobuf.message import DecodeError

from cotenant.nri import model
from cotenant.nri.model import Adjustment, Container, Resources, Runtime, Sandbox
from cotenant.nri.ttrpc import PLUGIN_CALLS, REQUEST, RESPONSE, RUNTIME_CALLS, Channel, Frame, ProtocolError
from cotenant.nri.wire import RUNTIME_SERVICE, Event, messages

log = logging.getLogger(__name__)

NAME = "cotenant"
COURIER_NAME = "cotenant-updates"
INDEX = "50"

# A runtime may keep the socket open after a sync that failed on its side.
SYNC_DEADLINE_SECONDS = 120.0
FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 1.0  # Containers that start before we are back go unadjusted, so the wait stays short.

STOP_POLL_SECONDS = 0.25
WAITING_FOR_STOP = (
    "a container is stopping, and to register meanwhile would hold up every other start and stop"
)

# The runtime starts and stops nothing else during a call, so a slow kernel is not waited for: 250 ms by default.
_SHARE_OF_DEADLINE = 1 / 8
_INVALID_ARGUMENT = 3
_UNIMPLEMENTED = 12


class Deferred(Exception):
    """We have hung up on the runtime before it took its lock for our sync."""


CONNECTION_ERRORS = (OSError, EOFError, ProtocolError, DecodeError, Deferred)


class Refusal(Exception):
    """Raised by a handler to fail the container's creation. The text is shown in the pod's status."""


class Handler(Protocol):
    """Its methods answer from memory: the runtime drops a plugin that takes 2 s."""

    def keeps(self, key: str) -> bool:
        """Say whether a pod's label or annotation is of use."""

    def synchronize(
        self, runtime: Runtime, sandboxes: list[Sandbox], containers: list[Container]
    ) -> None: ...

    def create(self, sandbox: Sandbox, container: Container) -> Adjustment: ...

    def update(self, sandbox: Sandbox, container: Container, asked: Resources) -> Resources: ...

    async def notify(self, event: Event, sandbox: Sandbox, container: Container) -> None: ...

    def answered(self, call: str, seconds: float) -> None: ...

    def disconnected(self, cause: str) -> None: ...


class Plugin:
    """`any_stopping` says whether the runtime may be waiting for a container to stop."""

    def __init__(
        self, socket: Path, handler: Handler, any_stopping: Callable[[], bool] = lambda: False
    ) -> None:
        self._socket = socket
        self._handler = handler
        self._any_stopping = any_stopping
        self._channel: Channel | None = None

    async def run(self) -> NoReturn:
        delay = FIRST_RETRY_SECONDS
        while True:
            try:
                async with _connect(self._socket) as channel:
                    self._channel = channel
                    state = await _handshake(
                        channel, NAME, list(Event), self._handler.keeps, self._any_stopping, updates={}
                    )
                    self._handler.synchronize(*state)
                    del state
                    connected_at = time.monotonic()
                    try:
                        while True:
                            await _answer(channel, await channel.receive(), self._call)
                    finally:
                        if time.monotonic() - connected_at > LAST_RETRY_SECONDS:
                            delay = FIRST_RETRY_SECONDS
            except Deferred:
                self._handler.disconnected(WAITING_FOR_STOP)
                while self._any_stopping():  # noqa: ASYNC110
                    await asyncio.sleep(STOP_POLL_SECONDS)
                delay = FIRST_RETRY_SECONDS
            except CONNECTION_ERRORS as error:
                self._handler.disconnected(describe(error))
            await asyncio.sleep(delay)
            delay = min(delay * 2, LAST_RETRY_SECONDS)

    def resynchronize(self) -> None:
        """Connect anew, which is the only way to ask the runtime for its whole state."""
        if self._channel is not None:
            self._channel.close()

    async def _call(self, method: str, payload: bytes) -> Any:
        started = time.perf_counter()
        try:
            if method == "StateChange":
                request = messages.StateChangeEvent.FromString(payload)
                method = Event(request.event).name
            elif method in Event.__members__:
                request = messages.EventRequest.FromString(payload)
            elif method == "Shutdown":
                return None
            else:
                raise NotImplementedError(method)
            return await self._dispatch(Event[method], request)
        except (Refusal, NotImplementedError):
            raise
        except Exception:
            # An error reply would stop the container. It starts as it is, and the next round repairs it.
            log.exception("cannot handle a call of the runtime", extra={"call": method})
            return None
        finally:
            if method in Event.__members__:
                self._handler.answered(method, time.perf_counter() - started)

    async def _dispatch(self, event: Event, request: Any) -> Any:
        sandbox = model.read_sandbox(request.pod, self._handler.keeps)
        container = model.read_container(request.container)
        if event is Event.CreateContainer:
            return model.write_adjustment(self._handler.create(sandbox, container))
        if event is Event.UpdateContainer:
            ours = self._handler.update(sandbox, container, model.read_resources(request.linux_resources))
            return messages.UpdateContainerResponse(
                update=[model.write_update(container.id, ours)] if ours else []
            )
        await self._handler.notify(event, sandbox, container)
        return None


async def deliver(
    socket: Path, updates: Mapping[str, Resources], any_stopping: Callable[[], bool] = lambda: False
) -> None:
    """Have the runtime take new values for running containers, by id, and return once it has tried them all.

    They go in the reply to a sync, and the runtime starts nothing meanwhile: this is for the last undoing only.
    """
    events = [Event.RemovePodSandbox]  # No event at all would mean every event.

    async def acknowledge(channel: Channel) -> None:
        async def nothing(method: str, payload: bytes) -> None:
            return None

        with contextlib.suppress(*CONNECTION_ERRORS):
            while True:
                await _answer(channel, await channel.receive(), nothing)

    async with _connect(socket) as first:
        await _handshake(first, COURIER_NAME, events, None, any_stopping, updates=updates)
        acknowledging = asyncio.create_task(acknowledge(first))
        try:
            # The runtime takes plugins one at a time, so it answers this one when it is done with the updates.
            async with _connect(socket) as second, asyncio.timeout(SYNC_DEADLINE_SECONDS):
                await _register(second, COURIER_NAME)
                await second.receive()
        finally:
            acknowledging.cancel()


def describe(error: Exception) -> str:
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return "nothing listens on the NRI socket"
    if isinstance(error, TimeoutError):
        return f"the runtime sent no sync within {SYNC_DEADLINE_SECONDS:.0f} s"
    if isinstance(error, EOFError | ConnectionError):
        return "the runtime closed the connection"
    return str(error)


@contextlib.asynccontextmanager
async def _connect(socket: Path) -> AsyncIterator[Channel]:
    channel = Channel(*await asyncio.open_unix_connection(socket))
    try:
        yield channel
    finally:
        channel.close()


async def _handshake(
    channel: Channel,
    name: str,
    events: Sequence[Event],
    keeps: Callable[[str], bool] | None,
    any_stopping: Callable[[], bool],
    *,
    updates: Mapping[str, Resources],
) -> tuple[Runtime, list[Sandbox], list[Container]]:
    """Register, and answer Configure and every part of Synchronize. Without `keeps`, the state is not read."""
    runtime = Runtime("", "", "")
    sandboxes: list[Sandbox] = []
    containers: list[Container] = []
    synchronized = False

    async def call(method: str, payload: bytes) -> Any:
        nonlocal runtime, synchronized
        if method == "Configure":
            told = messages.ConfigureRequest.FromString(payload)
            runtime = Runtime(
                told.runtime_name, told.runtime_version, told.nri_version, told.request_timeout > 0
            )
            if runtime.syncs_alone and any_stopping():
                raise Deferred(WAITING_FOR_STOP)
            return messages.ConfigureResponse(events=sum(1 << (event - 1) for event in events))
        if method != "Synchronize":
            raise NotImplementedError(method)
        part = messages.SynchronizeRequest.FromString(payload)
        if keeps is not None:
            sandboxes.extend(model.read_sandbox(pod, keeps) for pod in part.pods)
            containers.extend(model.read_container(container) for container in part.containers)
        if part.more:
            return messages.SynchronizeResponse(more=True)
        synchronized = True
        return messages.SynchronizeResponse(
            update=[model.write_update(*update) for update in updates.items()]
        )

    async with asyncio.timeout(SYNC_DEADLINE_SECONDS):
        await _register(channel, name)
        while not synchronized:
            await _answer(channel, await channel.receive(), call)
    return runtime, sandboxes, containers


async def _register(channel: Channel, name: str) -> None:
    registration = messages.RegisterPluginRequest(plugin_name=name, plugin_idx=INDEX).SerializeToString()
    request = messages.Request(service=RUNTIME_SERVICE, method="RegisterPlugin", payload=registration)
    await channel.send(Frame(PLUGIN_CALLS, 1, REQUEST, request.SerializeToString()))


async def _answer(channel: Channel, frame: Frame, call: Callable[[str, bytes], Awaitable[Any]]) -> None:
    if frame.conversation == PLUGIN_CALLS:
        status = messages.Response.FromString(frame.body).status
        if status.code:
            raise ProtocolError(f"the runtime refused the registration: {status.message}")
        return
    request = messages.Request.FromString(frame.body)
    response = messages.Response()
    try:
        async with asyncio.timeout(request.timeout_nano / 1e9 * _SHARE_OF_DEADLINE or None):
            reply = await call(request.method, request.payload)
        if reply is not None:
            response.payload = reply.SerializeToString()
    except TimeoutError:
        log.warning("answered the runtime before the work was done", extra={"call": request.method})
    except Refusal as refusal:
        response.status.code, response.status.message = _INVALID_ARGUMENT, str(refusal)
    except NotImplementedError:
        response.status.code, response.status.message = _UNIMPLEMENTED, f"{NAME} has no such method"
    await channel.send(Frame(RUNTIME_CALLS, frame.stream, RESPONSE, response.SerializeToString()))
