"""The fleet's replicas know of each other through one Lease each."""

import asyncio
import contextlib
import logging
import re
import secrets
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from cotenant.api.keys import FLEET_REPLICA
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, Conflict, NotFound
from cotenant.kube.lease import CALL_SECONDS, LEASE_SECONDS, RENEW_SECONDS
from cotenant.kube.resources import LEASES
from cotenant.policy.members.owner import Roster, owner

log = logging.getLogger(__name__)


class Replicas:
    """A replica that cannot reach the hub keeps its members, so that the hub's return starts no sync.

    Two replicas can thus take a member for theirs. `Publisher` lets only one of them write.
    """

    def __init__(self, hub: Client, namespace: str) -> None:
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower()).strip("-") or "fleet"
        self.identity = f"{host}-{secrets.token_hex(3)}"
        self.error: str | None = "it has not been written yet"
        self._hub, self._namespace = hub, namespace
        self._roster = Roster(LEASE_SECONDS)
        self._living: set[str] = set()

    def is_ours(self, member: str) -> bool:
        return bool(self._living) and owner(member, self._living) == self.identity

    async def run(self, on_look: Callable[[], None]) -> NoReturn:
        """Call `on_look` after each look at the Leases. On the way out, leave our members to the others."""
        try:
            while True:
                if await self._try_to_look():
                    on_look()
                await asyncio.sleep(RENEW_SECONDS)
        finally:
            with contextlib.suppress(ApiError, TimeoutError):  # It then runs out by itself.
                async with asyncio.timeout(CALL_SECONDS):
                    await self._hub.delete(LEASES, self.identity, namespace=self._namespace)

    async def _try_to_look(self) -> bool:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self._renew()
                await self._look()
        except (ApiError, TimeoutError) as error:
            before, self.error = self.error, str(error) or "the API server did not answer in time"
            if self.error != before:
                log.warning("lease cannot be reached", extra={"error": self.error})
            return False
        self.error = None
        return True

    async def _renew(self) -> None:
        lease = {
            "metadata": {"name": self.identity, "namespace": self._namespace, "labels": {FLEET_REPLICA: ""}},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": LEASE_SECONDS,
                "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        await self._hub.apply(LEASES, lease, force=True, field_manager="cotenant-fleet")

    async def _look(self) -> None:
        leases = await self._hub.list(LEASES, namespace=self._namespace, label_selector=FLEET_REPLICA)
        versions = {lease["metadata"]["name"]: lease["metadata"]["resourceVersion"] for lease in leases}
        living = self._roster.living(versions, time.monotonic()) | {self.identity}
        if living != self._living:
            log.info("replicas changed", extra={"identity": self.identity, "replicas": len(living)})
        self._living = living
        for dead in versions.keys() - living:
            with contextlib.suppress(NotFound, Conflict):  # Another was quicker, or it has woken up.
                await self._hub.delete(
                    LEASES, dead, namespace=self._namespace, resource_version=versions[dead]
                )
