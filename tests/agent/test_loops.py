"""How the agent's loops get on with workers that block, or that end a round at a bad moment."""

import asyncio
import threading
from unittest.mock import AsyncMock, Mock

import pytest

from cotenant.agent import loops
from cotenant.agent.controllers.memory_backstop import Backstop
from cotenant.agent.reconciler import Reconciler
from cotenant.agent.workers import Workers
from cotenant.policy.node.facts import AgentOptions
from cotenant.policy.node.report import DEFAULT_POLICY
from cotenant.policy.planning.status import Result


@pytest.fixture
def run_agent(protected, monkeypatch):
    """Run an agent, whose API server holds nothing, until `done` is set."""
    for name in ("ROUND_SECONDS", "SHORTEST_REST_SECONDS", "NRI_GRACE_SECONDS", "FIRST_ROUND_SECONDS"):
        monkeypatch.setattr(loops, name, 0.06)
    rig = protected()

    async def run(done, report):
        reporter = Mock(loops=list, collect_policy=DEFAULT_POLICY, short_request_ids=())
        agent = loops.Agent(
            host=rig.agent_host,
            cgroups=rig.cgroups,
            journal=rig.journal,
            cluster=Mock(unsynced=lambda: None, wait_synced=AsyncMock(), reporter=reporter, report=report),
            options=AgentOptions(),
            wrapper_problem=None,
            observe_only=False,
        )
        running = asyncio.create_task(agent.run())
        try:
            return await asyncio.to_thread(done.wait, 20)
        finally:
            done.set()
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    return lambda done, report=lambda *_: None: asyncio.run(run(done, report))


def test_a_write_that_blocks_in_the_first_round_holds_up_no_other_worker(run_agent, monkeypatch):
    guarded = threading.Event()
    monkeypatch.setattr(Reconciler, "step", lambda *_: guarded.wait())
    monkeypatch.setattr(Backstop, "step", lambda *_: guarded.set())
    assert run_agent(guarded)


def test_a_verdict_that_lasts_for_a_moment_does_not_stay_in_the_status(run_agent, monkeypatch):
    passing = Result(verdicts={"memoryBackstop": ("Enforced", "Holding", None)})
    cleared = threading.Event()

    def results(*_):
        """It has passed whenever the event loop looks for news."""
        return [Result() if threading.current_thread() is threading.main_thread() else passing]

    monkeypatch.setattr(Workers, "results", results)

    def report(features, *_):
        if "memoryBackstop" not in [each.name for each in features]:
            cleared.set()

    assert run_agent(cleared, report)
