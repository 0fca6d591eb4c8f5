"""Reading a cluster as someone who may not read all of it."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from cotenant.api.objects import Object
from cotenant.kube.client import PAGE_SIZE, Client
from cotenant.kube.decoder import Decoder
from cotenant.kube.errors import ApiError, NotFound
from cotenant.kube.informer import PAGE_SECONDS
from cotenant.kube.json_decoder import JsonDecoder
from cotenant.kube.resources import Resource
from cotenant.lifecycle.installation import find

T = TypeVar("T")


class Output(msgspec.Struct, rename="camel"):
    """A part of a command's result. Its fields are the keys of the JSON."""


class LeftOut(Output):
    what: str
    cause: str


class ClusterReader:
    """A read that is forbidden gives None, and `left_out` notes `without` for it. With no `without`, it raises."""

    def __init__(self, client: Client, namespace: str, on_progress: Callable[[str], None]) -> None:
        self.client = client
        self.namespace = namespace
        self.on_progress = on_progress
        self.left_out: list[LeftOut] = []

    async def attempt(self, call: Awaitable[T], *, without: str | None) -> T | None:
        try:
            return await call
        except ApiError as error:
            if error.code != 403 or without is None:
                raise
            if all(each.what != without for each in self.left_out):
                self.left_out.append(LeftOut(what=without, cause=error.message))
            return None

    async def get(self, resource: Resource, name: str, *, without: str | None) -> Object | None:
        """Return {} for an object that does not exist."""

        async def read() -> Object:
            return await find(self.client, resource, name, self.namespace) or {}

        return await self.attempt(read(), without=without)

    async def list(
        self,
        resource: Resource,
        keep: Callable[[Object], T] | Decoder[T],
        *,
        without: str | None,
        namespace: str | None = None,
        fields: str | None = None,
        labels: str | None = None,
        most: int | None = None,
    ) -> dict[str, T] | None:
        """Return what `keep` makes of each object, by name or namespace/name. A kind with no CRD has none."""
        decoder = JsonDecoder(keep) if callable(keep) else keep
        query = {"fieldSelector": fields, "labelSelector": labels, "limit": most or PAGE_SIZE}
        return await self.attempt(self._pages(resource, decoder, namespace, query, most), without=without)

    async def _pages(
        self, resource: Resource, decoder: Decoder[T], namespace: str | None, query: Object, most: int | None
    ) -> dict[str, T]:
        kept: dict[str, T] = {}
        path = resource.path(namespace=namespace)
        while True:
            self.on_progress(f"Reading {resource.plural}" + (f": {len(kept):,}" if kept else ""))
            page, events = decoder.page(), []
            try:
                async with self.client.request(
                    "GET", path, query=query, accept=decoder.list_accept, seconds=PAGE_SECONDS
                ) as response:
                    while chunk := await response.content.readany():
                        events += page.feed(chunk)
            except NotFound:
                return {}
            kept |= {key: decoder.record(body) for _, key, _, body in (*events, *page.finish())}
            if not page.continue_token or (most and len(kept) >= most):
                return kept
            query["continue"] = page.continue_token
