"""Writing one member's status to the hub."""

import logging

from cotenant.api.objects import Object
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError
from cotenant.kube.resources import MEMBER_CLUSTERS
from cotenant.policy.member_status import is_worth_writing

log = logging.getLogger(__name__)


class Publisher:
    """`status` is what the hub was last told, or what it held when we started."""

    def __init__(self, hub: Client, cluster: Object) -> None:
        self._hub = hub
        self._name, self._uid = cluster["metadata"]["name"], cluster["metadata"]["uid"]
        self.status: Object = cluster.get("status") or {}
        # They differ from `status` if the hub prunes a field, and from each other if somebody else writes.
        self._stored = self._seen = self.status
        self._failing = self._warned = False
        self.writes = {"ok": 0, "error": 0}

    def saw(self, cluster: Object) -> None:
        self._seen = cluster.get("status") or {}

    def is_due(self, status: Object, now: float) -> bool:
        return self._failing or self._seen != self._stored or is_worth_writing(status, self.status, now)

    async def write(self, status: Object) -> None:
        patch: list[Object] = [
            # A new member of the same name must not get this one's figures.
            {"op": "test", "path": "/metadata/uid", "value": self._uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        self.status = status
        try:
            cluster = await self._hub.patch(
                MEMBER_CLUSTERS,
                self._name,
                patch,
                kind="json",
                subresource="status",
                field_manager="cotenant-fleet",
            )
        except ApiError as error:
            self.writes["error"] += 1
            if not self._failing:
                log.warning("status not written", extra={"member": self._name, "error": str(error)})
            self._failing = True
            return
        self.writes["ok"] += 1
        self._stored = self._seen = cluster.get("status") or {}
        self._failing = False
        if self._stored != status and not self._warned:
            self._warned = True
            remedy = "apply the MemberCluster CRD of this version"
            log.warning("the hub drops fields of the status", extra={"member": self._name, "remedy": remedy})
