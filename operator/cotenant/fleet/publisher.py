"""Writing one member's status to the hub.

A replica first puts its name in `status.watchedBy`, and only then lists the member. Each later write is
refused unless the name is still there, and the version is the last one seen. So whatever it writes is newer
than all that was written before, even when a write that timed out arrives after its successor.
"""

import asyncio
import contextlib
import logging
import time
from http import HTTPStatus
from typing import Literal

from cotenant.api.objects import Object
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, Conflict
from cotenant.kube.resources import MEMBER_CLUSTERS
from cotenant.policy.members.status import is_worth_writing, unwatched_status

RESIGN_SECONDS = 8  # With the Lease's removal, this is well inside the time that a stop may take.

log = logging.getLogger(__name__)


class TakenOver(Exception):
    """Another replica has claimed the member, and may have published newer figures than ours."""


class Publisher:
    """`status` is what the hub was last told, or what it held when we started."""

    def __init__(self, hub: Client, cluster: Object, replica: str) -> None:
        self._hub, self._replica = hub, replica
        self._name, self._uid = cluster["metadata"]["name"], cluster["metadata"]["uid"]
        self._version = _version_of(cluster)
        self.status: Object = cluster.get("status") or {}
        # They differ from `status` if the hub prunes a field, and from each other if somebody else writes.
        self._stored = self._seen = self.status
        self.error: ApiError | None = None  # Why the last claim or write has failed.
        self._claimed = self._warned = False
        self.writes = {"ok": 0, "error": 0}

    @property
    def reaches_the_hub(self) -> bool:
        """Whether `status` is ours, and is what the hub shows."""
        return self._claimed and self.error is None

    def saw(self, cluster: Object) -> None:
        self._seen = cluster.get("status") or {}
        self._version = max(self._version, _version_of(cluster))  # The echo of a write can come late.

    def is_due(self, status: Object, now: float) -> bool:
        return (
            self.error is not None
            or self._seen != self._stored
            or is_worth_writing(self._signed(status), self.status, now)
        )

    async def claim(self) -> bool:
        """Shut every other replica out, and return whether that has worked."""
        try:
            metadata = (await self._hub.get(MEMBER_CLUSTERS, self._name))["metadata"]
            if metadata["uid"] != self._uid:
                return False
            unchanged = {"resourceVersion": metadata["resourceVersion"]}
            await self._patch({"metadata": unchanged, "status": self._signed({})}, "merge")
        except ApiError as error:
            self._failed(error)
            return False
        self.status, self._claimed = self._stored, True
        return True

    async def write(self, status: Object) -> None:
        self.status = self._signed(status)
        # A new member of the same name must not get this one's figures.
        patch: list[Object] = [
            {"op": "test", "path": "/metadata/uid", "value": self._uid},
            {"op": "test", "path": "/metadata/resourceVersion", "value": str(self._version)},
        ]
        if "watchedBy" in self._stored:  # An outdated CRD drops it.
            patch.append({"op": "test", "path": "/status/watchedBy", "value": self._replica})
        try:
            await self._patch([*patch, {"op": "add", "path": "/status", "value": self.status}], "json")
        except ApiError as error:
            if error.code == HTTPStatus.UNPROCESSABLE_ENTITY:
                await self._check_claim()
            return
        if self._stored != self.status and not self._warned:
            self._warned = True
            remedy = "apply the MemberCluster CRD of this version"
            log.warning("the hub drops fields of the status", extra={"member": self._name, "remedy": remedy})

    async def resign(self) -> None:
        """Mark the figures stale, unless the member has gone or has a new replica."""
        with contextlib.suppress(ApiError, TimeoutError):  # Readers must then tell by their age.
            async with asyncio.timeout(RESIGN_SECONDS):
                while self._claimed:
                    with contextlib.suppress(Conflict):  # A write that we gave up on may still arrive.
                        await self._mark_unwatched()
                        self._claimed = False

    async def _mark_unwatched(self) -> None:
        cluster = await self._hub.get(MEMBER_CLUSTERS, self._name)
        status = cluster.get("status") or {}
        if cluster["metadata"]["uid"] == self._uid and status.get("watchedBy") == self._stored.get(
            "watchedBy"
        ):
            unchanged = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
            await self._send(
                {"metadata": unchanged, "status": unwatched_status(status, time.time())}, "merge"
            )

    def _signed(self, status: Object) -> Object:
        return status | {"watchedBy": self._replica}

    async def _check_claim(self) -> None:
        """The hub does not say which test of a patch has failed."""
        with contextlib.suppress(ApiError):
            cluster = await self._hub.get(MEMBER_CLUSTERS, self._name)
            if cluster.get("status", {}).get("watchedBy") != self._stored.get("watchedBy"):
                raise TakenOver
            self._version = _version_of(cluster)

    async def _patch(self, patch: Object | list[Object], kind: Literal["merge", "json"]) -> None:
        try:
            cluster = await self._send(patch, kind)
        except ApiError as error:
            self.writes["error"] += 1
            self._failed(error)
            await asyncio.sleep(error.retry_after_seconds or 0)
            raise
        self.writes["ok"] += 1
        self._stored = self._seen = cluster.get("status") or {}
        self.error = None
        self._version = _version_of(cluster)

    async def _send(self, patch: Object | list[Object], kind: Literal["merge", "json"]) -> Object:
        return await self._hub.patch(
            MEMBER_CLUSTERS,
            self._name,
            patch,
            kind=kind,
            subresource="status",
            field_manager="cotenant-fleet",
        )

    def _failed(self, error: ApiError) -> None:
        # A claim that loses a race with the last replica's parting write is no trouble.
        if not isinstance(error, Conflict) and (self.error is None or isinstance(self.error, Conflict)):
            log.warning("status not written", extra={"member": self._name, "error": str(error)})
        self.error = error


def _version_of(cluster: Object) -> int:
    return int(cluster["metadata"]["resourceVersion"])
