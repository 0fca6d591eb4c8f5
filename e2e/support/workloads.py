"""The pods that the tests look at. Each start costs the emulated node many seconds, so they are shared."""

from typing import Any

from cotenant.api.objects import Object

# Each container first prints what it was started with, on either cgroup version.
_REPORT = """
cd /sys/fs/cgroup
for file in cpu.max cpu.weight memory.max memory.min \
    cpu/cpu.cfs_quota_us cpu/cpu.shares memory/memory.limit_in_bytes; do
  if [ -e $file ]; then read -r value <$file; echo "${file#*/}=$value"; fi
done
echo "cookie=$(probe cookies 0 2>/dev/null | cut -d' ' -f2)"
"""

# The label, since one such pod is older than the chart's PriorityClasses.
BATCH_LABELS = {"koordinator.sh/qosClass": "BE", "koordinator.sh/priority-class": "koord-batch"}
OVERHEAD_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "with-overhead"},
    "handler": "runc",
    "overhead": {"podFixed": {"cpu": "250m", "memory": "32Mi"}},
}


def container(name: str, resources: Object, then: str = "exec probe pause", **fields: Any) -> Object:
    command = ["sh", "-c", _REPORT + then]
    return {"name": name, "image": "busybox:probe", "command": command, "resources": resources, **fields}


def pod(
    name: str,
    *containers: Object,
    labels: Object | None = None,
    annotations: Object | None = None,
    **spec: Any,
) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"containers": containers, "automountServiceAccountToken": False, **spec},
    }


def batch_resources(millicores: int, memory: str) -> Object:
    amounts = {"kubernetes.io/batch-cpu": str(millicores), "kubernetes.io/batch-memory": memory}
    return {"requests": amounts, "limits": amounts}


def batch_pod(name: str, millicores: int, memory: str, then: str = "exec probe pause", **spec: Any) -> Object:
    return pod(
        name, container("main", batch_resources(millicores, memory), then), labels=BATCH_LABELS, **spec
    )


def profile(priority: str) -> Object:
    """It takes the pods that have the label `example.com/PRIORITY: "true"`."""
    spec = {
        "selector": {"matchLabels": {f"example.com/{priority}": "true"}},
        "qosClass": "BE" if priority == "batch" else "LS",
        "priorityClassName": f"koord-{priority}",
    }
    kind = {"apiVersion": "config.koordinator.sh/v1alpha1", "kind": "ClusterColocationProfile"}
    return {**kind, "metadata": {"name": priority}, "spec": spec}


def service(name: str, **fields: Any) -> Object:
    """A latency-sensitive pod, as locked down as the restricted Pod Security level asks."""
    resources = {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}}
    confined = {
        "runAsUser": 1000,
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    main = container(
        "main", resources, securityContext=confined, volumeMounts=[{"name": "data", "mountPath": "/data"}]
    )
    return pod(name, main, volumes=[{"name": "data", "emptyDir": {}}], **fields)


def job(name: str) -> Object:
    """A Batch pod of every kind of container, with overhead."""
    return pod(
        name,
        container("main", batch_resources(1000, "128Mi")),
        labels=BATCH_LABELS,
        initContainers=[
            container("init", batch_resources(2000, "96Mi"), then=""),
            container("sidecar", batch_resources(500, "64Mi"), restartPolicy="Always"),
        ],
        runtimeClassName="with-overhead",
    )


def started_with(log: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in log.splitlines() if "=" in line)
