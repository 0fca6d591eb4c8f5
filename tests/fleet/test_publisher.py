import pytest

from cotenant.fleet.publisher import Publisher, TakenOver
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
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
        assert new.status == status_of(hub, "east") == {"nodeSummary": {"totalNum": 2}, "watchedBy": "new"}

        hub.delete("MemberCluster", "east")
        join(hub, "east")
        assert not await new.claim(), "a new member of the same name is another member"
