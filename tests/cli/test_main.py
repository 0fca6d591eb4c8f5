import os
import subprocess
from pathlib import Path

import pytest

from cotenant.sandbox.tools import ensure_tools
from tests.support.commands import COTENANT, cotenant

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = EXAMPLES / "memory-qos-config.yaml"


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["--help"], id="help, which loads every command"),
        pytest.param(["check", "-f", CONFIG], id="check"),
        pytest.param(["explain", "-f", EXAMPLES / "kata-batch-pod.yaml"], id="explain -f"),
    ],
)
def test_offline_commands_load_no_client(arguments):
    done = cotenant(*arguments, env={"PYTHONVERBOSE": "1"})
    loaded = {line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")}
    assert (done.returncode, "cotenant.cli.files" in loaded) == (0, True)
    assert not loaded & {"kopf", "kubernetes", "aiohttp"}


@pytest.mark.parametrize(
    "arguments",
    [["check"], ["chekc"], ["check", "-f", CONFIG, "-o", "xml"], ["-n", "..", "status"]],
    ids=lambda words: " ".join(map(str, words[-2:])),
)
def test_wrong_usage_ends_with_2(arguments):
    done = cotenant(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Usage: cotenant" in done.stderr


def test_the_flags_that_choose_a_cluster_may_come_first(tmp_path):
    done = cotenant("--kubeconfig", tmp_path / "absent", "--context=a", "-n=b", "status", "-o=json")
    assert (done.returncode, f"{tmp_path}/absent" in done.stderr) == (1, True)


def test_kubectl_finds_the_plugin():
    def kubectl(*arguments):
        env = os.environ | {"PATH": str(COTENANT.parent), "KUBECONFIG": os.devnull}
        return subprocess.check_output([ensure_tools() / "kubectl", *arguments], env=env, text=True)

    assert kubectl("cotenant", "check", f"-f{CONFIG}", "-ojson").startswith('{\n  "config"')
    assert "Usage: kubectl cotenant check" in kubectl("cotenant", "check", "-h")


def test_a_closed_pipe_ends_a_command_quietly():
    command = [COTENANT, "check", "-f", CONFIG]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
