"""Run one piece of work against a cluster, for a command that a person has typed."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from cotenant.api.errors import InvalidField
from cotenant.cli.output import fail
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import ApiError

T = TypeVar("T")


def call_cluster(kubeconfig: Path | None, context: str | None, work: Callable[[Client], Awaitable[T]]) -> T:
    """Return what `work` returns. A bad kubeconfig or a failed call ends the command with its message."""

    async def connected() -> T:
        async with Client(load_connection(kubeconfig, context, prefer_home=True)) as client:
            return await work(client)

    try:
        return asyncio.run(connected())
    except (ApiError, InvalidField) as error:
        fail(error)
