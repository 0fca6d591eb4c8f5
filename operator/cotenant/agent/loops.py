"""The agent's loops, once the node's cgroups are found.

The event loop only passes messages. Whatever can block on the kernel runs in a thread: rounds, the runtime's
hooks, reclaim and protection each have their own. So no round delays a reply, and no reclaim delays a round.
"""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NoReturn

from cotenant.agent import metrics, runtime_values
from cotenant.agent.cluster import Cluster
from cotenant.agent.hooks import Hooks
from cotenant.agent.host import Host
from cotenant.agent.koordlet import KoordletWatch
from cotenant.agent.memory_policies import MemoryPolicies
from cotenant.agent.protection.loop import Protection
from cotenant.agent.protection.rounds import ProtectionRounds
from cotenant.agent.readback import Readback
from cotenant.agent.rounds import Outcome, Rounds
from cotenant.agent.state import State
from cotenant.api.explanation import Answer, Question
from cotenant.api.nodeslo_status import Verdict
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.journal import Journal
from cotenant.nri.plugin import Plugin
from cotenant.policy.node import status
from cotenant.policy.node.kernel_status import kernel_status
from cotenant.policy.node.plan import Choices

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
SHORTEST_GAP_SECONDS = 0.05  # A burst of changes makes one round.
UPKEEP_SECONDS = 5.0
API_PATIENCE_SECONDS = 10.0
FAILING_API_PATIENCE_SECONDS = 3.0
NRI_GRACE_SECONDS = 10.0  # A restart of the runtime, or of the agent, is no news for the status.
NRI_LOST_UNREADY_SECONDS = 60.0  # Beyond that NRI counts as switched off, which must not stall a rollout.
STUCK_SECONDS = 300.0

_KOORDLET: Verdict = (
    "Conflict",
    "KoordletRunning",
    "A koordlet runs on this node and writes the same files, so the agent only observes. Remove it to enforce.",
)


class Loops:
    def __init__(
        self,
        *,
        host: Host,
        cgroups: Cgroups,
        journal: Journal,
        cluster: Cluster,
        policies: MemoryPolicies,
        choices: Choices,
        observe_only: bool,
    ) -> None:
        self._host, self._cgroups, self._journal, self._cluster = host, cgroups, journal, cluster
        self._state = State(cgroups.layout, journal, policies, choices, observe_only=observe_only)
        self._rounds = Rounds(host, cgroups, journal, policies)
        self._protection = Protection(
            self._state, ProtectionRounds(host, cgroups, journal, choices.eviction_kinds), cluster.reporter
        )
        self._round_worker = ThreadPoolExecutor(1, "round")
        self._hook_worker = ThreadPoolExecutor(1, "hook")
        hooks = Hooks(
            state=self._state,
            rounds=self._rounds,
            journal=journal,
            policies=policies,
            worker=self._hook_worker,
            tell=cluster.tell,
        )
        self._plugin = Plugin(host.nri_socket, hooks, self._any_stopping)
        self._readback = Readback(host, cgroups, journal, self._rounds)
        self._outcome: Outcome | None = None
        self._reported: object = None
        self._wants_sync = False
        self._round_ended_at = time.monotonic()
        self._koordlet = KoordletWatch(host.proc)

    def unready(self) -> str | None:
        state = self._state
        lost = state.runtime and state.nri_problem
        if lost and time.monotonic() - state.nri_changed_at < NRI_LOST_UNREADY_SECONDS:
            return f"the NRI connection is lost: {state.nri_problem}"
        return self._journal.save_error or (None if self._outcome else "the first round has not ended yet")

    def stuck(self) -> str | None:
        idle = time.monotonic() - min(self._round_ended_at, self._protection.round_ended_at)
        return f"no round has ended for {idle:.0f} s" if idle > STUCK_SECONDS else None

    async def explain(self, question: Question) -> Answer:
        state = self._state
        if self._outcome is None:
            return Answer(problem="it is starting; try again")
        work = self._round_worker.submit(
            self._readback.answer, question, self._outcome.planned, state.context
        )
        answer = await asyncio.wrap_future(work)
        if state.observe_only:
            answer.note = "the agent only observes, since the chart value observeOnly is set"
        elif state.koordlet_runs:
            answer.note = "the agent only observes, since a koordlet runs on the node"
        elif not state.complete:
            answer.note = "the agent has not heard the API server yet, so it holds the values that it had"
        return answer

    async def run(self) -> None:
        """Run until cancelled. That undoes only cpu.idle: the next agent carries on from the journal."""
        state, cluster, stopping = self._state, self._cluster, threading.Event()
        cluster.pods.add_handler(state.inventory.on_pod)
        cluster.runtime_classes.add_handler(state.inventory.on_runtime_class)
        # An object that is deleted comes back soon, and until then its last values hold.
        cluster.nodes.add_handler(lambda key, old, new: state.set_node(new) if new else None)
        cluster.node_slos.add_handler(
            lambda key, old, new: state.set_spec(new.spec, new.generation) if new else None
        )
        threading.Thread(
            target=self._rounds.reclaimer.run, args=[stopping], name="reclaim", daemon=True
        ).start()
        try:
            await self._look_for_koordlet()
            await asyncio.wrap_future(self._round_worker.submit(self._rounds.arrive))
            async with asyncio.TaskGroup() as group:
                # Whatever were written on half the facts would have to be taken back.
                await self._wait_briefly_for_api_server()
                if not state.observe_only:
                    group.create_task(self._plugin.run())
                    await self._wait_briefly_for_runtime()
                state.complete = cluster.unsynced() is None
                await self._round()
                group.create_task(self._await_api_server())
                group.create_task(self._keep_rounding())
                group.create_task(self._keep_up())
                group.create_task(self._protection.run())
        finally:
            stopping.set()
            self._round_worker.shutdown(cancel_futures=True)
            self._hook_worker.shutdown(cancel_futures=True)
            if state.acting:
                self._rounds.leave()

    async def _wait_briefly_for_api_server(self) -> None:
        """It also knows which containers are stopping, so it goes before the runtime."""
        cluster = self._cluster
        await _wait_while(lambda: bool(cluster.unsynced()), FAILING_API_PATIENCE_SECONDS)
        await _wait_while(
            lambda: bool(cluster.unsynced() and not cluster.pods.error),
            API_PATIENCE_SECONDS - FAILING_API_PATIENCE_SECONDS,
        )

    async def _wait_briefly_for_runtime(self) -> None:
        state, socket = self._state, self._host.nri_socket
        await _wait_while(
            lambda: bool(state.nri_problem) and not state.link.waits_for_stop and socket.exists(),
            NRI_GRACE_SECONDS,
        )

    def _any_stopping(self) -> bool:
        """The journal stands in for an API server that is away."""
        known = (*self._state.inventory.stopping(), *self._journal.record.stopping)
        return any(map(self._cgroups.exists, known))

    async def _await_api_server(self) -> None:
        await self._cluster.wait_synced()
        self._state.complete = True
        self._state.changed.set()

    async def _keep_rounding(self) -> NoReturn:
        while True:
            await asyncio.sleep(SHORTEST_GAP_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ROUND_SECONDS - SHORTEST_GAP_SECONDS):
                    await self._state.changed.wait()
            await self._round()

    async def _round(self) -> None:
        self._state.changed.clear()
        situation, journaled = self._state.snapshot()
        generation, started = self._state.generation, time.monotonic()
        try:
            work = self._round_worker.submit(self._rounds.run, situation, journaled, started)
            outcome = await asyncio.wrap_future(work)
        except Exception:
            log.exception("a round failed")
            return
        self._round_ended_at = time.monotonic()
        metrics.ROUND_SECONDS.observe(self._round_ended_at - started)
        earlier, self._outcome = self._outcome, outcome
        if earlier is None or outcome.planned is not earlier.planned:
            for notice in outcome.notices - (earlier.notices if earlier else frozenset()):
                self._cluster.tell(notice)
            if situation.acting and situation.complete:
                self._state.note_for_successor()
        is_passing = situation.link.problem and not situation.link.waits_for_stop
        settled = not is_passing or started - self._state.nri_changed_at >= NRI_GRACE_SECONDS
        findings = replace(outcome.findings, protection=self._protection.verdicts_on(situation.context))
        told = (
            situation.context,
            outcome.usage,
            findings,
            situation.link,
            situation.acting,
            generation,
        )
        if situation.complete and settled and not self._state.observe_only and told != self._reported:
            self._reported = told
            self._cluster.report(
                status.features(
                    situation.context, self._rounds.kernel, outcome.usage, findings, situation.link
                )
                if situation.acting
                else status.all_halted(situation.context, outcome.usage, _KOORDLET),
                generation,
                kernel_status(self._rounds.kernel),
            )

    async def _keep_up(self) -> NoReturn:
        state = self._state
        unheard: set[str] = set()
        asked_for: set[str] = set()
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            await self._look_for_koordlet()
            state.inventory.forget_vanished(self._cgroups.exists)
            runtime_values.forget_ended(self._journal, state.inventory.pods(), self._cgroups)
            # A container that runs and was never announced shows a plugin that only looks connected.
            earlier, unheard = (
                unheard,
                set() if state.nri_problem else state.inventory.unheard(self._cgroups.exists),
            )
            if (earlier & unheard) - asked_for:
                log.warning("the runtime has not told of a running container, so asking it anew")
                asked_for, self._wants_sync = unheard, True
            # During a stop we could not connect again, and a doubtful connection is better than none.
            if self._wants_sync and not self._any_stopping():
                self._wants_sync = False
                self._plugin.resynchronize()

    async def _look_for_koordlet(self) -> None:
        runs = await asyncio.wrap_future(self._round_worker.submit(self._koordlet.runs, time.monotonic()))
        if runs == self._state.koordlet_runs:
            return
        if runs:
            log.warning(
                "a koordlet runs on this node, so the agent only observes", extra={"pid": self._koordlet.pid}
            )
        else:
            log.info("the koordlet has gone")
            self._wants_sync = True  # To learn what it has left in the runtime.
        self._state.koordlet_runs = runs
        self._state.changed.set()


async def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(SHORTEST_GAP_SECONDS)
