"""The HTTPS listener. A fault of ours admits the object unchanged, and a shutdown drops no call."""

import asyncio
import contextlib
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
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes([web.post(path, self._handle) for path in self._routes])
        runner = web.AppRunner(
            app, access_log=None, keepalive_timeout=IDLE_SECONDS, shutdown_timeout=1, auto_decompress=False
        )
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

    async def _handle(self, request: web.Request) -> web.Response:
        started, route = time.monotonic(), request.path
        self._in_flight += 1
        try:
            outcome, response = await self._respond(route, request)
        finally:
            self._in_flight -= 1
            self._last_call = time.monotonic()
        REQUESTS.labels(route, outcome).inc()
        DURATION.labels(route).observe(self._last_call - started)
        if self._leaving:
            response.force_close()
        return response

    async def _respond(self, route: str, request: web.Request) -> tuple[str, web.Response]:
        try:
            if (request.content_length or 0) > MAX_BODY_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
            async with asyncio.timeout(BODY_SECONDS):
                review = decode_request(await request.read())
        except web.HTTPRequestEntityTooLarge:
            return "malformed", web.Response(status=413, text=f"a review may have {MAX_BODY_BYTES} bytes\n")
        except (TimeoutError, ConnectionError):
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
