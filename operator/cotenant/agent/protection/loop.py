"""Runs protection once a second, in a thread of its own: a write that blocks elsewhere delays no eviction.

The backstop has another, since its own writes can block.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from cotenant.agent.protection.brief import Brief
from cotenant.agent.protection.faults import Faults
from cotenant.agent.protection.reporter import Reporter
from cotenant.agent.protection.rounds import ProtectionRounds
from cotenant.agent.protection.sampler import STALE_SECONDS
from cotenant.agent.state import State
from cotenant.api.nodeslo_status import Verdict
from cotenant.policy.node.plan import Context
from cotenant.policy.node.settings import Settings
from cotenant.policy.protection import status

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
SHORTEST_REST_SECONDS = 0.25  # On a starved node, rounds must not follow each other without a break.


class Protection:
    def __init__(self, state: State, rounds: ProtectionRounds, reporter: Reporter) -> None:
        self._verdicts: tuple[Settings, dict[str, Verdict]] = state.context.settings, {}
        self._backstop_verdict: tuple[Settings, Verdict | None] = state.context.settings, None
        self.round_ended_at = time.monotonic()
        self._state, self._rounds, self._reporter = state, rounds, reporter
        self._backstop_faults = Faults()

    def verdicts_on(self, context: Context) -> dict[str, Verdict]:
        """What was found under other settings may be about a feature that is now off."""
        settings, verdicts = self._verdicts
        found = verdicts if settings is context.settings else {}
        settings, verdict = self._backstop_verdict
        return found | {status.BACKSTOP: verdict} if verdict and settings is context.settings else found

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for loop in () if self._state.observe_only else self._reporter.loops():
                group.create_task(loop)
            group.create_task(_repeat(self._round, "protection"))
            group.create_task(_repeat(self._backstop_round, "backstop"))

    def _brief(self, now: float) -> Brief:
        state, reporter = self._state, self._reporter
        return Brief(
            pods=state.inventory.pods(),
            context=state.context,
            acting=state.acting,
            complete=state.complete,
            collecting=reporter.collecting,
            report_due=state.acting and reporter.is_due(now),
            short_request_ids=reporter.short_request_ids,
        )

    async def _backstop_round(self, worker: ThreadPoolExecutor, started: float) -> None:
        brief = self._brief(started)
        verdict: Verdict | None = status.FAILED
        self._backstop_faults.start_round()
        with self._backstop_faults.contained(status.BACKSTOP):
            verdict = await asyncio.wrap_future(worker.submit(self._rounds.backstop.run, brief, started))
        self._backstop_verdict = brief.context.settings, verdict

    async def _round(self, worker: ThreadPoolExecutor, started: float) -> None:
        brief = self._brief(started)
        try:
            result = await asyncio.wrap_future(
                worker.submit(lambda: self._rounds.run(brief, time.monotonic()))
            )
        except Exception:
            log.exception("a round of protection failed")
            return
        self._verdicts, self.round_ended_at = (brief.context.settings, result.verdicts), time.monotonic()
        # After a round that was held up, its figures are older than the time that they carry.
        fresh = brief.acting and self.round_ended_at - started <= STALE_SECONDS
        self._reporter.publish(result.report if fresh else None, result.requests if fresh else [])


async def _repeat(one_round: Callable[[ThreadPoolExecutor, float], Awaitable[None]], thread: str) -> NoReturn:
    worker = ThreadPoolExecutor(1, thread)
    try:
        while True:
            started = time.monotonic()
            await one_round(worker, started)
            await asyncio.sleep(max(started + ROUND_SECONDS - time.monotonic(), SHORTEST_REST_SECONDS))
    finally:
        worker.shutdown(cancel_futures=True)
