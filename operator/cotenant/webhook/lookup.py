"""From the name of a cluster-scoped object to what admission needs of it."""

import asyncio
from typing import Generic, NoReturn, TypeVar

import msgspec

from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, NotFound, Unreachable
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import Resource

LOOKUP_SECONDS = 2  # Well inside the 5 s that the API server waits for us.

R = TypeVar("R")


class Lookup(Generic[R]):
    def __init__(self, client: Client, resource: Resource, decoder: JsonDecoder[R]) -> None:
        self._client, self._decoder = client, decoder
        self._records = Informer(client, resource, decoder)

    async def run(self) -> NoReturn:
        await self._records.run()

    async def find(self, name: str) -> R | None:
        """Return None if there is no such object, and raise ApiError if that cannot be told.

        One `kubectl apply` creates an object and then its pod, which can outrun the watch. So a name that
        is not cached is looked up, and so is any name while the watch is known to be behind.
        """
        cached = self._records.get(name)
        if cached is not None and self._records.current:
            return cached
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                found = await self._client.get(self._records.resource, name)
        except (NotFound, ValueError):  # The latter for a name that no object can have.
            return None
        except (ApiError, TimeoutError) as error:
            if cached is not None:
                return cached
            if isinstance(error, Unreachable | TimeoutError):
                raise Unreachable("the API server did not answer in time") from None
            raise
        return self._decoder.record(msgspec.Raw(msgspec.json.encode(found)))
