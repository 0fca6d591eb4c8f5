"""Objects that give a new sandbox something to show. No kubelet stands behind them."""

from cotenant.api import keys
from cotenant.api.objects import Object

_CONFIG = """\
nodeStrategies:
  - name: online
    nodeSelector: {matchLabels: {pool: online}}
    lsClass:
      memoryQOS: {enable: true, minLimitPercent: 50}
"""


def config_map() -> Object:
    metadata = {"name": keys.CONFIG_MAP, "namespace": keys.DEFAULT_NAMESPACE}
    data = {"resource-qos-config": _CONFIG}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def nodes() -> list[Object]:
    return [_node("node-1", pool="online"), _node("node-2", pool="online"), _node("node-3", pool="mixed")]


def pods() -> list[Object]:
    return [_pod("web-1", node="node-1"), _pod("web-2", node="node-2")]


def _node(name: str, *, pool: str) -> Object:
    amounts = {"cpu": "8", "memory": "32Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "pool": pool}},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _pod(name: str, *, node: str) -> Object:
    container = {
        "name": "main",
        "image": "nginx",
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {keys.QOS_CLASS: "LS"}},
        # Nothing would end a grace period, and `kubectl delete` would wait for ever.
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]},
        "status": {"phase": "Running"},
    }
