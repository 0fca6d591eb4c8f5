import asyncio
import threading
from unittest.mock import AsyncMock, Mock

from cotenant.manager import config_source
from cotenant.policy.config.last_good import config_in_force


async def test_the_loop_that_renews_the_lease_runs_on_while_a_config_is_read(monkeypatch):
    loop, turns = asyncio.get_running_loop(), []

    def read_only_once_the_loop_has_run(*arguments):
        has_run = threading.Event()
        loop.call_soon_threadsafe(has_run.set)
        turns.append(has_run.wait(60))
        return config_in_force(*arguments)

    monkeypatch.setattr(config_source, "config_in_force", read_only_once_the_loop_has_run)
    source = config_source.ConfigSource(Mock(get=AsyncMock(return_value={})), Mock(), "ours")
    assert await source.refresh()
    assert turns == [True]
