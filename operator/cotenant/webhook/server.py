"""The HTTPS listener. A fault of ours admits the object unchanged, and a shutdown drops no call."""

import asyncio
import contextlib
import functools
import logging
import ssl
import time
from collections.abc import AsyncIterator, Mapping

from aiohttp import web
from prometheus_client import Counter, Histogram

from cotenant.serve.options import Address
from cotenant.webhook.handlers import Handler
from cotenant.webhook.review import Answer, MalformedReview, decode_request, encode_answer

MAX_BODY_BYTES = 8 * 1024 * 1024  # An update carries two objects, each of up to 3 MiB.
BODY_SECONDS = 10
# Longer than the API server's 90 s, so that it never sends a call down a connection that we are closing.
IDLE_SECONDS = 180
QUIET_SECONDS = 0.25
FINISH_SECONDS = 5  # The API server waits no longer for a call.

REQUESTS = Counter("cotenant_webhook_requests_total", "Reviews, by route and outcome.", ["route", "outcome"])
DURATION = Histogram(
    "cotenant_webhook_request_duration_seconds",
    "From a review's arrival to its answer.",
    ["route"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
)

_OUR_FAULT = Answer(
    warnings=["Cotenant failed on this object and let it pass unchanged; see the webhook's log"]
)

log = logging.getLogger(__name__)


class Server:
    def __init__(self, routes: Mapping[str, Handler]) -> None:
        self._routes = routes
        self._in_flight = 0
        self._last_call = 0.0
        self._leaving = False

    @contextlib.asynccontextmanager
    async def listening(
        self, address: Address, tls: ssl.SSLContext | None, *, shutdown_delay_seconds: float
    ) -> AsyncIterator[None]:
        # An Application's router would cost about as much as the review itself.
        server = web.Server(
            self._handle, access_log=None, keepalive_timeout=IDLE_SECONDS, auto_decompress=False
        )
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        site = web.TCPSite(runner, address.host, address.port, ssl_context=tls, backlog=1024)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(runner.cleanup)
            await site.start()
            stack.push_async_callback(self._leave, site, shutdown_delay_seconds)
            yield

    async def _leave(self, site: web.TCPSite, delay_seconds: float) -> None:
        """A Service sends calls here for a while after SIGTERM, and open connections never notice it.

        So keep serving, and have each caller close its connection after its answer.
        """
        self._leaving = True
        await asyncio.sleep(delay_seconds)
        await site.stop()
        # aiohttp's own shutdown stops reading at once, even in the middle of a body.
        self._last_call = time.monotonic()
        deadline = self._last_call + FINISH_SECONDS
        while (now := time.monotonic()) < deadline:
            if not self._in_flight and now - self._last_call >= QUIET_SECONDS:
                return
            await asyncio.sleep(QUIET_SECONDS / 5)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        started, route = time.monotonic(), request.path
        if request.method != "POST" or route not in self._routes:
            return web.Response(status=404, text=f"POST a review to one of {', '.join(self._routes)}\n")
        self._in_flight += 1
        try:
            outcome, response = await self._respond(route, request)
        finally:
            self._in_flight -= 1
            self._last_call = time.monotonic()
        requests, duration = _series(route, outcome)
        requests.inc()
        duration.observe(self._last_call - started)
        if self._leaving:
            response.force_close()
        return response

    async def _respond(self, route: str, request: web.BaseRequest) -> tuple[str, web.Response]:
        try:
            review = decode_request(await _read_body(request))
        except _TooLarge:
            return "malformed", web.Response(status=413, text=f"a review may have {MAX_BODY_BYTES} bytes\n")
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return "malformed", web.Response(status=408, text="the review did not arrive in full\n")
        except MalformedReview as error:
            return "malformed", web.Response(status=400, text=f"{error}\n")

        try:
            answer = await self._routes[route](review)
            outcome = "denied" if answer.errors else "patched" if answer.patch else "allowed"
            body = encode_answer(review.uid, answer)
        except Exception:
            log.exception(
                "review failed", extra={"route": route, "object": f"{review.namespace}/{review.name}"}
            )
            outcome, body = "failed", encode_answer(review.uid, _OUR_FAULT)
        return outcome, web.Response(body=body, content_type="application/json")


@functools.cache
def _series(route: str, outcome: str) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, outcome), DURATION.labels(route)


class _TooLarge(Exception):
    pass


async def _read_body(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _TooLarge
    if request.content.is_eof():  # The usual case: all of it came with the headers, so no timer is needed.
        return request.content.read_nowait()
    body = bytearray()
    async with asyncio.timeout(BODY_SECONDS):
        while chunk := await request.content.readany():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise _TooLarge
    return bytes(body)
