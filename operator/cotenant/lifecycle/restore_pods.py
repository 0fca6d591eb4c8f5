"""Restore nodes, each with one pod that runs `cotenant agent --restore`.

The pod needs neither the release nor the API server. On a node that is down it stays Pending, as the record
of what is left to do, and the kubelet runs it when the node returns.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from cotenant.api.errors import shortened
from cotenant.api.objects import Object, labels_of
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError
from cotenant.kube.resources import PODS
from cotenant.lifecycle.installation import COMPONENT, SELECTOR, write_each

TEMPLATE = "cotenant-restore"
POLL_SECONDS = 1

_NODE_IS_DOWN = "the node is down; a pod waits to restore it when it returns"
_NO_TEMPLATE = (
    f"the PodTemplate {TEMPLATE} is gone; apply what "
    "`helm template --show-only templates/cleanup-podtemplate.yaml` prints with your values"
)


@dataclass(frozen=True)
class OurPod:
    name: str
    component: str
    node: str
    phase: str
    leaving: bool
    problem: str

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


async def our_pods(client: Client, namespace: str) -> list[OurPod]:
    return [
        OurPod(
            name=pod["metadata"]["name"],
            component=labels_of(pod).get(COMPONENT, ""),
            node=pod["spec"].get("nodeName", ""),
            phase=pod["status"].get("phase", ""),
            leaving="deletionTimestamp" in pod["metadata"],
            problem=_problem(pod["status"]),
        )
        async for pod in client.each(PODS, namespace=namespace, label_selector=SELECTOR)
    ]


def _problem(status: Object) -> str:
    """Return what the kubelet, or the container's last line, says about a pod that has not succeeded."""
    states = [state for each in status.get("containerStatuses", ()) for state in each["state"].values()]
    for source in (*states, status):
        last_line = source.get("message", "").strip().rpartition("\n")[2]
        if text := ": ".join(filter(None, (source.get("reason"), last_line))):
            return shortened(text, 500)
    return str(status.get("phase", ""))


@dataclass
class Restoration:
    """`ready` has the nodes to restore, and whether each is up. `unrestored` says why one is left."""

    client: Client
    namespace: str
    template: Object | None
    ready: Mapping[str, bool]
    restored: set[str] = field(default_factory=set)
    unrestored: dict[str, str] = field(default_factory=dict)
    _started: dict[str, str] = field(default_factory=dict)

    async def run(self, *, deadline: float) -> None:
        waiting = sorted(self.ready)
        while waiting:
            last_round = time.monotonic() >= deadline
            by_node = defaultdict(list)
            for pod in await our_pods(self.client, self.namespace):
                by_node[pod.node].append(pod)
            await write_each(waiting, partial(self._advance, by_node, last_round=last_round))
            waiting = [node for node in waiting if node not in self.restored and node not in self.unrestored]
            if waiting:
                await asyncio.sleep(POLL_SECONDS)
        spent = filter(self._is_spent, await our_pods(self.client, self.namespace))
        await write_each(spent, lambda pod: self.client.delete(PODS, pod.name, namespace=self.namespace))

    async def _advance(self, by_node: Mapping[str, Sequence[OurPod]], node: str, *, last_round: bool) -> None:
        pods = by_node.get(node, ())
        if node in self._started:
            pod = next((pod for pod in pods if pod.name == self._started[node]), None)
            if pod is None:
                self.unrestored[node] = "its pod was deleted before it had finished"
            elif pod.phase == "Succeeded":
                self.restored.add(node)
            elif pod.finished:
                self.unrestored[node] = f"pod {pod.name} failed ({pod.problem})"
            elif last_round:
                self.unrestored[node] = f"pod {pod.name} has not finished in time ({pod.problem})"
        elif not self.ready[node]:
            is_queued = any(pod.component == "restore" and not pod.finished for pod in pods)
            if is_queued or await self._start(node):
                self.unrestored[node] = _NODE_IS_DOWN
        elif not any(pod.component == "agent" and not pod.finished for pod in pods):
            # Always a new pod: an agent may have run since an earlier one succeeded.
            await self._start(node)
        elif last_round and await self._start(node):
            self.unrestored[node] = "its agent has not stopped in time"

    async def _start(self, node: str) -> bool:
        if self.template is None:
            self.unrestored[node] = _NO_TEMPLATE
            return False
        template = self.template["template"]
        metadata = template["metadata"] | {"generateName": f"{TEMPLATE}-", "namespace": self.namespace}
        pod = {"metadata": metadata, "spec": template["spec"] | {"nodeName": node}}
        try:
            self._started[node] = (await self._create(pod))["metadata"]["name"]
        except ApiError as error:
            if not error.code:
                raise
            self.unrestored[node] = f"its pod was refused: {error}"
            return False
        return True

    async def _create(self, pod: Object) -> Object:
        try:
            return await self.client.create(PODS, pod)
        except ApiError as error:
            # The API server reports a quota that is missing as an error of its own.
            if error.code not in (403, 500) or not pod["spec"].get("priorityClassName"):
                raise
        # The class, or the quota that admits it, may have gone with the release.
        return await self.client.create(PODS, pod | {"spec": pod["spec"] | {"priorityClassName": ""}})

    def _is_spent(self, pod: OurPod) -> bool:
        """Tell whether a restore pod is no longer needed, either to run or as the record of its node."""
        is_replaced = self._started.get(pod.node, pod.name) != pod.name
        return pod.component == "restore" and (pod.node in self.restored or is_replaced)
