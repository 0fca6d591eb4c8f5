"""The life of a process: logs, health routes, signals and the exit code."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from cotenant.api.errors import InvalidField
from cotenant.serve.health import Check, serving_health
from cotenant.serve.logs import configure_logging
from cotenant.serve.options import ProcessOptions

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 20
LAST_SECONDS = 25  # Inside the 30 s that a pod gets by default.


class CannotStart(Exception):
    """A mistake in how the process was set up. Its text is all that the user needs: no traceback is logged."""


@dataclass
class Process:
    """A process adds its own checks to `readiness` and `liveness`. With no readiness check it is not ready."""

    options: ProcessOptions
    readiness: dict[str, Check] = field(default_factory=dict)
    liveness: dict[str, Check] = field(default_factory=dict)


Main = Callable[[Process], Coroutine[Any, Any, None]]


def run(name: str, main: Main, options: ProcessOptions) -> int:
    """Run `main` until it ends, or until SIGTERM or SIGINT cancels it, and return the exit code.

    `main` cleans up in `finally` blocks, which may await for up to SHUTDOWN_SECONDS.
    """
    configure_logging(options.log_level)
    log.info("starting", extra={"component": name})
    deadline = threading.Timer(LAST_SECONDS, _abandon)
    deadline.daemon = True
    try:
        asyncio.run(_serve(main, Process(options), on_stop=deadline.start))
    except (CannotStart, InvalidField, OSError) as error:
        log.error("cannot run", extra={"error": str(error)})
        return 1
    except Exception:
        log.exception("failed")
        return 1
    finally:
        deadline.cancel()
    log.info("stopped", extra={"component": name})
    return 0


def _abandon() -> None:
    """asyncio waits without limit for a task that ignores its cancellation, and for a call in a thread."""
    log.error("cannot stop in order", extra={"seconds": LAST_SECONDS})
    os._exit(1)


async def _serve(main: Main, process: Process, *, on_stop: Callable[[], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    def phase() -> str | None:
        if stopping.is_set():
            return "stopping"
        return "starting" if len(process.readiness) == 1 else None

    process.readiness["process"] = phase
    address = process.options.health_address
    async with serving_health(address, liveness=process.liveness, readiness=process.readiness):
        work = asyncio.create_task(main(process))
        work.add_done_callback(lambda _: stopping.set())
        await stopping.wait()
        on_stop()
        work.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait_for(work, SHUTDOWN_SECONDS)
