"""What it costs `cotenant fleet` to sync a large member, beside a client that only reads the bytes.

One real API server is both hub and member. Linux only: the costs are read from /proc.
"""

import argparse
import asyncio
import base64
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from bench.fixture import Loaded, load
from cotenant.api import membercluster
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.kube.resources import CRDS, MEMBER_CLUSTERS, SECRETS
from cotenant.sandbox.children import LOOPBACK, Children, free_port
from cotenant.sandbox.control_plane import ControlPlane
from cotenant.sandbox.release import is_ready

RESULTS = Path("build/bench.json")
SYNC_TIMEOUT_SECONDS = 1200


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_rss_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def run_drain(plane: ControlPlane) -> dict[str, float]:
    command = [sys.executable, Path(__file__).with_name("drain.py"), plane.url, plane.directory]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


async def run_fleet(plane: ControlPlane, hub: Client, loaded: Loaded, members: int) -> dict[str, float]:
    """Start the process, join the member under `members` names, and stop at the last first summary."""
    port, names = free_port(), [f"member-{number}" for number in range(members)]
    flags = [f"--kubeconfig={plane.kubeconfig}", "--namespace=default", f"--health-address={LOOPBACK}:{port}"]
    with Children() as children:
        command = [Path(sys.executable).with_name("cotenant"), "fleet", *flags]
        fleet = children.start("fleet", command, directory=plane.directory)
        fleet.wait_until(lambda: is_ready(port))
        pid = fleet.process.pid
        costs = {"start_cpu": cpu_seconds(pid), "start_rss": peak_rss_mib(pid)}
        for name in names:
            spec = {"kubeconfigSecretRef": {"name": "member"}}
            await hub.apply(MEMBER_CLUSTERS, {"metadata": {"name": name}, "spec": spec})
        async with asyncio.timeout(SYNC_TIMEOUT_SECONDS):
            statuses, slowest = await wait_for_summaries(hub, port)
        costs |= {"cpu": cpu_seconds(pid), "rss": peak_rss_mib(pid), "slowest": slowest}
    for name in names:
        await hub.delete(MEMBER_CLUSTERS, name)
    for status in statuses:
        if not loaded.matches(status):
            raise SystemExit(f"The sums are wrong: {status}")
    return costs


async def wait_for_summaries(hub: Client, port: int) -> tuple[list[dict], float]:
    """Return every member's first summary, and how long /healthz took at worst until then."""
    slowest = 0.0
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while True:
            statuses = [cluster.get("status", {}) for cluster in await hub.list(MEMBER_CLUSTERS)]
            if all("podSummary" in status for status in statuses):
                return statuses, slowest
            asked = time.monotonic()
            async with session.get(f"http://{LOOPBACK}:{port}/healthz"):
                slowest = max(slowest, time.monotonic() - asked)
            await asyncio.sleep(0.25)


async def measure(plane: ControlPlane, pods: int, members: int, runs: int) -> dict[str, float]:
    async with Client(load_connection(plane.kubeconfig)) as hub:
        await hub.apply(CRDS, membercluster.crd())
        data = {"kubeconfig": base64.b64encode(plane.kubeconfig.read_bytes()).decode()}
        await hub.apply(SECRETS, {"metadata": {"name": "member", "namespace": "default"}, "data": data})
    loaded = await load(plane, pods)
    print(f"Loaded {loaded.nodes} nodes, and {pods} pods of {loaded.pod_bytes} bytes.", file=sys.stderr)
    if run_drain(plane)["bytes"] < pods * loaded.pod_bytes:  # This first run also warms the server up.
        raise SystemExit("The reading client has not read every pod.")
    async with Client(load_connection(plane.kubeconfig)) as hub:
        pairs = [(await run_fleet(plane, hub, loaded, members), run_drain(plane)) for _ in range(runs)]
    figures = [_figures(fleet, drain, members) for fleet, drain in pairs]
    medians = {name: round(statistics.median(each[name] for each in figures), 2) for name in figures[0]}
    return {"fleet_pods": pods, "fleet_members": members, **medians}


def _figures(fleet: dict[str, float], drain: dict[str, float], members: int) -> dict[str, float]:
    reading = (drain["cpu"] - drain["start_cpu"]) * members
    return {
        "fleet_cpu_seconds": fleet["cpu"],
        "fleet_start_cpu_seconds": fleet["start_cpu"],
        "fleet_drain_ratio": fleet["cpu"] / (drain["start_cpu"] + reading),
        "fleet_drain_ratio_after_start": (fleet["cpu"] - fleet["start_cpu"]) / reading,
        "fleet_rss_mib": fleet["rss"],
        "fleet_start_rss_mib": fleet["start_rss"],
        "fleet_slowest_health_seconds": fleet["slowest"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10_000, help="pods in the member (default: %(default)s)")
    parser.add_argument("--members", type=int, default=1, help="join it under this many names, all at once")
    parser.add_argument("--runs", type=int, default=3, help="take the median of this many runs")
    arguments = parser.parse_args()
    if min(vars(arguments).values()) < 1:
        parser.error("--pods, --members and --runs must be at least 1")
    with tempfile.TemporaryDirectory() as directory, Children() as children:
        plane = ControlPlane(Path(directory), children)
        plane.start()
        plane.wait_ready()
        figures = asyncio.run(measure(plane, **vars(arguments)))
    for name, value in figures.items():
        print(f"{name:32}{value:>10}")
    RESULTS.parent.mkdir(exist_ok=True)
    earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(earlier | figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
