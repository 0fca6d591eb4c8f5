import functools
import time

import pytest

from cotenant.fleet.publisher import Publisher, TakenOver
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import ApiError, Unreachable
from tests.fleet.members import join, status_of


async def test_a_claim_keeps_the_figures_and_shuts_the_last_writer_out(hub):
    join(hub, "east")
    cluster = hub.get("MemberCluster", "east")
    async with Client(load_connection(hub.kubeconfig)) as client:
        old, new = Publisher(client, cluster, "old"), Publisher(client, cluster, "new")
        assert await old.claim()
        await old.write({"nodeSummary": {"totalNum": 2}})

        assert await new.claim()
        with pytest.raises(TakenOver):
            await old.write({"nodeSummary": {"totalNum": 1}})
        await old.resign()
        assert new.status == status_of(hub, "east") == {"nodeSummary": {"totalNum": 2}, "watchedBy": "new"}

        hub.delete("MemberCluster", "east")
        join(hub, "east")
        assert not await new.claim(), "a new member of the same name is another member"


class Detour:
    """A hub on the way to which the next patch can fail, and be delivered later all the same."""

    def __init__(self, client):
        self.get, self._client = client.get, client
        self.error = self.deliver = None

    async def patch(self, *arguments, **options):
        self.deliver = functools.partial(self._client.patch, *arguments, **options)
        error, self.error = self.error, None
        if error:
            raise error
        return await self.deliver()


@pytest.fixture
async def detoured(hub):
    join(hub, "east")
    async with Client(load_connection(hub.kubeconfig)) as client:
        detour = Detour(client)
        publisher = Publisher(detour, hub.get("MemberCluster", "east"), "only")
        assert await publisher.claim()
        yield detour, publisher


def nodes(count):
    return {"nodeSummary": {"totalNum": count}}


async def test_a_write_that_arrives_after_its_successor_is_refused(hub, detoured):
    detour, publisher = detoured
    detour.error = Unreachable("no answer")
    await publisher.write(nodes(1))
    late = detour.deliver
    await publisher.write(nodes(2))
    with pytest.raises(ApiError, match="422"):
        await late()
    assert status_of(hub, "east") == nodes(2) | {"watchedBy": "only"}


async def test_writes_go_on_after_one_whose_answer_was_lost(hub, detoured):
    detour, publisher = detoured
    detour.error = Unreachable("no answer")
    await publisher.write(nodes(1))
    await detour.deliver()
    await publisher.write(nodes(2))
    assert publisher.is_due(nodes(2), now=0)
    await publisher.write(nodes(2))
    assert status_of(hub, "east") == nodes(2) | {"watchedBy": "only"}


async def test_a_hubs_retry_after_is_obeyed(detoured):
    detour, publisher = detoured
    detour.error, started = ApiError("busy", code=429, retry_after_seconds=1), time.monotonic()
    await publisher.write(nodes(1))
    assert time.monotonic() - started >= 0.99
