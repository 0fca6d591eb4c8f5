"""How to find what the chart has installed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from cotenant.api.errors import InvalidField, quoted
from cotenant.api.objects import Object, annotations_of
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.resources import DAEMON_SETS, DEPLOYMENTS, PRIORITY_CLASSES, Resource

NAME = "cotenant"  # Of both webhook registrations, and of the PriorityClass.
SELECTOR = "app.kubernetes.io/name=cotenant"
COMPONENT = "app.kubernetes.io/component"
HOME = "cotenant.dev/namespace"
WORKLOADS = {"manager": DEPLOYMENTS, "webhook": DEPLOYMENTS, "fleet": DEPLOYMENTS, "agent": DAEMON_SETS}
PARALLEL_WRITES = 16

T = TypeVar("T")


async def find(client: Client, resource: Resource, name: str, namespace: str | None = None) -> Object | None:
    try:
        return await client.get(resource, name, namespace=namespace)
    except NotFound:
        return None


async def unless_gone(call: Awaitable[object]) -> None:
    with contextlib.suppress(NotFound):
        await call


async def write_each(items: Iterable[T], write: Callable[[T], Awaitable[object]]) -> None:
    """Make one call for each item, several at a time. An object that has gone needs none."""
    queue = iter(items)

    async def work() -> None:
        for item in queue:
            await unless_gone(write(item))

    await asyncio.gather(*(work() for _ in range(PARALLEL_WRITES)))


async def workloads(client: Client, namespace: str) -> dict[str, Object]:
    """Return the Deployment or DaemonSet of each process that is installed."""
    found = {name: await find(client, kind, f"{NAME}-{name}", namespace) for name, kind in WORKLOADS.items()}
    return {name: workload for name, workload in found.items() if workload}


def flag_values(workload: Object, flag: str) -> list[str]:
    """Return a value for each use of the flag, and "" for one that has none."""
    arguments = workload["spec"]["template"]["spec"]["containers"][0].get("args", ())
    return [value for name, _, value in (each.partition("=") for each in arguments) if name == flag]


def only_observes(workload: Object) -> bool:
    return bool(flag_values(workload, "--observe-only"))


async def require_home(client: Client, namespace: str) -> None:
    """Refuse a wrong namespace, with which only the cluster-wide half of an installation would be found."""
    home = annotations_of(await find(client, PRIORITY_CLASSES, NAME) or {}).get(HOME, namespace)
    if home != namespace:
        raise InvalidField(
            obj=f"Namespace {quoted(namespace)}",
            field="--namespace",
            cause=f"Cotenant is installed in {quoted(home)}",
            remedy="name that namespace",
        )
