"""Objects that give a new sandbox something to show. No kubelet stands behind them."""

from cotenant.api import keys
from cotenant.api.conditions import timestamp
from cotenant.api.objects import Object

PROFILE_LABELS = {"example.com/batch": "true"}
_LENDING = """\
enable: true
degradeTimeMinutes: 525600  # The sandbox's usage figures are samples, which no agent renews.
"""
_QOS = """\
nodeStrategies:
  - name: online
    nodeSelector: {matchLabels: {pool: online}}
    lsClass:
      memoryQOS: {enable: true, minLimitPercent: 50}
"""
# By node: the service that runs there, and its use of CPUs and GiB.
_USAGE = {"node-1": ("web-1", 1, 4), "node-2": ("web-2", 3, 12), "node-3": (None, 0, 0)}


def config_map() -> Object:
    metadata = {"name": keys.CONFIG_MAP, "namespace": keys.DEFAULT_NAMESPACE}
    data = {"colocation-config": _LENDING, "resource-qos-config": _QOS}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def nodes() -> list[Object]:
    return [_node("node-1", pool="online"), _node("node-2", pool="online"), _node("node-3", pool="mixed")]


def pods() -> list[Object]:
    return [_pod(name, node=node) for node, (name, _, _) in _USAGE.items() if name]


def profile() -> Object:
    spec = {
        "selector": {"matchLabels": PROFILE_LABELS},
        "qosClass": "BE",
        "priorityClassName": "koord-batch",
    }
    return {
        "apiVersion": "config.koordinator.sh/v1alpha1",
        "kind": "ClusterColocationProfile",
        "metadata": {"name": "batch"},
        "spec": spec,
    }


def node_metrics(now: float) -> list[Object]:
    """Return what agents would report, if the nodes were real."""
    return [_node_metric(node, *usage, now=now) for node, usage in _USAGE.items()]


def _node_metric(node: str, pod: str | None, cpus: int, gibibytes: int, *, now: float) -> Object:
    usage = {"resources": {"cpu": str(cpus), "memory": f"{gibibytes}Gi"}}
    service = {"namespace": "default", "name": pod, "priority": "koord-prod", "qos": "LS", "podUsage": usage}
    status = {
        "updateTime": timestamp(now),
        "nodeMetric": {"nodeUsage": usage},
        "podsMetric": [service] if pod else [],
    }
    return {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeMetric",
        "metadata": {"name": node},
        "status": status,
    }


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
        "resources": {"requests": {"cpu": "6", "memory": "24Gi"}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {keys.QOS_CLASS: "LS"}},
        # Nothing would end a grace period, and `kubectl delete` would wait for ever.
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]},
        "status": {"phase": "Running"},
    }
