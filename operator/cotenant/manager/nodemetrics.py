"""Keeps one NodeMetric for each Node, with its spec, for one term as leader."""

import contextlib

from prometheus_client import Counter

from cotenant.api.objects import Object
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.events import Events
from cotenant.kube.queue import Stalled, WorkQueue
from cotenant.kube.resources import NODE_METRICS, NODES
from cotenant.manager.alarms import Echoes
from cotenant.manager.lending_view import LendingView
from cotenant.manager.node_reference import node_reference
from cotenant.policy.config.config_map import KeyConfig
from cotenant.policy.config.fields import differing, flatten, show_path
from cotenant.policy.config.nodeslo_report import listing
from cotenant.policy.config.overrides import FIELD_MANAGER
from cotenant.policy.lending.records import MetricRecord, NodeRecord
from cotenant.policy.lending.settings import DEFAULT_SPEC, lending_settings, nodemetric_spec

WORKERS = 8

WRITES = Counter("cotenant_nodemetric_writes", "Writes sent for NodeMetrics, apart from eviction answers.")


class NodeMetricController:
    def __init__(self, client: Client, view: LendingView, events: Events, *, observe_only: bool) -> None:
        self._client, self._view, self._events, self._observe_only = client, view, events, observe_only
        self._config: KeyConfig | None = None
        self._names = WorkQueue("nodemetric", self._reconcile, workers=WORKERS)
        self._echoes = Echoes(self._names.add)
        view.nodes.add_handler(self._node_event)
        view.metrics.add_handler(self._metric_event)

    def configure(self, config: KeyConfig | None) -> None:
        """None stands for a bad key with no last good value. Stored specs then stay as they are."""
        self._config = config
        for name in self._view.names():
            self._names.add(name)

    async def run(self) -> None:
        try:
            await self._names.run()
        finally:
            self._echoes.cancel_all()

    def _node_event(self, name: str, old: NodeRecord | None, new: NodeRecord | None) -> None:
        if not (old and new) or (old.uid, old.labels, old.annotations) != (
            new.uid,
            new.labels,
            new.annotations,
        ):
            self._names.add(name)

    def _metric_event(self, name: str, old: MetricRecord | None, new: MetricRecord | None) -> None:
        self._echoes.ring_now(name)
        if not (old and new) or (old.spec, old.owner_uids) != (new.spec, new.owner_uids):
            self._names.add(name)

    async def _reconcile(self, name: str) -> None:
        live = await self._view.metric(name)
        node = self._view.nodes.get(name)
        if name in self._echoes or (live and live.deleting):
            return
        if node is None:
            if live and not self._observe_only:
                await self._delete_if_node_is_gone(name, live)
            return
        spec = self._wanted_spec(node, live)
        if self._observe_only:
            if live is None or live.spec != spec:
                verb = "create" if live is None else "change"
                message = f"Cotenant only observes, and would {verb} the NodeMetric's spec"
                self._events.note(node_reference(node), f"Would{verb.title()}", message)
        elif live is None or live.spec != spec or node.uid not in live.owner_uids:
            await self._write(node, spec, exists=live is not None)

    def _wanted_spec(self, node: NodeRecord, live: MetricRecord | None) -> Object:
        if self._config is None:
            return live.spec if live else DEFAULT_SPEC
        return nodemetric_spec(
            lending_settings(self._config, node=node.name, labels=node.labels, annotations=node.annotations)
        )

    async def _write(self, node: NodeRecord, spec: Object, *, exists: bool) -> None:
        body = {"metadata": {"name": node.name, "ownerReferences": [node_reference(node)]}, "spec": spec}
        WRITES.inc()
        with self._echoes.expecting(node.name):
            if exists:
                stored = await self._client.patch(NODE_METRICS, node.name, body, field_manager=FIELD_MANAGER)
            else:
                kind: Object = {"apiVersion": NODE_METRICS.api_version, "kind": NODE_METRICS.kind}
                stored = await self._client.create(NODE_METRICS, kind | body, field_manager=FIELD_MANAGER)
            if lost := differing(flatten(stored.get("spec") or {}), flatten(spec)):
                fields = listing(show_path(("spec", *path)) for path in lost)
                message = f"The API server drops or changes {fields}; upgrade the NodeMetric CRD"
                self._events.warn(node_reference(node), "FieldRefused", message)
                raise Stalled

    async def _delete_if_node_is_gone(self, name: str, live: MetricRecord) -> None:
        try:
            await self._client.get(NODES, name)  # Our copy of the Nodes may lag.
        except NotFound:
            WRITES.inc()
            with contextlib.suppress(NotFound), self._echoes.expecting(name):
                await self._client.delete(NODE_METRICS, name, uid=live.uid)
