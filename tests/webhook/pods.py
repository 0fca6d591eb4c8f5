"""Pods for the tests of admission."""

CPU, MEMORY = "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"
OLD_CPU, OLD_MEMORY = "koordinator.sh/batch-cpu", "koordinator.sh/batch-memory"
QOS, PRIORITY = "koordinator.sh/qosClass", "koordinator.sh/priority-class"
THEIRS, OURS = "node.koordinator.sh/extended-resource-spec", "cotenant.dev/batch-spec"
PERIOD, QUOTA = "io.kubernetes.cri.sandbox-cpu-period", "io.kubernetes.cri.sandbox-cpu-quota"
VM_MEMORY = "io.kubernetes.cri.sandbox-memory"
POLICY = "memory-policy.noderesource.dev"


def container(name="main", limits=None, requests=None, **fields):
    """Requests default to the limits, as they do on an API server."""
    resources = {"limits": limits, "requests": limits if requests is None else requests}
    resources = {part: dict(amounts) for part, amounts in resources.items() if amounts}
    return {"name": name, "image": "pause", "resources": resources, **fields}


def pod(*containers, labels=None, annotations=None, **spec):
    metadata = {"generateName": "pod-", "labels": labels, "annotations": annotations}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {name: value for name, value in metadata.items() if value},
        "spec": {"containers": list(containers) or [container()], **spec},
    }


def batch_pod(*containers, **fields):
    containers = containers or [container(limits={CPU: "4k", MEMORY: "4Gi"})]
    return pod(*containers, labels={QOS: "BE", PRIORITY: "koord-batch"}, **fields)


def vm_size(stored):
    annotations = stored["metadata"].get("annotations", {})
    return tuple(annotations.get(key) for key in (PERIOD, QUOTA, VM_MEMORY))


def review(obj, old=None, *, namespace="default", name=""):
    request = {
        "uid": "1",
        "operation": "UPDATE" if old else "CREATE",
        "kind": {"group": "", "version": "v1", "kind": obj["kind"]},
        "namespace": namespace,
        "name": name,
        "object": obj,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
