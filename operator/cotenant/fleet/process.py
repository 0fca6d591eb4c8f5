"""The fleet process: one `Member` for each MemberCluster of the hub."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import REGISTRY

from cotenant.api.errors import InvalidField
from cotenant.api.objects import Object
from cotenant.fleet.informers import MemberInformers
from cotenant.fleet.member import Member
from cotenant.fleet.metrics import MemberMetrics
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import MEMBER_CLUSTERS, SECRETS
from cotenant.serve.process import CannotStart, Process

# Host names are looked up in threads, which start on demand. With asyncio's handful, a few members
# whose names hang would keep every other from connecting.
LOOKUP_THREADS = 1024

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, hub: Client, namespace: str, tasks: asyncio.TaskGroup) -> None:
        self.members: dict[str, Member] = {}
        self._hub, self._namespace, self._tasks = hub, namespace, tasks
        self._shared = MemberInformers()
        self._running: dict[str, asyncio.Task[None]] = {}

    def cluster_changed(self, name: str, old: Object | None, new: Object | None) -> None:
        member = self.members.get(name)
        if member and new and member.uid == new["metadata"]["uid"]:
            member.update(new)
            return
        if member:
            log.info("member left", extra={"member": name})
            del self.members[name]
            self._running.pop(name).cancel()
        if new:
            log.info("member joined", extra={"member": name})
            member = Member(new, hub=self._hub, namespace=self._namespace, shared=self._shared)
            self.members[name] = member
            self._running[name] = self._tasks.create_task(member.run())

    def secret_changed(self, key: str, old: object, new: object) -> None:
        for member in self.members.values():
            if key == f"{self._namespace}/{member.secret_name}":
                member.secret_changed()


async def main(process: Process) -> None:
    options = process.options
    try:
        connection = load_connection(options.kubeconfig, options.context)
    except InvalidField as error:
        raise CannotStart(str(error)) from None
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(LOOKUP_THREADS))
    async with Client(connection) as hub, asyncio.TaskGroup() as tasks:
        fleet = Fleet(hub, options.namespace, tasks)
        REGISTRY.register(MemberMetrics(fleet.members.values()))
        # Only the Secrets that members name are ever read. Of the others we see the metadata.
        changes = JsonDecoder(lambda _: True, metadata_only=True)
        secrets = Informer(hub, SECRETS, changes, namespace=options.namespace)
        clusters = Informer(hub, MEMBER_CLUSTERS, JsonDecoder(_without_history))
        secrets.add_handler(fleet.secret_changed)
        clusters.add_handler(fleet.cluster_changed)
        process.readiness.update(secrets=secrets.problem, memberclusters=clusters.problem)
        tasks.create_task(secrets.run())
        await secrets.wait_synced()
        await clusters.run()


def _without_history(cluster: Object) -> Object:
    cluster["metadata"].pop("managedFields", None)
    return cluster
