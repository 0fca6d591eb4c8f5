"""The nodes whose agent has a pod, and has not been Ready for a minute."""

import time
from collections.abc import Callable

from cotenant.kube.client import Client
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.resources import PODS
from cotenant.lifecycle import installation
from cotenant.manager.alarms import Alarms
from cotenant.policy.lending.agents import PATIENCE_SECONDS, AgentPod, agent_pod

REPLACEMENT_SECONDS = 10  # A DaemonSet deletes a pod before it makes the next, and that mends nothing.


class AgentWatch:
    def __init__(self, client: Client, namespace: str) -> None:
        selector = f"{installation.SELECTOR},{installation.COMPONENT}=agent"
        self.pods = Informer(
            client, PODS, JsonDecoder(agent_pod), namespace=namespace, label_selector=selector
        )
        self.on_change: Callable[[str], None] = lambda node: None
        self._by_node: dict[str, dict[str, AgentPod]] = {}
        self._due: dict[str, float] = {}  # On our monotonic clock.
        self._given_up: set[str] = set()
        self._patience, self._absences = Alarms(self._give_up), Alarms(self._forget)
        self.pods.add_handler(self._pod_event)

    async def run(self) -> None:
        try:
            await self.pods.run()
        finally:
            self._patience.cancel_all()
            self._absences.cancel_all()

    def is_unready(self, node: str) -> bool:
        return node in self._given_up

    def _pod_event(self, key: str, old: AgentPod | None, new: AgentPod | None) -> None:
        if old:
            del self._by_node[old.node][key]
        if new:
            self._by_node.setdefault(new.node, {})[key] = new
        for node in {pod.node for pod in (old, new) if pod}:
            self._judge(node)

    def _judge(self, node: str) -> None:
        pods = self._by_node[node].values()
        since = [pod.unready_since for pod in pods if pod.unready_since is not None]
        self._absences.cancel(node)
        if not pods:
            del self._by_node[node]
            self._absences.set(node, REPLACEMENT_SECONDS)
        elif len(since) < len(pods):
            self._forget(node)
        else:
            # Another machine's clock can shorten the wait, but not lengthen it.
            now, waited = time.monotonic(), max(time.time() - min(since), 0)
            due = now + PATIENCE_SECONDS - waited
            self._due[node] = due = min(due, self._due.get(node, due))
            if due <= now:
                self._give_up(node)
            else:
                self._patience.set(node, due - now)

    def _give_up(self, node: str) -> None:
        if node not in self._given_up:
            self._given_up.add(node)
            self.on_change(node)

    def _forget(self, node: str) -> None:
        self._patience.cancel(node)
        self._due.pop(node, None)
        if node in self._given_up:
            self._given_up.remove(node)
            self.on_change(node)
