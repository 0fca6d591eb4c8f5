"""The kopf operator that watches the ConfigMap and the NodeSLOs.

It has a thread and an event loop of its own, because kopf takes over the signals of the main thread and
cancels every task of its loop when it stops. Its handlers are `on.event` ones, which leave no mark on objects.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any, NoReturn, cast

import aiohttp
import kopf
import msgspec

from cotenant.api import keys
from cotenant.kube.connection import Connection, Credentials
from cotenant.kube.resources import CONFIG_MAPS, NODE_SLOS

RESTART_SECONDS = 5
STOP_SECONDS = 3

log = logging.getLogger(__name__)


class KopfWatches:
    """Both callbacks run on the caller's loop. `on_nodeslo` gets the event's type and the object as JSON.

    `is_known(name, version)` runs in kopf's thread, and spares the echo of each write a handler's cost.
    """

    def __init__(
        self,
        connection: Connection,
        namespace: str,
        *,
        on_config: Callable[[], None],
        on_nodeslo: Callable[[str | None, bytes], None],
        is_known: Callable[[str, str], bool],
    ) -> None:
        self._connection, self._namespace = connection, namespace
        self._on_config, self._on_nodeslo, self._is_known = on_config, on_nodeslo, is_known
        self._loop = asyncio.get_running_loop()
        self.error: str | None = None

    async def run(self, *, on_restart: Callable[[], None]) -> NoReturn:
        """kopf gives up after a minute of refusals. It is started again, and may have missed deletions."""
        logging.getLogger("kopf._core.reactor.running").addFilter(_is_worth_logging)
        while True:
            stop = threading.Event()
            # A daemon, so that a watch that hangs cannot hold the process at its exit.
            thread = threading.Thread(target=self._operate, args=(stop,), name="kopf", daemon=True)
            self.error = None
            thread.start()
            try:
                while thread.is_alive():  # noqa: ASYNC110 - a thread has nothing to await.
                    await asyncio.sleep(1)
            finally:
                stop.set()
                await asyncio.to_thread(thread.join, STOP_SECONDS)
            self.error = self.error or "they have stopped"
            log.warning("watches stopped", extra={"error": self.error})
            await asyncio.sleep(RESTART_SECONDS)
            on_restart()

    def _operate(self, stop: threading.Event) -> None:
        try:
            asyncio.run(
                kopf.operator(
                    registry=self._registry(),
                    settings=_settings(),
                    standalone=True,
                    # Without one kopf looks up our user's name, and in a pod the user is only a number.
                    identity=cast(Any, "cotenant-manager"),
                    namespaces=[self._namespace],
                    stop_flag=stop,
                )
            )
        except OSError as error:
            self.error = f"{type(error).__name__}: {error}"
        except Exception as error:
            self.error = type(error).__name__  # Its text can hold the headers of a request.

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=(await self._credentials()).tls),
                proxy=self._connection.proxy,
                middlewares=[self._authorize],
            )
            return kopf.AiohttpSession(server=self._connection.server, aiohttp_session=session)

        @kopf.on.event("v1", CONFIG_MAPS.plural, registry=registry)
        async def config_event(**_: Any) -> None:
            self._loop.call_soon_threadsafe(self._on_config)

        def is_news(event: kopf.RawEvent, **_: Any) -> bool:
            metadata = event["object"]["metadata"]
            return event["type"] == "DELETED" or not self._is_known(
                metadata["name"], metadata["resourceVersion"]
            )

        @kopf.on.event(NODE_SLOS.api_version, NODE_SLOS.plural, when=is_news, registry=registry)
        async def nodeslo_event(event: kopf.RawEvent, **_: Any) -> None:
            self._loop.call_soon_threadsafe(
                self._on_nodeslo, event["type"], msgspec.json.encode(event["object"])
            )

        return registry

    async def _credentials(self) -> Credentials:
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._connection.credentials(), self._loop)
        )

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Give each request the token of the moment. kopf would keep the first until it is refused."""
        token = (await self._credentials()).token
        if token and request.is_ssl():
            request.headers["Authorization"] = f"Bearer {token}"
        request.server_hostname = self._connection.access.tls_server_name or None
        return await send(request)


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf would copy each object three times, for a diff that no `on.event` handler gets."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # It would need the right to list CRDs and Namespaces.
    settings.watching.field_selectors[CONFIG_MAPS.plural] = f"metadata.name={keys.CONFIG_MAP}"
    settings.watching.chunk_size = 500
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 30
    settings.queueing.idle_timeout = 0.1  # Each object holds a task and its last body for this long.
    return settings


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """kopf warns that it gets no signals in a thread, which is why it has one."""
    return not record.getMessage().startswith("OS signals are ignored")
