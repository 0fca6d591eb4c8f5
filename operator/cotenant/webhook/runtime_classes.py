"""From a RuntimeClass's name to its handler."""

import asyncio
from typing import NoReturn

from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound, Unreachable
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import RUNTIME_CLASSES

LOOKUP_SECONDS = 2  # Well inside the 5 s that the API server waits for us.


class RuntimeClasses:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._handlers = Informer(client, RUNTIME_CLASSES, JsonDecoder(lambda each: str(each["handler"])))

    async def run(self) -> NoReturn:
        await self._handlers.run()

    async def handler(self, name: str) -> str | None:
        """Return None if there is no such class, and raise ApiError if that cannot be told.

        One `kubectl apply` creates a class and then its pod, which can outrun the watch. So a name that
        is not cached is looked up, and so is any name while the watch is known to be behind.
        """
        cached = self._handlers.get(name)
        if cached is not None and self._handlers.current:
            return cached
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                return str((await self._client.get(RUNTIME_CLASSES, name))["handler"])
        except NotFound:
            return None
        except (Unreachable, TimeoutError):
            if cached is None:
                raise Unreachable("the API server did not answer in time") from None
            return cached
