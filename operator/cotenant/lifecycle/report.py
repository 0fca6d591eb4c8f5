"""What a cleanup did and left, and how it is told."""

import time
from dataclasses import dataclass

from cotenant.api.conditions import timestamp
from cotenant.api.wording import counted, some
from cotenant.kube.client import Client
from cotenant.kube.resources import EVENTS

MAX_NAMED_PODS = 10
MAX_EVENTS = 100


@dataclass(frozen=True)
class Report:
    restored: list[str]
    unrestored: dict[str, str]
    """The cause, by node."""
    still_running: list[str]
    """Our own pods that have not stopped on a node that is up."""
    batch_pods: list[str]

    @property
    def complete(self) -> bool:
        return not (self.unrestored or self.still_running)

    def warnings(self) -> list[str]:
        lines = []
        if self.batch_pods:
            lines.append(
                f"Cotenant no longer holds back {counted(len(self.batch_pods), 'running Batch pod')}: "
                f"{some(self.batch_pods, MAX_NAMED_PODS)}; delete them, or they can take a whole node"
            )
        if self.still_running:
            lines.append(
                f"Cotenant's pods have not stopped in time: {some(self.still_running, MAX_NAMED_PODS)}"
            )
        return lines + [f"node {node} is not restored: {cause}" for node, cause in self.unrestored.items()]


async def leave_events(client: Client, namespace: str, report: Report) -> None:
    """Keep the warnings for those who do not see the hook's output, such as Flux's users."""
    job = {"apiVersion": "batch/v1", "kind": "Job", "namespace": namespace, "name": "cotenant-cleanup"}
    now = timestamp(time.time())
    for message in report.warnings()[:MAX_EVENTS]:
        event = {
            "metadata": {"generateName": f"{job['name']}-", "namespace": namespace},
            "involvedObject": job,
            "type": "Warning",
            "reason": "CleanupWarning",
            "message": message,
            "source": {"component": job["name"]},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        await client.create(EVENTS, event)
