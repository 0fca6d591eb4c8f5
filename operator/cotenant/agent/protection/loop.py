"""Runs protection once a second, in a thread of its own: a write that blocks elsewhere delays no eviction."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from cotenant.agent.protection.reporter import Reporter
from cotenant.agent.protection.rounds import Brief, ProtectionRounds
from cotenant.agent.protection.sampler import STALE_SECONDS
from cotenant.agent.state import State
from cotenant.api.nodeslo_status import Verdict
from cotenant.policy.node.plan import Context
from cotenant.policy.node.settings import Settings

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
SHORTEST_REST_SECONDS = 0.25  # On a starved node, rounds must not follow each other without a break.


class Protection:
    def __init__(self, state: State, rounds: ProtectionRounds, reporter: Reporter) -> None:
        self._verdicts: tuple[Settings, dict[str, Verdict]] = state.context.settings, {}
        self.round_ended_at = time.monotonic()
        self._state, self._rounds, self._reporter = state, rounds, reporter

    def verdicts_on(self, context: Context) -> dict[str, Verdict]:
        """What was found under other settings may be about a feature that is now off."""
        settings, verdicts = self._verdicts
        return verdicts if settings is context.settings else {}

    async def run(self) -> NoReturn:
        worker = ThreadPoolExecutor(1, "protection")
        try:
            async with asyncio.TaskGroup() as group:
                for loop in () if self._state.observe_only else self._reporter.loops():
                    group.create_task(loop)
                while True:
                    started = time.monotonic()
                    await self._round(worker, started)
                    await asyncio.sleep(
                        max(started + ROUND_SECONDS - time.monotonic(), SHORTEST_REST_SECONDS)
                    )
        finally:
            worker.shutdown(cancel_futures=True)

    async def _round(self, worker: ThreadPoolExecutor, started: float) -> None:
        state, reporter = self._state, self._reporter
        brief = Brief(
            pods=state.inventory.pods(),
            context=state.context,
            acting=state.acting,
            complete=state.complete,
            collecting=reporter.collecting,
            report_due=state.acting and reporter.is_due(started),
            short_request_ids=reporter.short_request_ids,
        )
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
        reporter.publish(result.report if fresh else None, result.requests if fresh else [])
