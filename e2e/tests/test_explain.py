"""`cotenant explain` through the real kubelet's and containerd's port-forward, held against the node's own files."""

import json
import subprocess
import sys

import pytest

from e2e.support.cluster import settles, the_node


def explain(target):
    command = [sys.executable, "-m", "cotenant", "explain", target, "-o", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def assert_true_to_the_kernel(settings, reading):
    for each in settings:
        if "file" in each:
            assert reading.files[each["owner"].removeprefix("default/")][each["file"]] == each["actual"], each


@pytest.mark.cgroup_v1_too
def test_a_batch_pod(node, all_is_right):
    def check():
        settings = explain("pod/job")["settings"]
        rows = {(each["owner"], each["name"]): each for each in settings}
        limit = rows["default/job/main", "memory.max"]
        assert (limit["wanted"], limit["actual"], limit["state"]) == ("134217728", "134217728", "InEffect")
        assert rows["default/job/init", "memory.max"]["state"] == "NotRunning"
        assert rows["default/job", "coreSchedGroup"]["state"] in ("InEffect", "Unsupported")
        assert_true_to_the_kernel(settings, node.read())

    settles(check)


def test_a_service_has_the_source_of_each_value(node, all_is_right):
    def check():
        settings = explain("pod/service")["settings"]
        sources = {each["name"]: each["source"] for each in settings if each["owner"] == "default/service"}
        assert (sources["memory.min"], sources["memory.wmark_ratio"]) == ("cluster", "default")
        assert_true_to_the_kernel(settings, node.read())

    settles(check)


def test_the_node(node, all_is_right):
    def check():
        found = explain(f"node/{the_node()['metadata']['name']}")
        assert ("kubepods", "memory.min") in {(each["owner"], each["name"]) for each in found["settings"]}
        assert found["capacity"]["kubernetes.io/batch-cpu"]["amount"] > 0
        assert_true_to_the_kernel(found["settings"], node.read())

    settles(check)
