"""Fill a control plane with many Pods and Nodes.

Creating each through the API would take many times as long. So one of each variant is created that way,
and copies of its bytes go straight into etcd while the API server is down.
"""

import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, islice

from bench import objects
from cotenant.api.quantity import parse_amounts
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.resources import NODES, PODS, Resource
from cotenant.sandbox.control_plane import ETCD_CLIENT_URL, ControlPlane
from cotenant.sandbox.tools import ensure_tools

PODS_PER_WORKLOAD = 50
NODES_PER_100_PODS = 3
PUTS_PER_TRANSACTION = 128  # etcd's limit.


@dataclass(frozen=True)
class Loaded:
    """What was loaded, counted without the code under test."""

    nodes: int
    variants: Counter[objects.Variant]
    pod_bytes: int

    def matches(self, status: dict) -> bool:
        node = {
            "cpu": Fraction(objects.NODE_MILLICORES, 1000),
            "memory": objects.NODE_MEMORY_MIB << 20,
            "pods": 110,
        }
        sums = {"allocatable": {name: amount * self.nodes for name, amount in node.items()}}
        phases = Counter(total=self.variants.total())
        for variant, count in self.variants.items():
            phases[variant.phase.lower()] += count
            if total := {"Running": "allocated", "Pending": "allocating"}.get(variant.phase):
                sums.setdefault(total, Counter()).update(
                    cpu=Fraction(variant.millicores + objects.SIDECAR_MILLICORES, 1000) * count,
                    memory=(variant.memory_mib + objects.SIDECAR_MEMORY_MIB << 20) * count,
                    pods=count,
                )
        return (
            status["nodeSummary"] == {"totalNum": self.nodes, "readyNum": self.nodes}
            and Counter(status["podSummary"]) == phases
            and {name: parse_amounts(each) for name, each in status["resourceSummary"].items()} == sums
        )


async def load(plane: ControlPlane, pods: int) -> Loaded:
    """Load `pods` Pods, and Nodes to match, into a control plane that is running and has none."""
    async with Client(load_connection(plane.kubeconfig)) as client:
        node = await _stored(client, NODES, objects.node())
        templates = {
            variant: await _stored(client, PODS, objects.pod(variant)) for variant in objects.VARIANTS
        }
    nodes = max(pods * NODES_PER_100_PODS // 100, 1)
    variants = [
        objects.VARIANTS[serial // PODS_PER_WORKLOAD % len(objects.VARIANTS)] for serial in range(pods)
    ]
    node_put = _put(f"/registry/minions/{objects.NODE_NAME}", node)
    pod_key = f"/registry/pods/{objects.NAMESPACE}/{objects.POD_NAME}"
    pod_puts = {variant: _put(pod_key, template) for variant, template in templates.items()}
    plane.kill_apiserver()
    _write(
        plane,
        chain(
            (_fill(node_put, serial, nodes) for serial in range(nodes)),
            (_fill(pod_puts[variant], serial, nodes) for serial, variant in enumerate(variants)),
        ),
    )
    plane.start_apiserver()
    plane.wait_ready()
    return Loaded(nodes, Counter(variants), sum(len(templates[variant]) for variant in variants) // pods)


async def _stored(client: Client, resource: Resource, obj: dict) -> bytes:
    """Return `obj` as the API server encodes it, with defaults and managed fields, and leave nothing behind."""
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
    await client.create(resource, obj)
    await client.patch(resource, name, {"status": obj["status"]}, namespace=namespace, subresource="status")
    path = resource.path(name, namespace=namespace)
    async with client.request("GET", path, accept="application/vnd.kubernetes.protobuf") as response:
        content = await response.read()
    await client.delete(resource, name, namespace=namespace, grace_seconds=0)
    return content


def _put(key: str, value: bytes) -> str:
    """Return a line for `etcdctl txn`, which takes a value as a Go string literal."""
    literal = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}" for byte in value
    )
    return f'put {key} "{literal}"\n'


def _fill(put: str, serial: int, nodes: int) -> str:
    values = {
        objects.SERIAL: serial,
        objects.WORKLOAD: serial // PODS_PER_WORKLOAD,
        objects.HOST: serial % nodes,
    }
    for marker, value in values.items():
        put = put.replace(marker, str(value).zfill(len(marker)))
    return put


def _write(plane: ControlPlane, puts: Iterator[str]) -> None:
    command = [ensure_tools() / "etcdctl", f"--endpoints={ETCD_CLIENT_URL}", "--command-timeout=60s", "txn"]
    while batch := "".join(islice(puts, PUTS_PER_TRANSACTION)):
        # A transaction is three lists, each ended by a blank line: conditions, then, else.
        script = f"\n{batch}\n\n".encode()
        subprocess.run(
            command, input=script, cwd=plane.directory, env={}, stdout=subprocess.DEVNULL, check=True
        )
