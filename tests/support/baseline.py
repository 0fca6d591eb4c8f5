"""Put a shared API server back as it was, which is far cheaper than starting another."""

import contextlib
import shutil

from tests.support.cluster import Refused
from tests.support.waiting import eventually

# What can refuse a write goes first. CRDs and namespaces go after what they hold.
FIRST = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding")
LAST = ("CustomResourceDefinition", "Namespace")
THE_SERVERS_OWN = ("APIService", "FlowSchema", "PriorityLevelConfiguration", "IPAddress", "ServiceCIDR")


class Baseline:
    def __init__(self, cluster):
        self._cluster = cluster
        served = cluster.discover()
        kinds = [
            kind for kind, (_, resource) in served.items() if {"list", "delete"} <= set(resource["verbs"])
        ]
        self._kinds = [
            *FIRST,
            *(kind for kind in kinds if kind not in (*FIRST, *LAST, *THE_SERVERS_OWN)),
            *LAST,
        ]
        self._saved = {kind: self._read(kind) for kind in self._kinds}

    def restore(self):
        """Delete what is new, and write back what was changed or deleted."""
        live = {kind: self._read(kind) for kind in self._kinds}
        for kind in self._kinds:
            self._delete(kind, [obj for key, obj in live[kind].items() if key not in self._saved[kind]])
        for kind in reversed(self._kinds):
            for key, saved in self._saved[kind].items():
                if live[kind].get(key, {}).get("metadata") != saved["metadata"]:
                    self._saved[kind][key] = eventually(lambda k=kind, s=saved: self._write_back(k, s))
        shutil.rmtree(self._cluster.plane.directory / "kubectl-cache", ignore_errors=True)

    def _read(self, kind):
        try:
            listed = self._cluster.request("GET", self._cluster.path(kind))
        except Refused as refusal:
            if refusal.code != 404:
                raise
            return {}  # The test has deleted its CRD.
        return {
            _key(obj): {"apiVersion": listed["apiVersion"], "kind": kind, **obj}
            for obj in listed["items"]
            if not (kind in ("Lease", "ConfigMap") and _key(obj)[0] == "kube-system")
        }

    def _delete(self, kind, objects):
        for obj in objects:
            namespace, name = _key(obj)
            with contextlib.suppress(Refused):
                if obj["metadata"].get("finalizers") and kind != "CustomResourceDefinition":
                    self._cluster.patch(kind, name, {"metadata": {"finalizers": None}}, namespace=namespace)
                deleted = self._cluster.delete(kind, name, namespace=namespace)
                if kind == "Namespace":  # No controller does this here.
                    self._cluster.replace(deleted | {"spec": {}}, subresource="finalize")
            eventually(
                lambda n=name, ns=namespace: not self._cluster.find(kind, n, namespace=ns), interval=0.02
            )

    def _write_back(self, kind, saved):
        namespace, name = _key(saved)
        metadata = {
            key: value for key, value in saved["metadata"].items() if key not in ("uid", "resourceVersion")
        }
        live = self._cluster.find(kind, name, namespace=namespace)
        if live and kind in ("ConfigMap", "Secret"):  # Either can have been made immutable.
            self._delete(kind, [live])
            live = None
        if live:
            metadata["resourceVersion"] = live["metadata"]["resourceVersion"]
            written = self._cluster.replace(saved | {"metadata": metadata})
        else:
            written = self._cluster.create(saved | {"metadata": metadata})
        if kind == "CustomResourceDefinition":
            eventually(lambda: self._cluster.list(saved["spec"]["names"]["kind"]) is not None)
            return self._cluster.get(kind, name)
        return written


def _key(obj):
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]
