"""How an Event or an owner reference names a Node."""

from cotenant.api.objects import Object
from cotenant.kube.resources import NODES
from cotenant.policy.lending_records import NodeRecord
from cotenant.policy.nodeslo import NodeFacts


def node_reference(node: NodeFacts | NodeRecord) -> Object:
    return {"apiVersion": NODES.api_version, "kind": NODES.kind, "name": node.name, "uid": node.uid}
