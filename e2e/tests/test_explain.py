"""`cotenant explain` through the real kubelet's and containerd's port-forward, held against the node's own files."""

import json

import pytest

from e2e.support import release, workloads
from e2e.support.cluster import equals, settles, the_node
from e2e.support.release import explain


def assert_true_to_the_kernel(settings, reading):
    for each in settings:
        if "file" in each:
            assert reading.files[each["owner"].removeprefix("default/")][each["file"]] == each["actual"], each


@pytest.mark.varies_with("cgroup v1", "crun")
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


def test_a_pin_that_is_not_acted_on_is_named(node, start):
    pin = "scheduling.koordinator.sh/resource-status"
    main = workloads.container("main", {"limits": {"cpu": "1", "memory": "32Mi"}})
    labels = {"koordinator.sh/qosClass": "LSR", "koordinator.sh/priority-class": "koord-prod"}
    start(workloads.pod("pinned", main, labels=labels, annotations={pin: json.dumps({"cpuset": "2"})}))

    assert (node.cpus("pinned/main"), node.read().limits("pinned/main")[0]) == (["0-3"], 100_000)
    equals(lambda: release.verdict("podAnnotations"), ("Unsupported", "NotImplemented"))
    assert pin in release.features()["podAnnotations"]["message"]
    assert {each["name"]: each["state"] for each in explain("pod/pinned")["settings"]}[pin] == "Unsupported"
