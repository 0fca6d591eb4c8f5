"""The fleet process: one `Member` for each MemberCluster that falls to this replica."""

import asyncio
import logging
import random
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from prometheus_client import REGISTRY

from cotenant.api.objects import Object
from cotenant.fleet.informers import MemberInformers
from cotenant.fleet.member import Member
from cotenant.fleet.metrics import MemberMetrics
from cotenant.fleet.replicas import Replicas
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import MEMBER_CLUSTERS, SECRETS
from cotenant.serve.process import Process

# Host names are looked up in threads, which start on demand. With asyncio's handful, a few members
# whose names hang would keep every other from connecting.
LOOKUP_THREADS = 1024
# Members that start together do so at random moments, so that a restart floods no one.
SPREAD_SECONDS_PER_MEMBER, LONGEST_SPREAD_SECONDS = 0.1, 5.0

_ABOUT_ONE_MEMBER = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)

log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, hub: Client, namespace: str, replicas: Replicas, tasks: asyncio.TaskGroup) -> None:
        self.members: dict[str, Member] = {}  # Those of this replica.
        self._hub, self._namespace, self._replicas, self._tasks = hub, namespace, replicas, tasks
        self._clusters: dict[str, Object] = {}
        self._shared = MemberInformers()
        self._running: dict[str, asyncio.Task[None]] = {}

    def cluster_changed(self, name: str, old: Object | None, new: Object | None) -> None:
        if old and (not new or old["metadata"]["uid"] != new["metadata"]["uid"]):
            del self._clusters[name]
            self._stop(name)
        if new:
            self._clusters[name] = new
            if member := self.members.get(name):
                member.update(new)
            elif not old and self._replicas.is_ours(name):
                self._start([name])

    def divide(self) -> None:
        """Watch exactly our share. One that was taken from us is claimed again only here, with fresh Leases."""
        ours = set(filter(self._replicas.is_ours, self._clusters))
        for name, task in list(self._running.items()):
            if name not in ours or task.done():
                self._stop(name)
        self._start(ours - self.members.keys())

    def _start(self, names: Collection[str]) -> None:
        spread = min(len(names) * SPREAD_SECONDS_PER_MEMBER, LONGEST_SPREAD_SECONDS)
        for name in names:
            log.info("watching member", extra={"member": name})
            member = self.members[name] = Member(
                self._clusters[name],
                hub=self._hub,
                namespace=self._namespace,
                shared=self._shared,
                replica=self._replicas.identity,
            )
            self._running[name] = self._tasks.create_task(member.run(random.uniform(0, spread)))

    def _stop(self, name: str) -> None:
        if self.members.pop(name, None):
            log.info("no longer watching member", extra={"member": name})
            self._running.pop(name).cancel()

    def write_problem(self) -> str | None:
        """Say why no status gets written. A refusal that concerns one member alone is not the process's."""
        errors = [member.publisher.error for member in self.members.values()]
        if all(error and error.code not in _ABOUT_ONE_MEMBER for error in errors):
            return next(map(str, errors), None)
        return None

    def secret_changed(self, key: str, old: object, new: object) -> None:
        for member in self.members.values():
            if key == f"{self._namespace}/{member.secret_name}":
                member.secret_changed()


async def main(process: Process) -> None:
    options = process.options
    connection = load_connection(options.kubeconfig, options.context)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(LOOKUP_THREADS))
    async with Client(connection) as hub, asyncio.TaskGroup() as tasks:
        replicas = Replicas(hub, options.namespace)
        fleet = Fleet(hub, options.namespace, replicas, tasks)
        REGISTRY.register(MemberMetrics(fleet.members.values()))
        # Only the Secrets that members name are ever read. Of the others we see the metadata.
        changes = JsonDecoder(lambda _: True, metadata_only=True)
        secrets = Informer(hub, SECRETS, changes, namespace=options.namespace)
        clusters = Informer(hub, MEMBER_CLUSTERS, JsonDecoder(_without_history))
        secrets.add_handler(fleet.secret_changed)
        clusters.add_handler(fleet.cluster_changed)
        process.readiness.update(
            secrets=secrets.problem,
            memberclusters=clusters.problem,
            lease=lambda: replicas.error,
            statuses=fleet.write_problem,
        )
        tasks.create_task(secrets.run())
        tasks.create_task(clusters.run())
        # A replica gets a share only once it is able to watch it.
        await secrets.wait_synced()
        await clusters.wait_synced()
        await replicas.run(fleet.divide)


def _without_history(cluster: Object) -> Object:
    cluster["metadata"].pop("managedFields", None)
    return cluster
