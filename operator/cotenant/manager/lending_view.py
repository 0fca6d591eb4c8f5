"""The Nodes, Pods and NodeMetrics that lending works from."""

import asyncio
from collections import Counter
from collections.abc import Callable, Container

from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.informer import Informer, JsonDecoder
from cotenant.kube.protobuf_decoder import ProtobufDecoder, SlimKind
from cotenant.kube.resources import NODE_METRICS, NODES, PODS
from cotenant.policy.lending import records
from cotenant.policy.lending.capacity import Tenant
from cotenant.policy.lending.queue import WAITING_SCHEMA, WAITING_SELECTOR, waiting_pod
from cotenant.policy.lending.records import MetricRecord, PodRecord

_NODE_DECODER = ProtobufDecoder(SlimKind("Node", records.NODE_SCHEMA), records.node_record)
_POD_DECODER = ProtobufDecoder(SlimKind("Pod", records.POD_SCHEMA), records.pod_record)
_WAITING_DECODER = ProtobufDecoder(SlimKind("Pod", WAITING_SCHEMA), waiting_pod)


class LendingView:
    """Pods are watched only once `need_pods` is called: a cluster that lends nothing pays nothing for them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.nodes = Informer(client, NODES, _NODE_DECODER)
        self.metrics = Informer(client, NODE_METRICS, JsonDecoder(records.metric_record))
        self.pods = Informer(client, PODS, _POD_DECODER, field_selector=records.POD_SELECTOR)
        self.waiting = Informer(client, PODS, _WAITING_DECODER, field_selector=WAITING_SELECTOR)
        self.on_pods_changed: Callable[[str], None] = lambda node: None
        self._tenants: dict[str, dict[str, Tenant]] = {}
        self._pods_needed = asyncio.Event()
        self.pods.add_handler(self._index)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.nodes.run())
            tasks.create_task(self.metrics.run())
            await self._pods_needed.wait()
            tasks.create_task(self.pods.run())
            tasks.create_task(self.waiting.run())

    def need_pods(self) -> None:
        self._pods_needed.set()

    @property
    def knows_pods(self) -> bool:
        return self.pods.current and self.waiting.current

    async def wait_synced(self) -> None:
        await self.nodes.wait_synced()
        await self.metrics.wait_synced()

    def problem(self) -> str | None:
        if isinstance(self.metrics.error, NotFound):
            return "the NodeMetric CRD is missing; install the chart, or apply crds/"
        errors = (self.nodes.error, self.metrics.error, self.pods.error, self.waiting.error)
        return next((str(error) for error in errors if error), None)

    def names(self) -> list[str]:
        return sorted({name for informer in (self.nodes, self.metrics) for name, _ in informer.items()})

    def tenants(self, node: str) -> dict[str, Tenant]:
        return self._tenants.get(node, {})

    def settled_requests(self, node: str, *, without: Container[str]) -> Counter[str]:
        """Return what the node's pods that are meant to keep running request, by batch or mid resource."""
        requested: Counter[str] = Counter()
        for key, tenant in self.tenants(node).items():
            if (pod := self.pods.get(key)) and pod.settled and key not in without:
                requested.update(tenant.lent)
        return requested

    async def metric(self, name: str) -> MetricRecord | None:
        """While our watch is behind, ask the server: a fault of ours must not make every report look stale."""
        if self.metrics.current:
            return self.metrics.get(name)
        try:
            return records.metric_record(await self._client.get(NODE_METRICS, name))
        except NotFound:
            return None

    def _index(self, key: str, old: PodRecord | None, new: PodRecord | None) -> None:
        if old == new:
            return
        if old and old.tenant:
            del self._tenants[old.node][key]
            if not self._tenants[old.node]:
                del self._tenants[old.node]
        if new and new.tenant:
            self._tenants.setdefault(new.node, {})[key] = new.tenant
        for pod in (old, new):
            if pod and pod.tenant and self.pods.synced:
                self.on_pods_changed(pod.node)
