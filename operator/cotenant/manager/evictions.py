"""Answers each node's eviction requests once, for one term as leader."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import ValidationError

from cotenant.api.models.eviction import EvictionRequest
from cotenant.api.objects import Object
from cotenant.kube.client import Client
from cotenant.kube.errors import NotFound
from cotenant.kube.queue import WorkQueue
from cotenant.kube.resources import NODE_METRICS
from cotenant.manager.alarms import Alarms
from cotenant.manager.evictor import Evictor
from cotenant.manager.lending_view import LendingView
from cotenant.manager.node_reference import node_reference
from cotenant.policy.config.overrides import FIELD_MANAGER
from cotenant.policy.lending.records import MetricRecord

WORKERS = 8
PAUSE_SECONDS = 1  # However fast a node asks, it cannot keep the workers to itself.

log = logging.getLogger(__name__)


@dataclass
class _Answers:
    by_kind: dict[str, Object] = field(default_factory=dict)
    stored: bool = True


class EvictionController:
    def __init__(
        self,
        client: Client,
        view: LendingView,
        evictor: Evictor,
        *,
        on_shortage: Callable[[str], None],
        observe_only: bool,
    ) -> None:
        self._client, self._view, self._evictor, self._observe_only = client, view, evictor, observe_only
        self._on_shortage = on_shortage
        self._names = WorkQueue("eviction", self._answer, workers=WORKERS)
        self._pauses = Alarms(self._names.add)
        self._answers: dict[str, _Answers] = {}
        view.metrics.add_handler(self._metric_event)

    async def run(self) -> None:
        try:
            await self._names.run()
        finally:
            self._pauses.cancel_all()

    def _metric_event(self, name: str, _old: MetricRecord | None, new: MetricRecord | None) -> None:
        if new is None:
            self._answers.pop(name, None)
        elif new.eviction_requests:
            self._names.add(name)

    async def _answer(self, name: str) -> None:
        node, metric = self._view.nodes.get(name), self._view.metrics.get(name)
        if node is None or metric is None or name in self._pauses:
            return
        # What the last leader has answered is in the status.
        given = _Answers({each["kind"]: each for each in metric.eviction_answers})
        answers = self._answers.setdefault(name, given)
        for asked in metric.eviction_requests:
            if answers.by_kind.get(asked["kind"], {}).get("id") == asked["id"]:
                continue
            try:
                request = EvictionRequest.model_validate(asked)
            except ValidationError:  # Only under a CRD that is not this release's.
                log.warning("eviction request cannot be read", extra={"node": name})
                continue
            if request.kind in self._evictor.allowed_kinds:
                self._on_shortage(name)  # Also where no pod can go, the node needs no more of them.
            answer = await self._evictor.carry_out(node_reference(node), request)
            answers.by_kind[request.kind], answers.stored = answer.to_object(), False
        if not answers.stored:
            await self._store(name, list(answers.by_kind.values()))
            answers.stored = True
            self._pauses.set(name, PAUSE_SECONDS)

    async def _store(self, name: str, answers: list[Object]) -> None:
        if not self._observe_only:
            patch = {"status": {"evictionAnswers": answers}}
            with contextlib.suppress(NotFound):
                await self._client.patch(
                    NODE_METRICS, name, patch, subresource="status", field_manager=FIELD_MANAGER
                )
