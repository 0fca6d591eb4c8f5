"""Leader election on a Lease, with a hard deadline.

A leader may write for TERM_SECONDS from the moment that it *sent* its last good renewal. The others wait
LEASE_SECONDS from the moment that they *saw* it. Only lengths of time are compared, so clocks need not agree,
and the gap between the two lets a write that is under way arrive.

The renewal has a thread, an event loop and connections of its own, so no other work of the process delays it.
"""

import asyncio
import contextlib
import functools
import logging
import secrets
import socket
import time
from datetime import UTC, datetime

from prometheus_client import Gauge

from cotenant.api.objects import Object
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, Conflict, NotFound
from cotenant.kube.resources import LEASES
from cotenant.kube.threads import Work, in_own_thread, on_loop

LEASE_SECONDS = 15
TERM_SECONDS = 10
RENEW_SECONDS = 2
CALL_SECONDS = 5
STUCK_SECONDS = 60  # A process whose own loop has stood still for this long makes way.

LEADING = Gauge("cotenant_leader", "1 while this replica holds the Lease.", ["lease"])

log = logging.getLogger(__name__)


class NotLeader(ApiError):
    """The write was not sent, because the Lease may be another's by now."""


def _clock() -> float:
    # Unlike Linux's monotonic clock, this one runs on while the machine is suspended.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Lease:
    """`client` gives the connection. All other writes go through a client with `before_write=lease.check`."""

    def __init__(self, client: Client, name: str, *, namespace: str) -> None:
        self._client, self._name, self._namespace = Client(client.connection), name, namespace
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._term_ends = 0.0
        self._seen: Object = {}
        self._seen_at = 0.0
        self._worker_seen_at = _clock()
        self.error: str | None = "it has not been read yet"
        LEADING.labels(name).set_function(lambda: self.leading)

    @property
    def leading(self) -> bool:
        return _clock() < self._term_ends

    def check(self) -> None:
        if not self.leading:
            raise NotLeader(f"this replica does not hold the Lease {self._name}")

    async def run(self, lead: Work) -> None:
        """Run `lead` for each term, and cancel it when the term ends. On the way out, free the Lease."""
        await in_own_thread(functools.partial(self._contend, asyncio.get_running_loop(), lead), name="lease")

    async def _contend(self, worker: asyncio.AbstractEventLoop, lead: Work) -> None:
        async with self._client:
            try:
                while True:
                    if self._responds(worker):
                        await self._try_to_hold()
                    if self.leading:
                        await self._serve_term(worker, lead)
                    await asyncio.sleep(RENEW_SECONDS)
            finally:
                await self._release()

    async def _serve_term(self, worker: asyncio.AbstractEventLoop, lead: Work) -> None:
        """Return only once `lead` has ended, so that no work of one term runs on into the next."""
        log.info("leading", extra={"identity": self._identity})
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(on_loop(worker, lead))
            # A term that has lapsed is never renewed: another replica may have led in between.
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                if not self.leading:
                    break
                if not self._responds(worker):
                    log.error("stuck, and freeing the lease", extra={"seconds": STUCK_SECONDS})
                    await self._release()
                    break
                await self._try_to_hold()
            work.cancel()
        log.warning("no longer leading", extra={"identity": self._identity})

    def _responds(self, worker: asyncio.AbstractEventLoop) -> bool:
        """Call the worker's loop, and say whether it has answered lately."""

        def answer() -> None:
            self._worker_seen_at = _clock()

        worker.call_soon_threadsafe(answer)
        return _clock() - self._worker_seen_at < STUCK_SECONDS

    async def _try_to_hold(self) -> None:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._hold()
            self.error = None
        except Conflict:
            self.error = None  # Another replica was quicker.
        except (ApiError, TimeoutError) as error:
            if self.error is None or not self._seen:
                log.warning("lease cannot be reached", extra={"error": str(error) or "no answer"})
            self.error = str(error) or "the API server did not answer in time"

    async def _hold(self) -> None:
        lease = await self._read()
        # A deleted Lease frees nothing: its holder may not have noticed yet.
        if lease and lease.get("spec") != self._seen:
            self._seen, self._seen_at = lease.get("spec") or {}, _clock()
        holder = self._seen.get("holderIdentity")
        if holder and holder != self._identity:
            self._term_ends = 0.0
            if _clock() < self._seen_at + self._seen.get("leaseDurationSeconds", LEASE_SECONDS):
                return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = self._seen | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }
        if holder != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": self._seen.get("leaseTransitions", -1) + 1}
        sent_at = _clock()
        if lease:
            await self._client.replace(LEASES, lease | {"spec": spec})
        else:
            metadata = {"name": self._name, "namespace": self._namespace}
            await self._client.create(LEASES, {"metadata": metadata, "spec": spec})
        self._seen, self._seen_at, self._term_ends = spec, _clock(), sent_at + TERM_SECONDS

    async def _read(self) -> Object | None:
        try:
            return await self._client.get(LEASES, self._name, namespace=self._namespace)
        except NotFound:
            return None

    async def _release(self) -> None:
        self._term_ends = 0.0
        with contextlib.suppress(ApiError, TimeoutError):  # It then runs out by itself.
            async with asyncio.timeout(CALL_SECONDS):
                lease = await self._read()
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    del lease["spec"]["holderIdentity"]
                    await self._client.replace(LEASES, lease)
