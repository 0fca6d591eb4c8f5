"""What the agent knows at this moment. It belongs to the event loop's thread."""

import asyncio
import logging
import time
from dataclasses import replace

from cotenant.agent.enforcer import journaled_cgroups
from cotenant.agent.inventory import Inventory
from cotenant.agent.memory_policies import MemoryPolicies
from cotenant.agent.rounds import Journaled, Situation
from cotenant.api.objects import Object
from cotenant.linux.journal import Journal
from cotenant.linux.layout import Layout
from cotenant.nri.model import Runtime
from cotenant.nri.plugin import WAITING_FOR_STOP
from cotenant.policy.node.facts import NodeFacts
from cotenant.policy.node.plan import Choices, Context
from cotenant.policy.node.settings import read_settings
from cotenant.policy.node.status import Link

log = logging.getLogger(__name__)


class State:
    def __init__(
        self,
        layout: Layout,
        journal: Journal,
        policies: MemoryPolicies,
        choices: Choices,
        *,
        observe_only: bool,
    ) -> None:
        self.changed = asyncio.Event()
        self.inventory = Inventory(layout, self.changed.set, journal.record.static_pods)
        self.context = Context(read_settings(journal.record.settings), NodeFacts(), choices)
        self.generation = 0
        self.observe_only = observe_only
        self.koordlet_runs = False
        self.complete = False
        self.runtime: Runtime | None = None
        self.nri_problem: str | None = "not connected yet"
        self.nri_changed_at = time.monotonic()
        self._journal = journal
        self._policies = policies

    @property
    def acting(self) -> bool:
        return not self.observe_only and not self.koordlet_runs

    @property
    def link(self) -> Link:
        link = self._policies.link(self.runtime, self.nri_problem)
        return replace(link, waits_for_stop=self.nri_problem == WAITING_FOR_STOP)

    def snapshot(self) -> tuple[Situation, Journaled]:
        pods = self.inventory.pods()
        situation = Situation(
            pods=pods, context=self.context, link=self.link, acting=self.acting, complete=self.complete
        )
        with self._journal.view() as record:
            return situation, Journaled(
                cgroups=journaled_cgroups(record), cookie_pods=frozenset(record.cookies)
            )

    def note_for_successor(self) -> None:
        """Journal what the next agent, or a restore, cannot find out while it has to keep off the runtime."""
        record, known = self._journal.record, (self.inventory.static_pods(), self.inventory.stopping())
        if known != (record.static_pods, record.stopping):
            with self._journal.edit():
                record.static_pods, record.stopping = known

    def set_spec(self, spec: Object, generation: int) -> None:
        self.generation = generation
        settings = read_settings(spec)
        if settings.spec == self.context.settings.spec:
            return
        for problem in settings.problems:
            log.warning(
                "ignoring a field of the NodeSLO", extra={"field": problem.path, "cause": problem.cause}
            )
        self.context = replace(self.context, settings=settings)
        if not self.observe_only:
            with self._journal.edit() as record:
                record.settings = settings.spec
        self.changed.set()

    def set_node(self, node: NodeFacts) -> None:
        if node != self.context.node:
            self.context = replace(self.context, node=node)
            self.changed.set()

    def set_nri(self, problem: str | None) -> None:
        if (problem is None) != (self.nri_problem is None):
            self.nri_changed_at = time.monotonic()
        if problem != self.nri_problem:
            self.nri_problem = problem
            self.changed.set()
