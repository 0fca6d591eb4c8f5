"""How an Event or an owner reference names a Node."""

from cotenant.api.objects import Object
from cotenant.kube.resources import NODES
from cotenant.policy.config.nodeslo import NodeFacts
from cotenant.policy.lending.records import NodeRecord


def node_reference(node: NodeFacts | NodeRecord) -> Object:
    return {"apiVersion": NODES.api_version, "kind": NODES.kind, "name": node.name, "uid": node.uid}
