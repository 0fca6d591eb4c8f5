import pytest

from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.errors import Conflict
from cotenant.kube.events import Events
from cotenant.manager.nodeslo_cache import NodeSLOCache
from cotenant.manager.nodeslo_writer import NodeSLOWriter
from cotenant.policy.config.last_good import config_in_force
from cotenant.policy.config.nodeslo import node_facts, plan_nodeslo
from tests.support import objects


async def test_a_create_never_overwrites_a_nodeslo_that_the_manager_has_not_seen_yet(hub):
    node = node_facts(hub.create(objects.node("n1")))
    theirs = {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeSLO",
        "metadata": {"name": "n1"},
        "spec": {"cpuBurstStrategy": {"cpuBurstPercent": 7}},
    }
    stored = hub.create(theirs, fieldManager="kubectl-create")
    plan = plan_nodeslo(config_in_force({}, {}).keys, node, {}, ())
    async with Client(load_connection(hub.kubeconfig)) as client:
        writer = NodeSLOWriter(client, NodeSLOCache(client), Events(client, "test"), ())
        with pytest.raises(Conflict):
            await writer.publish(node, {}, plan)
    assert hub.get("NodeSLO", "n1") == stored
