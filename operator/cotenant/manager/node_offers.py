"""Keeps the batch and mid resources on each Node, for one term as leader."""

import contextlib
import functools
import time

from prometheus_client import Counter, Gauge

from cotenant.api import keys
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.events import Events
from cotenant.kube.queue import WorkQueue
from cotenant.kube.resources import NODES
from cotenant.manager.alarms import Alarms, Echoes
from cotenant.manager.lending_view import LendingView
from cotenant.manager.node_reference import node_reference
from cotenant.policy.capacity import Capacity, Withheld, plan_capacity, stale_after_seconds
from cotenant.policy.config import KeyConfig
from cotenant.policy.lending_records import MetricRecord, NodeRecord
from cotenant.policy.lending_settings import LendingSettings, lending_settings
from cotenant.policy.node_offer import NO_OFFER, Offer, describe_change, is_urgent, offer_of, status_patch

FIELD_MANAGER = "cotenant-lending"
WORKERS = 8
LENDING = "Lending"

WRITES = Counter("cotenant_lending_writes", "Writes sent for the batch and mid resources of Nodes.")
STATES = Gauge("cotenant_lending_nodes", "Nodes that lend, and those that do not, by the reason.", ["state"])
LENT = Gauge("cotenant_lending_allocatable", "What all Nodes offer, in milli-cores or bytes.", ["resource"])
PODS = Gauge("cotenant_lending_pods", "Pods that the leader counts in. 0 while it does not know them all.")
DIFFERING = Gauge("cotenant_lending_differences", "With --observe-only, Nodes whose offer would be changed.")

# With a bad key and no last good value, what is published stays, but only while the node reports.
_UNKNOWN_CONFIG = KeyConfig(document={}, cluster={"enable": True}, entries=())


class NodeOfferController:
    def __init__(self, client: Client, view: LendingView, events: Events, *, observe_only: bool) -> None:
        self._client, self._view, self._events, self._observe_only = client, view, events, observe_only
        self._config: KeyConfig | None = None
        self._names = WorkQueue("lending", self._reconcile, workers=WORKERS)
        self._alarms, self._echoes = Alarms(self._names.add), Echoes(self._names.add)
        # A new leader counts from its start, so that a restart alone writes nothing.
        self._started_at = time.monotonic()
        self._written_at: dict[str, float] = {}
        self._states: dict[str, str] = {}
        self._differing: set[str] = set()
        view.nodes.add_handler(self._node_event)
        view.metrics.add_handler(self._metric_event)
        for informer in (view.nodes, view.pods):
            informer.add_health_handler(self._visit_all)
        view.on_services_changed = self._names.add

    def configure(self, config: KeyConfig | None) -> None:
        self._config = config
        if config and config.cluster.get("enable"):
            self._view.need_pods()
        self._visit_all()

    async def run(self) -> None:
        for state in (LENDING, *Withheld):
            STATES.labels(state).set_function(functools.partial(self._count, state))
        for resource in keys.LENT_RESOURCES:
            LENT.labels(resource).set_function(functools.partial(self._total, resource))
        DIFFERING.set_function(lambda: len(self._differing))
        PODS.set_function(lambda: len(self._view.pods) if self._view.pods.current else 0)
        try:
            await self._names.run()
        finally:
            self._alarms.cancel_all()
            self._echoes.cancel_all()
            STATES.clear()
            LENT.clear()
            for gauge in (DIFFERING, PODS):
                gauge.set_function(lambda: 0)

    def _count(self, state: str) -> int:
        return sum(each == state for each in self._states.values())

    def _total(self, resource: str) -> int:
        return sum(node.offer.allocatable.get(resource, 0) for _, node in self._view.nodes.items())

    def _visit_all(self) -> None:
        for name in self._view.names():
            self._names.add(name)

    def _node_event(self, name: str, old: NodeRecord | None, new: NodeRecord | None) -> None:
        if old != new:
            self._echoes.ring_now(name)
            self._names.add(name)

    def _metric_event(self, name: str, _old: MetricRecord | None, _new: MetricRecord | None) -> None:
        self._names.add(name)

    async def _reconcile(self, name: str) -> None:
        metric = await self._view.metric(name)
        node = self._view.nodes.get(name)
        if node is None:
            self._forget(name)
            return
        config = self._config or _UNKNOWN_CONFIG
        settings = lending_settings(config, node=name, labels=node.labels, annotations=node.annotations)
        for mistake in settings.mistakes:
            self._events.warn(node_reference(node), mistake.reason, str(mistake))
        measured, now = metric.measured if metric else None, time.time()
        plan = plan_capacity(
            settings,
            capacity=node.capacity,
            allocatable=node.allocatable,
            tenants=self._view.tenants(name),
            measured=measured,
            now=now,
        )
        self._states[name] = plan.withheld or LENDING
        self._alarms.cancel(name)
        wait = float("inf")
        knows_offer = self._view.nodes.current and name not in self._echoes
        # Without the pods we can withdraw an offer, but not work one out.
        if knows_offer and (plan.withheld or (self._config and self._view.pods.current)):
            wait = await self._publish(node, settings, plan, metric)
        if measured and not plan.withheld:
            self._alarms.set(name, min(wait, measured.time + stale_after_seconds(settings) - now + 0.1))

    async def _publish(
        self, node: NodeRecord, settings: LendingSettings, plan: Capacity, metric: MetricRecord | None
    ) -> float:
        """Return the seconds after which a change that is too small for now is due."""
        wanted = offer_of(plan)
        urgent = is_urgent(node.offer, wanted, settings.strategy["resourceDiffThreshold"])
        if self._observe_only:
            self._observe(node, wanted, differs=urgent)
        elif wanted != node.offer:
            age = time.monotonic() - self._written_at.get(node.name, self._started_at)
            wait: float = settings.strategy["updateTimeThresholdSeconds"] - age
            if not urgent and wait > 0:
                return wait
            await self._write(node.name, wanted)
            if plan.withheld in (Withheld.NO_METRICS, Withheld.STALE_METRICS):
                self._report_withdrawal(node, settings, metric)
        return float("inf")

    async def _write(self, name: str, wanted: Offer) -> None:
        WRITES.inc()
        with contextlib.suppress(NotFound), self._echoes.expecting(name):
            await self._client.patch(
                NODES, name, status_patch(wanted), subresource="status", field_manager=FIELD_MANAGER
            )
        self._written_at[name] = time.monotonic()

    def _observe(self, node: NodeRecord, wanted: Offer, *, differs: bool) -> None:
        """The figures move with every report, so only the start of a difference is an Event."""
        # Koordinator leaves its annotation behind when it withdraws an offer.
        if not differs or (wanted == NO_OFFER and not node.offer.allocatable):
            self._differing.discard(node.name)
        elif node.name not in self._differing:
            self._differing.add(node.name)
            message = f"Cotenant only observes, and would change {describe_change(node.offer, wanted)}"
            self._events.note(node_reference(node), "WouldChange", message)

    def _report_withdrawal(
        self, node: NodeRecord, settings: LendingSettings, metric: MetricRecord | None
    ) -> None:
        if metric and metric.measured:
            minutes = stale_after_seconds(settings) // 60
            cause = f"its updateTime is more than {minutes} minutes (degradeTimeMinutes) from now"
        else:
            cause = metric.unreadable if metric and metric.unreadable else "it holds no report"
        message = (
            f"NodeMetric {node.name}: {cause}, so the node's batch and mid resources are withdrawn; "
            "check the node's agent and its clock"
        )
        self._events.warn(node_reference(node), "LendingStopped", message, occasion=str(time.time()))

    def _forget(self, name: str) -> None:
        self._alarms.cancel(name)
        self._written_at.pop(name, None)
        self._states.pop(name, None)
        self._differing.discard(name)
