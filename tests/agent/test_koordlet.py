import shutil

import pytest

from cotenant.agent.koordlet import KoordletWatch
from cotenant.linux.procfs import Procfs

ALL_CAPABILITIES, A_PODS_CAPABILITIES = "000001ffffffffff", "00000000a80425fb"


def show(proc, *, name="koordlet", state="S", pids="700", capabilities=ALL_CAPABILITIES):
    (proc / "700").mkdir(exist_ok=True)
    (proc / "700/comm").write_text(f"{name}\n")
    (proc / "700/status").write_text(f"State:\t{state} (x)\nNSpid:\t{pids}\nCapEff:\t{capabilities}\n")


@pytest.mark.parametrize(
    "process", [{"pids": "700\t1"}, {"capabilities": A_PODS_CAPABILITIES}, {"state": "Z"}], ids=str
)
def test_a_pod_cannot_halt_the_agent_by_naming_its_process(tmp_path, process):
    show(tmp_path, **process)
    assert not KoordletWatch(Procfs(tmp_path)).runs(0)


def test_one_that_was_still_runc_is_found_and_a_restart_is_no_leaving(tmp_path):
    watch = KoordletWatch(Procfs(tmp_path))
    show(tmp_path, name="runc:[2:INIT]")
    assert not watch.runs(0)
    show(tmp_path)
    assert all(watch.runs(now) for now in range(5, 55, 5))
    shutil.rmtree(tmp_path / "700")
    assert [watch.runs(now) for now in (55, 75, 85)] == [True, True, False]


def test_an_old_process_that_becomes_one_is_found_within_a_minute(tmp_path):
    watch = KoordletWatch(Procfs(tmp_path))
    show(tmp_path, name="sh")
    assert not any(watch.runs(now) for now in (0, 5, 10))
    show(tmp_path)
    assert watch.runs(60)
