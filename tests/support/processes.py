"""Cotenant's processes against a test's cluster, with the chart's flags and under the chart's roles."""

import functools
import json
import signal
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from cotenant.sandbox.children import LOOPBACK, free_port
from cotenant.sandbox.release import Release, is_ready, local_command
from tests.support import objects
from tests.support.cluster import Refused
from tests.support.waiting import eventually


@functools.cache
def _render(namespace, values):
    return Release.render(namespace, json.loads(values))


def render(namespace, values=None):
    return _render(namespace, json.dumps(values or {}, sort_keys=True))


class Process:
    def __init__(self, name, command, *, children, directory, health_port, webhook_port, kubeconfig, env):
        self.name = name
        self.command = command
        self.kubeconfig = kubeconfig
        self.health_port = health_port
        self.port = webhook_port
        self._spawn = functools.partial(children.start, name, command, directory=directory, env=env)
        self._child = self._spawn()

    @property
    def pid(self):
        return self._child.process.pid

    @property
    def returncode(self):
        return self._child.process.poll()

    def wait_ready(self):
        self._child.wait_until(lambda: is_ready(self.health_port), timeout=90)
        return self

    def send_signal(self, number):
        self._child.process.send_signal(number)

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.send_signal(signal.SIGTERM)
        return self._child.process.wait(60)

    def kill(self):
        self._child.kill()

    def restart(self, *, ready=True):
        """Start again on the same ports, after a SIGTERM if it still runs. The log goes on."""
        self.stop()
        self._child = self._spawn()
        return self.wait_ready() if ready else self

    def log(self):
        return self._child.log_path.read_text(errors="replace")

    def complaints(self):
        """Return the log's lines above "info", but for those that a stalled machine draws about a Lease."""
        lines = map(json.loads, self.log().splitlines())
        stalled = ("lease cannot be reached", "no longer leading")
        return [line for line in lines if line["level"] != "info" and line["message"] not in stalled]

    def get(self, path):
        """Return the status and the text of a health route."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{LOOPBACK}:{self.health_port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """Return the sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Processes:
    def __init__(self, cluster, children, directory):
        self._cluster = cluster
        self._children = children
        self._directory = directory
        self.started = []

    def start(self, name, *flags, values=None, node=None, server=None, env=None, ready=True):
        """Run `cotenant NAME`. `flags` come last, so they win over the chart's.

        `values` are chart values; they shape flags and registrations, and leave the roles as they are.
        `node` names the existing Node that an agent's token is bound to. `server` is the URL of a proxy.
        """
        cluster = self._cluster
        pod = render(cluster.namespace, values).pod_spec(name)
        label = f"{name}-{len(self.started)}"
        bound_to = cluster.get("Node", node) if node else None
        token = cluster.token(pod["serviceAccountName"], bound_to=bound_to)
        kubeconfig = cluster.plane.write_kubeconfig(self._directory / f"{label}.kubeconfig", token=token)
        if server:
            kubeconfig.write_text(kubeconfig.read_text().replace(cluster.url, server))
        local = {"kubeconfig": kubeconfig, "health_port": free_port(), "webhook_port": free_port()}
        command = [
            *local_command(pod, **local),
            *([f"--node-name={node}"] if node else []),
            *map(str, flags),
        ]
        env = cluster.environment() | {"KUBECONFIG": str(kubeconfig)} | (env or {})
        process = Process(
            label, command, children=self._children, directory=self._directory, env=env, **local
        )
        self.started.append(process)
        return process.wait_ready() if ready else process

    def register_webhooks(self, port, *, values=None):
        """Apply the chart's registrations, pointed at a loopback port. A manager adds the caBundle."""
        for registration in render(self._cluster.namespace, values).registrations(port):
            for entry in registration["webhooks"]:
                entry["timeoutSeconds"] = 30  # With the chart's 5, a stalled machine would fail calls open.
            self._cluster.apply(registration, field_manager="helm")

    def start_admission(self, *flags, values=None):
        """Start a manager and a registered webhook, and return both once the API server calls the webhook."""
        webhook = self.start("webhook", *flags, values=values, ready=False)
        self.register_webhooks(webhook.port, values=values)
        manager = self.start("manager", values=values)
        webhook.wait_ready()
        eventually(self._bad_config_is_noticed)
        if not (values or {}).get("observeOnly"):
            labels = {"koordinator.sh/qosClass": "BE", "koordinator.sh/priority-class": "koord-batch"}
            batch = objects.pod(
                "probe", labels=labels, resources={"limits": {"kubernetes.io/batch-cpu": "1000"}}
            )
            eventually(lambda: self._cluster.create(batch, dryRun="All")["metadata"]["annotations"])
        return manager, webhook

    def _bad_config_is_noticed(self):
        bad = objects.config_map({"cpu-burst-config": "{"}, namespace=self._cluster.namespace)
        try:
            self._cluster.apply(bad, dryRun="All")
        except Refused as refusal:
            return "denied the request" in refusal.message
        return self._cluster.warnings
