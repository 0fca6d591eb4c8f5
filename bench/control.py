"""What the manager and the webhook cost on a large cluster, on a real API server. Linux only."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from bench import control_manager, control_webhook
from bench.control_hub import Hub
from bench.fixture import Loaded, start_loaded
from bench.report import Goal, progress, report, save
from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ControlPlane

GOALS = {
    "rollout_ratio": Goal(at_most=1.3),
    "needless_writes": Goal(at_most=0),
    "manager_rss_mib": Goal(at_most=250),
    "webhook_cpu_ratio": Goal(at_most=0.2),
    "batch_create_ratio": Goal(at_most=1.5),
    "profile_entry_seconds": Goal(at_most=2),
}
PARTS = ("webhook", "manager")


async def measure(plane: ControlPlane, children: Children, options: argparse.Namespace) -> dict[str, float]:
    figures = {}
    async with Client(load_connection(plane.kubeconfig)) as client:
        hub = Hub(plane, children, client)
        await hub.install()
        if "webhook" in options.parts:
            figures |= await control_webhook.measure(hub, runs=options.runs)
            save(figures)
        if "manager" in options.parts:
            figures |= await control_manager.measure(
                hub, pods=options.pods, runs=options.runs, quiet_seconds=options.quiet_seconds
            )
            figures |= {"control_pods": options.pods, "control_nodes": Loaded.of(options.pods).nodes}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--pods", type=int, default=100_000, help="pods, with 3 nodes for each 100")
    parser.add_argument("--runs", type=int, default=3, help="take the median of this many runs")
    parser.add_argument("--quiet-seconds", type=int, default=120, help="how long to count needless writes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    options = parser.parse_args()
    if min(options.pods, options.runs, options.quiet_seconds) < 1:
        parser.error("--pods, --runs and --quiet-seconds must be at least 1")
    with tempfile.TemporaryDirectory() as directory, Children() as children:
        progress(f"Starting an API server with {options.pods} pods")
        plane = start_loaded(Path(directory), children, options.pods)
        report(asyncio.run(measure(plane, children, options)), GOALS)


if __name__ == "__main__":
    main()
