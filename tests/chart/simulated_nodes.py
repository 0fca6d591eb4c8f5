"""Stands in for scheduler and kubelets, so that Helm's waits and hooks work on a bare API server.

The workload controllers are the real ones. The pods named in `real` run as local processes with their own
service account's token, and any other pod is only reported as ready. The lab covers real kubelets.
"""

import contextlib
import http.server
import ssl
import threading

from cotenant.lifecycle.installation import COMPONENT
from cotenant.sandbox.children import LOOPBACK, free_port
from cotenant.sandbox.release import is_ready, local_command
from cotenant.sandbox.tools import ensure_tools
from tests.support import objects
from tests.support.cluster import Cluster, Refused

CONTROLLERS = "deployment,replicaset,daemonset,job,garbagecollector,disruption"


class SimulatedNodes:
    def __init__(self, cluster, children, directory):
        self.real = {"cleanup", "restore", "selftest"}
        self.stalled = set()  # Nodes that look ready and do nothing.
        self.webhook_port = None
        self.directory = directory
        self._cluster = cluster
        self._kubelets_view = Cluster(cluster.plane)
        self._children = children
        self._up = set()
        self._running = {}
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self):
        flags = (
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={CONTROLLERS}",
            "--kube-api-qps=500",
        )
        command = [
            ensure_tools() / "kube-controller-manager",
            f"--kubeconfig={self._cluster.kubeconfig}",
            *flags,
        ]
        self._children.start("kube-controller-manager", command, directory=self.directory)
        self._logs = self._log_server()
        threads = [threading.Thread(target=target) for target in (self._logs.serve_forever, self._loop)]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            self._stopping.set()
            self._logs.shutdown()
            for thread in threads:
                thread.join()
            self._logs.server_close()

    def add(self, name, **labels):
        status = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._logs.server_port}},
        }
        self._cluster.create(
            objects.node(name, labels={"kubernetes.io/os": "linux", **labels}, status=status)
        )
        boot_id = self.host_root(name) / "proc/sys/kernel/random/boot_id"
        boot_id.parent.mkdir(parents=True)
        boot_id.write_text("first boot\n")
        (self.host_root(name) / "run/cotenant").mkdir(parents=True)
        self.set_ready(name, True)

    def host_root(self, node):
        return self.directory / node

    def set_ready(self, name, ready):
        (self._up.add if ready else self._up.discard)(name)
        conditions = [{"type": "Ready", "status": "True" if ready else "Unknown"}]
        self._cluster.patch("Node", name, {"status": {"conditions": conditions}}, subresource="status")

    def log(self, prefix):
        return "".join(path.read_text() for path in sorted(self.directory.glob(f"{prefix}*.log")))

    def _loop(self):
        while not self._stopping.wait(0.2):
            for pod in self._kubelets_view.list("Pod"):
                with contextlib.suppress(Refused):  # It has just changed or gone.
                    self._tend({"apiVersion": "v1", "kind": "Pod", **pod})

    def _tend(self, pod):
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        if not node:
            self._bind(pod)
        elif node not in self._up - self.stalled:
            pass
        elif "deletionTimestamp" in metadata:
            child, _ = self._running.get(metadata["uid"], (None, None))
            if child and child.process.poll() is None:
                child.process.terminate()
                child.process.wait(60)
            self._kubelets_view.delete("Pod", metadata["name"], namespace=metadata["namespace"])
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            status = self._status(pod)
            if any(pod["status"].get(field) != value for field, value in status.items()):
                self._kubelets_view.replace(pod | {"status": pod["status"] | status}, subresource="status")

    def _bind(self, pod):
        node = min(self._up - self.stalled, default=None)
        if affinity := pod["spec"].get("affinity"):  # A DaemonSet's pod.
            terms = affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            node = terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        self._kubelets_view.request(
            "POST", self._kubelets_view.path("Pod", name, namespace, "binding"), binding
        )

    def _status(self, pod):
        phase, ready, extra = "Running", True, {}
        if pod["metadata"].get("labels", {}).get(COMPONENT) in self.real:
            child, health_port = self._running.get(pod["metadata"]["uid"]) or self._start(pod)
            ready = is_ready(health_port)
            if (code := child.process.poll()) is not None:
                phase, extra = ("Failed", {"message": child.log_tail()}) if code else ("Succeeded", {})
        condition = {"type": "Ready", "status": str(ready), "lastProbeTime": None, "lastTransitionTime": None}
        return {"phase": phase, "conditions": [condition], **extra}

    def _start(self, pod):
        metadata, spec = pod["metadata"], pod["spec"]
        kubeconfig = None
        if spec.get("automountServiceAccountToken", True):
            view = self._kubelets_view
            token = view.token(spec["serviceAccountName"], namespace=metadata["namespace"], bound_to=pod)
            kubeconfig = view.plane.write_kubeconfig(
                self.directory / f"{metadata['name']}.kubeconfig", token=token
            )
        health_port, webhook_port = free_port(), free_port()
        if metadata["labels"][COMPONENT] == "webhook":
            self.webhook_port = webhook_port
        command = local_command(
            spec, kubeconfig=kubeconfig, health_port=health_port, webhook_port=webhook_port
        )
        host_root = f"--host-root={self.host_root(spec['nodeName'])}"
        command = [host_root if word.startswith("--host-root=") else word for word in command]
        env = self._cluster.environment() | {"KUBECONFIG": "/nonexistent", "NODE_NAME": spec["nodeName"]}
        child = self._children.start(metadata["name"], command, directory=self.directory, env=env)
        self._running[metadata["uid"]] = child, health_port
        return child, health_port

    def _log_server(self):
        read_log = self.log

        class Logs(http.server.BaseHTTPRequestHandler):
            def do_GET(self):  # /containerLogs/NAMESPACE/POD/CONTAINER
                self.send_response(200)
                self.end_headers()
                self.wfile.write(read_log(self.path.split("/")[3]).encode())

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer((LOOPBACK, 0), Logs)
        tls, keys = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._cluster.plane.directory
        tls.load_cert_chain(keys / "apiserver.crt", keys / "apiserver.key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        return server
