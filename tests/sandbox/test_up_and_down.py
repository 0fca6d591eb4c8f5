"""`cotenant sandbox`, as a user runs it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cotenant.sandbox.release import chart_path
from cotenant.sandbox.tools import PROGRAMS, cache_dir, ensure_tools, run_tool
from tests.support.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
SANDBOX = [sys.executable, "-m", "cotenant", "sandbox"]


def sandbox(verb, folder, *flags, **env):
    command = [*SANDBOX, verb, "--dir", folder.name, *flags]
    return subprocess.run(command, cwd=folder.parent, env=os.environ | env, capture_output=True, text=True)


def running_in(folder):
    """Return the command lines of the processes that work below `folder`, by id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


def get(kubeconfig, *what):
    cache = f"--cache-dir={kubeconfig.parent.parent / 'kubectl-cache'}"
    return run_tool("kubectl", f"--kubeconfig={kubeconfig}", cache, "get", *what, "--output=name").split()


@pytest.fixture
def folder(tmp_path):
    ensure_tools()
    yield tmp_path / "my sandbox"
    sandbox("down", tmp_path / "my sandbox")


def test_a_wheel_brings_all_that_it_needs_and_down_removes_exactly_what_up_made(folder, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")

    started = sandbox("up", folder, "--members=1", "-o", "json", PYTHONPATH=str(tmp_path / "site"))
    assert started.returncode == 0, started.stderr
    assert list((tmp_path / "site" / "cotenant" / "sandbox").glob("chart/templates/_helpers.tpl"))
    assert json.loads(started.stdout)["members"] == {"member-1": str(folder / "member-1.kubeconfig")}
    assert len(get(folder / "kubeconfig", "nodeslos")) == 3
    assert get(folder / "kubeconfig", "memberclusters") == ["membercluster.fleet.cotenant.dev/member-1"]
    assert len(get(folder / "member-1.kubeconfig", "pods", "--field-selector=status.phase=Running")) == 2
    assert all(path.stat().st_mode & 0o077 == 0 for path in folder.iterdir() if path.name != "notes.txt")
    processes = running_in(folder)
    assert len(processes) == 2 * 2 + 3

    again = sandbox("up", folder)
    assert (again.returncode, "is running" in again.stderr) == (1, True)
    assert running_in(folder) == processes

    assert sandbox("down", folder).returncode == 0
    assert running_in(folder) == {}
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    assert json.loads(sandbox("down", folder, "-o", "json").stdout) == {"removed": False}


def test_an_interrupted_up_leaves_no_process_and_the_next_one_works(folder):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        with subprocess.Popen([*SANDBOX, "up", "--dir", folder, "--members=0"]) as up:
            eventually(lambda: "kube-apiserver" in str(running_in(folder)))
            up.send_signal(number)
        assert up.returncode != 0
        eventually(lambda: running_in(folder) == {})
        assert number == signal.SIGKILL or not list(folder.iterdir())

    assert sandbox("up", folder, "--members=0", "--empty").returncode == 0
    assert get(folder / "kubeconfig", "nodes,pods,memberclusters", "--all-namespaces") == []
    assert "configmap/slo-controller-config" not in get(
        folder / "kubeconfig", "configmaps", "--all-namespaces"
    )


def test_a_bare_sandbox_holds_nothing_of_ours_and_takes_the_chart(folder):
    started = sandbox("up", folder, "--bare", "-o", "json")
    assert json.loads(started.stdout)["members"] == {}
    assert len(running_in(folder)) == 2
    assert get(folder / "kubeconfig", "customresourcedefinitions,nodes,validatingwebhookconfigurations") == []
    assert "namespace/koordinator-system" not in get(folder / "kubeconfig", "namespaces")
    run_tool("helm", f"--kubeconfig={folder / 'kubeconfig'}", "install", "cotenant", chart_path())
    assert get(folder / "kubeconfig", "daemonsets") == ["daemonset.apps/cotenant-agent"]


def test_a_failed_up_says_why_and_leaves_nothing(folder, tmp_path):
    tools = tmp_path / "cache" / "cotenant" / ensure_tools().relative_to(cache_dir())
    tools.mkdir(parents=True)
    (tools.parent / "complete").touch()
    for name in set(PROGRAMS) - {"kube-apiserver"}:
        (tools / name).symlink_to(ensure_tools() / name)
    (tools / "kube-apiserver").write_text("#!/bin/sh\necho out of luck; exit 3\n")
    (tools / "kube-apiserver").chmod(0o755)

    failed = sandbox("up", folder, XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert failed.returncode == 1
    assert "kube-apiserver exited with code 3" in failed.stderr
    assert "out of luck" in failed.stderr
    assert running_in(folder) == {}
    assert not list(folder.iterdir())


def test_up_never_overwrites_a_kubeconfig_of_the_users(folder):
    folder.mkdir()
    (folder / "kubeconfig").write_text("production")
    refused = sandbox("up", folder)
    assert (refused.returncode, "is not a sandbox's" in refused.stderr) == (1, True)
    sandbox("down", folder)
    assert (folder / "kubeconfig").read_text() == "production"


def test_down_spares_a_process_that_has_been_given_a_recorded_id(folder):
    (folder / "sandbox-state").mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        record = {
            "version": 1,
            "members": 0,
            "processes": [{"pid": bystander.pid, "birth": "another boot/1"}],
        }
        (folder / "sandbox-state" / "record.json").write_text(json.dumps(record))
        assert json.loads(sandbox("down", folder, "-o", "json").stdout) == {"removed": True}
    assert bystander.returncode == 0


@pytest.mark.parametrize("members", ["-1", "33", "two"])
def test_a_wrong_number_of_members_is_a_usage_error(folder, members):
    assert sandbox("up", folder, f"--members={members}").returncode == 2
    assert not folder.exists()
