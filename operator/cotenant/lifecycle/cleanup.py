"""Stop Cotenant and take back what it has done. Every step can be repeated."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from cotenant.api import keys
from cotenant.api.batch_spec import BatchSpec
from cotenant.api.conditions import find_condition, timestamp
from cotenant.api.errors import InvalidField
from cotenant.api.objects import Object
from cotenant.kube import resources
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.lifecycle import installation
from cotenant.lifecycle.installation import unless_gone
from cotenant.lifecycle.restore_pods import POLL_SECONDS, TEMPLATE, Restoration, our_pods

PARALLEL_WRITES = 16
MAX_NAMED_PODS = 10
MAX_EVENTS = 100

T = TypeVar("T")


@dataclass(frozen=True)
class Report:
    restored: list[str]
    unrestored: dict[str, str]
    """The cause, by node."""
    still_running: list[str]
    """Our own pods that have not stopped on a node that is up."""
    batch_pods: list[str]

    @property
    def complete(self) -> bool:
        return not (self.unrestored or self.still_running)

    def warnings(self) -> list[str]:
        lines = []
        if self.batch_pods:
            lines.append(
                f"{len(self.batch_pods)} Batch pod(s) still run, and Cotenant no longer holds them back: "
                f"{_some(self.batch_pods)}; delete them, or they can take a whole node"
            )
        if self.still_running:
            lines.append(f"Cotenant's pods have not stopped in time: {_some(self.still_running)}")
        return lines + [f"node {node} is not restored: {cause}" for node, cause in self.unrestored.items()]


def _some(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED_PODS]) + (", ..." if len(names) > MAX_NAMED_PODS else "")


async def clean_up(client: Client, namespace: str, *, timeout_seconds: float) -> Report:
    """Wait at most `timeout_seconds` for pods, and leave what users wrote."""
    deadline = time.monotonic() + timeout_seconds
    await installation.require_home(client, namespace)
    workloads = await installation.workloads(client, namespace)
    template = await installation.find(client, resources.POD_TEMPLATES, TEMPLATE, namespace)
    ready = {node["metadata"]["name"]: _is_ready(node) async for node in client.each(resources.NODES)}
    # An agent's status outlives it, and so shows the nodes that have since left its pool.
    statuses = await _statuses(client, resources.NODE_SLOS)
    touched = {node for node, fields in statuses.items() if "features" in fields}
    touched |= {
        pod.node for pod in await our_pods(client, namespace) if pod.component in ("agent", "restore")
    }
    # Beside Koordinator, Batch pods were never ours to hold back.
    observing = any(map(installation.only_observes, workloads.values()))
    batch_pods = [] if observing else await _running_batch_pods(client)

    # Registrations go first, so that no call waits for a webhook that is gone.
    for registration in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS):
        await unless_gone(client.delete(registration, installation.NAME))
    for name, workload in workloads.items():
        kind = installation.WORKLOADS[name]
        await unless_gone(client.delete(kind, workload["metadata"]["name"], namespace=namespace))

    restoration = Restoration(client, namespace, template, ready)
    await restoration.run(touched & ready.keys(), deadline=deadline)
    still_running = await _wait_for_deployments(client, namespace, ready, deadline)

    await _withdraw_node_resources(client)
    await _clear_statuses(client, resources.NODE_SLOS, keep_features_of=restoration.unrestored)
    await _clear_statuses(client, resources.MEMBER_CLUSTERS)
    spent = [
        (resources.PODS, pod.name)
        for pod in await our_pods(client, namespace)
        if pod.component == "selftest" or (pod.component == "restore" and restoration.is_spent(pod))
    ]
    spent += [(resources.LEASES, keys.MANAGER_LEASE), (resources.CONFIG_MAPS, keys.LAST_GOOD_CONFIG_MAP)]
    replicas = await client.list(resources.LEASES, namespace=namespace, label_selector=keys.FLEET_REPLICA)
    spent += [(resources.LEASES, lease["metadata"]["name"]) for lease in replicas]
    if not restoration.unrestored:
        spent.append((resources.POD_TEMPLATES, TEMPLATE))
    await _for_each(spent, lambda each: client.delete(*each, namespace=namespace))
    return Report(
        sorted(restoration.restored), dict(sorted(restoration.unrestored.items())), still_running, batch_pods
    )


def _is_ready(node: Object) -> bool:
    return (find_condition(node.get("status", {}), "Ready") or {}).get("status") == "True"


async def _running_batch_pods(client: Client) -> list[str]:
    return [
        f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
        async for pod in client.each(resources.PODS, field_selector="status.phase=Running")
        if _is_batch(pod)
    ]


def _is_batch(pod: Object) -> bool:
    try:
        return bool(BatchSpec.from_pod(pod).containers)
    except InvalidField:
        return True  # Its amounts are beyond reason, but it has some.


async def _wait_for_deployments(
    client: Client, namespace: str, ready: dict[str, bool], deadline: float
) -> list[str]:
    """Wait until nothing is left that would write again what comes off next. Return the pods that are."""
    while True:
        pods = await our_pods(client, namespace)
        left = [
            pod.name
            for pod in pods
            if pod.component in ("manager", "fleet") and ready.get(pod.node) and not pod.finished
        ]
        if not left or time.monotonic() >= deadline:
            return left
        await asyncio.sleep(POLL_SECONDS)


def our_node_resources(node: Object) -> set[str]:
    """Return the resources that one of our field managers has put on a Node. Koordinator's are not ours."""
    return {
        field.removeprefix("f:")
        for entry in node["metadata"].get("managedFields", ())
        if entry.get("manager", "").startswith(installation.NAME)
        for amounts in ("f:capacity", "f:allocatable")
        for field in entry.get("fieldsV1", {}).get("f:status", {}).get(amounts, {})
        if "/" in field
    }


async def _withdraw_node_resources(client: Client) -> None:
    patches = {}
    async for node in client.each(resources.NODES):
        # Nulls, because an apply without a key would leave one that the kubelet shares.
        if gone := dict.fromkeys(our_node_resources(node)):
            patches[node["metadata"]["name"]] = {"capacity": gone, "allocatable": gone}
    await _patch_statuses(client, resources.NODES, patches)


async def _statuses(client: Client, resource: resources.Resource) -> dict[str, set[str]]:
    """Return the names of each object's status fields."""
    try:
        return {obj["metadata"]["name"]: set(obj.get("status") or ()) async for obj in client.each(resource)}
    except NotFound:
        return {}


async def _clear_statuses(
    client: Client, resource: resources.Resource, *, keep_features_of: Iterable[str] = ()
) -> None:
    """Nobody keeps them true any more."""
    statuses = await _statuses(client, resource)
    for name in keep_features_of:
        statuses.get(name, set()).discard("features")
    patches = {name: dict.fromkeys(fields) for name, fields in statuses.items() if fields}
    await _patch_statuses(client, resource, patches)


async def _patch_statuses(client: Client, resource: resources.Resource, patches: dict[str, Object]) -> None:
    await _for_each(
        patches, lambda name: client.patch(resource, name, {"status": patches[name]}, subresource="status")
    )


async def _for_each(items: Iterable[T], write: Callable[[T], Awaitable[object]]) -> None:
    queue = iter(items)

    async def work() -> None:
        for item in queue:
            await unless_gone(write(item))

    await asyncio.gather(*(work() for _ in range(PARALLEL_WRITES)))


async def leave_events(client: Client, namespace: str, report: Report) -> None:
    """Keep the warnings for those who do not see the hook's output, such as Flux's users."""
    job = {"apiVersion": "batch/v1", "kind": "Job", "namespace": namespace, "name": "cotenant-cleanup"}
    now = timestamp(time.time())
    for message in report.warnings()[:MAX_EVENTS]:
        event = {
            "metadata": {"generateName": f"{job['name']}-", "namespace": namespace},
            "involvedObject": job,
            "type": "Warning",
            "reason": "CleanupWarning",
            "message": message,
            "source": {"component": job["name"]},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await client.create(resources.EVENTS, event)
