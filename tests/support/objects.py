"""The smallest objects that an API server accepts."""

from cotenant.api import keys


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def node(name, *, labels=None, annotations=None, status=None):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status or {}}


def pod(name, *, namespace="default", labels=None, annotations=None, resources=None, **spec):
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": labels or {},
        "annotations": annotations or {},
    }
    containers = [{"name": "main", "image": "busybox", "resources": resources or {}}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": containers, **spec},
    }


def config_map(data, *, name=keys.CONFIG_MAP, namespace=keys.DEFAULT_NAMESPACE):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
