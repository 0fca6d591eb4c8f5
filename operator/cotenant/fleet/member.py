"""One MemberCluster: follow its Secret, observe its cluster, publish its status."""

import asyncio
import logging
import time
from typing import NoReturn

from cotenant.api.errors import InvalidField
from cotenant.api.objects import Object
from cotenant.fleet.informers import MemberInformers
from cotenant.fleet.observer import Observer
from cotenant.fleet.publisher import Publisher, TakenOver
from cotenant.kube.client import Client
from cotenant.kube.connection import Connection
from cotenant.kube.errors import ApiError, NotFound
from cotenant.kube.resources import SECRETS
from cotenant.kube.waiting import wait_for_news
from cotenant.policy.members.kubeconfig import member_access
from cotenant.policy.members.status import SYNCING, Health, Hold, Reason, next_status

WRITE_PAUSE_SECONDS = 1.0
REVIEW_SECONDS = 2.0  # Holds run out and figures grow old without any event.
RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Member:
    """Has tasks and sockets of its own, so that it waits for no other member."""

    def __init__(
        self, cluster: Object, *, hub: Client, namespace: str, shared: MemberInformers, replica: str
    ) -> None:
        self.name: str = cluster["metadata"]["name"]
        self.uid: str = cluster["metadata"]["uid"]
        self.publisher = Publisher(hub, cluster, replica)
        self.observer: Observer | None = None
        self._cluster, self._hub, self._namespace, self._shared = cluster, hub, namespace, shared
        self._generation: int = cluster["metadata"]["generation"]  # Of the spec that the status is about.
        self._trouble: Health | None = None  # What is wrong, whatever the observer may say.
        self._observing: asyncio.Task[None] | None = None
        self._hold = Hold()
        self._news, self._secret_news = asyncio.Event(), asyncio.Event()

    @property
    def secret_name(self) -> str:
        return str(self._cluster["spec"]["kubeconfigSecretRef"]["name"])

    def update(self, cluster: Object) -> None:
        if cluster["spec"] != self._cluster["spec"]:
            self.secret_changed()
        self._cluster = cluster
        self.publisher.saw(cluster)

    def secret_changed(self) -> None:
        self._secret_news.set()

    async def run(self, delay_seconds: float) -> None:
        """Run until cancelled, or until another replica takes the member."""
        await asyncio.sleep(delay_seconds)
        try:
            await self._claim_and_follow()
        except Exception:
            # The next look at the Leases starts it afresh, and the other members carry on.
            log.exception("member failed", extra={"member": self.name})
        finally:
            await self.publisher.resign()

    async def _claim_and_follow(self) -> None:
        while not await self.publisher.claim():  # noqa: ASYNC110 - Only trying shows that the hub is back.
            await asyncio.sleep(RETRY_SECONDS)
        try:
            while True:
                await self._follow_until_failure()
                self._disconnect()
                self._trouble = Health(Reason.COLLECTION_FAILED, "an internal error; see the fleet's log")
                await self._review()
                await asyncio.sleep(RETRY_SECONDS)
        except* TakenOver:
            log.info("member taken over", extra={"member": self.name})

    async def _follow_until_failure(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._publish())
                while True:
                    await self._read_secret(tasks)
                    await wait_for_news(self._secret_news, None)
        except* TakenOver:
            raise
        except* Exception:
            # Whatever a member has made go wrong, the others carry on.
            log.exception("member failed", extra={"member": self.name})

    async def _read_secret(self, tasks: asyncio.TaskGroup) -> None:
        cluster = self._cluster
        reference = cluster["spec"]["kubeconfigSecretRef"]
        try:
            secret = await self._hub.get(SECRETS, reference["name"], namespace=self._namespace)
            self._connect(Connection(member_access(secret, reference["key"])), tasks)
        except NotFound:
            missing = f"Secret {self._namespace}/{reference['name']} does not exist"
            remedy = "create it, or correct spec.kubeconfigSecretRef.name"
            self._trouble = Health(Reason.SECRET_NOT_FOUND, f"{missing}; {remedy}")
        except InvalidField as error:
            self._trouble = Health(Reason.INVALID_KUBECONFIG, str(error))
        except ApiError as error:
            # Trouble with the hub is no reason to let go of a member.
            log.warning("Secret not read", extra={"member": self.name, "error": str(error)})
            if not self.observer:
                self._trouble = Health(Reason.COLLECTION_FAILED, f"the Secret could not be read: {error}")
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self.secret_changed)
        self._generation = cluster["metadata"]["generation"]
        self._news.set()

    def _connect(self, connection: Connection, tasks: asyncio.TaskGroup) -> None:
        self._trouble = None
        if self.observer:
            self._hold.kubeconfig_changed(time.monotonic())
            if self.observer.adopt(connection):
                return
        self._disconnect()
        self.observer = Observer(self.name, connection, self._shared, self._news.set)
        self._observing = tasks.create_task(self.observer.run())

    def _disconnect(self) -> None:
        if self._observing:
            self._observing.cancel()
        self.observer = self._observing = None

    async def _publish(self) -> NoReturn:
        await asyncio.sleep(WRITE_PAUSE_SECONDS)  # The claim, or the report of a failure, was a write too.
        while True:
            await wait_for_news(self._news, REVIEW_SECONDS)
            wrote = await self._review()
            await asyncio.sleep(WRITE_PAUSE_SECONDS if wrote else WRITE_PAUSE_SECONDS / 4)

    async def _review(self) -> bool:
        """Write the status if that is due, and return whether it was."""
        health = self._trouble or (self.observer.health() if self.observer else SYNCING)
        has_held = self._hold.observe(health, time.monotonic())
        if self._trouble and has_held:
            # Not before: a Secret that is replaced must not cost a list, which can outlast the hold.
            self._disconnect()
        now = time.time()
        status = next_status(
            self.publisher.status,
            health=health,
            has_held=has_held,
            figures=self.observer.figures() if self.observer and not self._trouble else None,
            generation=self._generation,
            now=now,
        )
        if due := self.publisher.is_due(status, now):
            await self.publisher.write(status)
        return due
