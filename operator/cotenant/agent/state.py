"""What the agent knows at this moment. It belongs to the event loop's thread."""

import asyncio
import logging
import time
from dataclasses import replace

from cotenant.agent.controller import Snapshot
from cotenant.agent.inventory import Inventory
from cotenant.agent.writing.enforcer import journaled_cgroups
from cotenant.api.objects import Object
from cotenant.linux.journal import Journal
from cotenant.linux.layout import Layout
from cotenant.nri.model import Runtime
from cotenant.nri.plugin import WAITING_FOR_STOP
from cotenant.policy.node.facts import NodeFacts
from cotenant.policy.node.feature import Node, Settings

log = logging.getLogger(__name__)


class State:
    def __init__(self, layout: Layout, journal: Journal, node: Node, *, observe_only: bool) -> None:
        self.changed = asyncio.Event()
        self.inventory = Inventory(layout, self.changed.set, journal.record.static_pods)
        self.inventory.note_released(journal.record.released)
        self.node = node
        self.generation = 0
        self.observe_only = observe_only
        self.koordlet_runs = False
        self.synced = False
        self.nri_changed_at = time.monotonic()
        self._journal = journal

    @property
    def enforcing(self) -> bool:
        return not self.observe_only and not self.koordlet_runs

    def snapshot(self) -> Snapshot:
        return Snapshot(
            pods=self.inventory.pods(), node=self.node, enforcing=self.enforcing, synced=self.synced
        )

    def snapshot_to_reconcile(self) -> Snapshot:
        with self._journal.view() as record:
            self.inventory.note_released(record.released)
            journaled = journaled_cgroups(record).union(record.cookies)
        return replace(self.snapshot(), journaled=journaled)

    def note_for_successor(self) -> None:
        """Journal what the next agent, or a restore, cannot find out while it has to keep off the runtime."""
        record, known = self._journal.record, (self.inventory.static_pods(), self.inventory.stopping())
        if known != (record.static_pods, record.stopping):
            with self._journal.edit():
                record.static_pods, record.stopping = known

    def set_spec(self, spec: Object, generation: int) -> None:
        self.generation = generation
        settings = Settings(spec)
        if settings.spec == self.node.settings.spec:
            return
        for problem in settings.problems:
            log.warning(
                "ignoring a field of the NodeSLO", extra={"field": problem.path, "cause": problem.cause}
            )
        if not self.observe_only:
            with self._journal.edit() as record:
                record.settings = settings.spec
        self._set(replace(self.node, settings=settings))

    def set_node(self, facts: NodeFacts) -> None:
        self._set(replace(self.node, facts=facts))

    def set_connected(self, runtime: Runtime) -> None:
        name, takes = f"{runtime.name} {runtime.version}", runtime.takes_memory_policy
        self._set(
            replace(self.node, runtime=replace(self.node.runtime, name=name, takes_memory_policy=takes))
        )
        self.set_nri(None)

    def set_nri(self, problem: str | None) -> None:
        if (problem is None) != (self.node.runtime.problem is None):
            self.nri_changed_at = time.monotonic()
        runtime = replace(self.node.runtime, problem=problem, waits_for_stop=problem == WAITING_FOR_STOP)
        self._set(replace(self.node, runtime=runtime))

    def _set(self, node: Node) -> None:
        if node != self.node:
            self.node = node
            self.changed.set()
