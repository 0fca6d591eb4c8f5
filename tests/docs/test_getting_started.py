"""The commands of docs/getting-started.md, as they stand there, from the install to the Job's pod."""

import os
import subprocess
import time

import pytest
import yaml

from cotenant.sandbox import samples
from cotenant.sandbox.children import Children
from tests.chart.simulated_nodes import SimulatedNodes
from tests.chart.test_install import mutating_webhooks, point_webhooks_at
from tests.docs.pages import PAGES, ROOT
from tests.support.commands import COTENANT
from tests.support.waiting import eventually

GUIDE = PAGES[ROOT / "docs/getting-started.md"]


def commands_under(heading):
    """Return each command of a section, with the output that is shown for it."""
    section = GUIDE.path.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [each for block in GUIDE.blocks if block.text in section for each in block.commands()]


@pytest.fixture
def run(member, tmp_path):
    for folder in ("charts", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for block in GUIDE.blocks:
        if block.saved_as:
            (tmp_path / block.saved_as).write_text(block.text)
    env = member.environment()
    env["PATH"] = f"{COTENANT.parent}{os.pathsep}{env['PATH']}"

    def run(command):
        done = subprocess.run(["bash", "-c", command], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


@pytest.fixture
def nodes(member, tmp_path):
    """One simulated node of 8 CPUs, on which the manager and the webhook really run."""
    with Children() as children, SimulatedNodes(member, children, tmp_path).running() as nodes:
        nodes.real |= {"manager", "webhook"}
        nodes.add("node-1")
        member.patch("Node", "node-1", {"status": samples.nodes()[0]["status"]}, subresource="status")
        yield nodes


def report_as_the_agent(cluster):
    eventually(lambda: cluster.find("NodeMetric", "node-1"))
    status = samples.node_metrics(time.time())[0]["status"]
    cluster.patch("NodeMetric", "node-1", {"status": status}, subresource="status")


def wait_for_the_profile(cluster):
    """In place of the guide's `sleep`, which a loaded machine may outlast."""
    pod = yaml.safe_load((ROOT / "examples/batch-pod.yaml").read_text())
    eventually(lambda: cluster.create(pod, dryRun="All")["spec"]["priorityClassName"])


def test_the_guide_leads_to_a_job_on_lent_capacity(member, nodes, run):
    [install] = [command for command, _ in commands_under("Install") if command.startswith("helm ")]
    run(install)
    eventually(lambda: all(hook["clientConfig"]["caBundle"] for hook in mutating_webhooks(member)))
    point_webhooks_at(member, nodes.webhook_port)
    report_as_the_agent(member)

    for command, _ in commands_under("Lend idle capacity"):
        run(command)
    assert member.get("Node", "node-1")["status"]["allocatable"]["kubernetes.io/batch-cpu"] != "0"

    *steps, (look, shown) = commands_under("Run a Batch job")
    for command, _ in steps:
        wait_for_the_profile(member) if command.startswith("sleep ") else run(command)
    eventually(lambda: run(look).splitlines() == shown)
