"""The Helm chart on a control plane with no kubelet: its pods become local processes."""

import copy
import http.client
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from cotenant.api.objects import Object
from cotenant.sandbox.children import LOOPBACK
from cotenant.sandbox.control_plane import answers_ok
from cotenant.sandbox.tools import run_tool

WORKLOADS = ("Deployment", "DaemonSet")
REGISTRATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
NEED_A_KUBELET = (*WORKLOADS, "Service", "PodDisruptionBudget", "PodTemplate")


def chart_path() -> Path:
    packaged = Path(__file__).parent / "chart"
    # An editable install runs from the checkout, where the package holds no copy.
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "charts" / "cotenant"


def is_ready(health_port: int) -> bool:
    return answers_ok(http.client.HTTPConnection(LOOPBACK, health_port, timeout=5), "/readyz")


@dataclass(frozen=True)
class Release:
    objects: Sequence[Object]

    @classmethod
    def render(cls, namespace: str, values: Mapping[str, Any]) -> Self:
        arguments = ("cotenant", chart_path(), f"--namespace={namespace}", "--no-hooks", "--values=-")
        return cls.parse(run_tool("helm", "template", *arguments, stdin=json.dumps(values)))

    @classmethod
    def parse(cls, manifest: str) -> Self:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        return cls([obj for obj in yaml.load_all(manifest, loader) if obj])

    def foundation(self) -> list[Object]:
        """Return what the processes need before they start: CRDs, roles, policies and so on."""
        return [obj for obj in self.objects if obj["kind"] not in (*NEED_A_KUBELET, *REGISTRATIONS)]

    def registrations(self, webhook_port: int) -> list[Object]:
        """Return the webhook registrations, pointed at a local port in place of the Service."""
        found = [copy.deepcopy(obj) for obj in self.objects if obj["kind"] in REGISTRATIONS]
        for registration in found:
            for webhook in registration["webhooks"]:
                path = webhook["clientConfig"]["service"]["path"]
                webhook["clientConfig"] = {"url": f"https://{LOOPBACK}:{webhook_port}{path}"}
        return found

    def pod_spec(self, process: str) -> Object:
        specs: dict[str, Object] = {
            obj["metadata"]["name"]: obj["spec"]["template"]["spec"]
            for obj in self.objects
            if obj["kind"] in WORKLOADS
        }
        return specs[f"cotenant-{process}"]


def local_command(
    pod_spec: Object, *, kubeconfig: Path | None, health_port: int, webhook_port: int
) -> list[str]:
    """Return the command that runs one of the chart's pods here, with the flags that the chart gives it."""
    local = {
        "--health-address": f"{LOOPBACK}:{health_port}",
        "--listen": f"{LOOPBACK}:{webhook_port}",
        "--webhook-host": LOOPBACK,
        "--explain-port": "0",
    }
    arguments = pod_spec["containers"][0]["args"]
    command = [sys.executable, "-P", "-m", "cotenant"]
    for argument in arguments:
        flag = argument.partition("=")[0]
        command.append(f"{flag}={local[flag]}" if flag in local else argument)
    if arguments[0] == "webhook":
        command.append("--shutdown-delay=0")  # No Service has to take it out of rotation first.
    return [*command, f"--kubeconfig={kubeconfig}"] if kubeconfig else command
