import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def cotenant(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "cotenant", *arguments], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("name", ["manager", "webhook", "fleet"])
def test_a_process_without_an_api_server_is_alive_but_not_ready_and_stops_cleanly(hub, processes, name):
    with Proxy(hub.url) as proxy:
        proxy.refuse()
        process = processes.start(name, "--log-level=debug", server=proxy.url, ready=False)
        eventually(lambda: '"level": "warning"' in process.log())
        assert process.get("/healthz") == (200, "ok\n")
        assert process.get("/readyz")[0] == 503
        assert process.metric("process_resident_memory_bytes") > 0
        assert process.stop() == 0
    lines = [json.loads(line) for line in process.log().splitlines()]
    assert [lines[0]["message"], lines[-1]["message"]] == ["starting", "stopped"]
    assert "eyJ" not in process.log()  # How every token starts.


@pytest.mark.parametrize("name", ["manager", "fleet"])
def test_a_missing_kubeconfig_is_named_without_a_traceback(name, tmp_path):
    done = cotenant(name, "--kubeconfig", tmp_path / "absent", "--health-address", "127.0.0.1:0")
    last = json.loads(done.stderr.splitlines()[-1])
    assert (done.returncode, "exception" in last) == (1, False)
    assert "absent" in last["error"]


def test_a_process_exits_although_a_thread_of_its_will_not_end():
    script = """
import asyncio, os, signal, threading
from cotenant.serve import options, process

async def main(_):
    os.kill(os.getpid(), signal.SIGTERM)
    await asyncio.to_thread(threading.Event().wait)

process.LAST_SECONDS = 0.2
common = {"kubeconfig": None, "context": None, "namespace": "ours", "log_level": "info"}
process.run("test", main, options.ProcessOptions(health_address=options.Address("127.0.0.1", 0), **common))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, json.loads(done.stderr.splitlines()[-1])["message"]) == (
        1,
        "cannot stop in order",
    )


def test_wrong_usage_exits_with_2():
    done = cotenant("manager", "--health-address", "8080")
    assert done.returncode == 2
    assert "HOST:PORT" in done.stderr


def test_the_source_root_is_no_package():
    # As one, it would hide the standard library's `operator`.
    root = Path(__file__).parents[2] / "operator"
    assert root.is_dir()
    assert not (root / "__init__.py").exists()
