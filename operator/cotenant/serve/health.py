"""The routes /healthz, /readyz and /metrics."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from cotenant.serve.options import Address

# Returns what is wrong, or None.
Check = Callable[[], str | None]


def _route(checks: Mapping[str, Check]) -> web.Response:
    problems = [f"{name}: {problem}\n" for name, check in checks.items() if (problem := check())]
    return web.Response(status=503, text="".join(problems)) if problems else web.Response(text="ok\n")


@contextlib.asynccontextmanager
async def serving_health(
    address: Address, *, liveness: Mapping[str, Check], readiness: Mapping[str, Check]
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return _route(liveness)

    async def readyz(_: web.Request) -> web.Response:
        return _route(readiness)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(client_max_size=1024)
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, address.host, address.port).start()
        yield
    finally:
        await runner.cleanup()
