"""The conformance cases, through the real process and two real API servers."""

import json
from pathlib import Path

import pytest

from cotenant.api.quantity import parse_amounts
from tests.fleet.members import join, status_of, wait_for
from tests.support import objects
from tests.support.waiting import eventually

CASES = json.loads((Path(__file__).parents[1] / "cases" / "cluster-summary.json").read_text())


def container(name, amount, resource="cpu", **more):
    requests = {resource: amount}
    return {"name": name, "image": "pause", "resources": {"requests": requests, "limits": requests}, **more}


def state(name, actual, allocated):
    common = {"name": name, "image": "pause", "imageID": "pause", "ready": True, "restartCount": 0}
    return common | {"resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}


def own_case(name, expected, *, status=None, node="node1", **spec):
    pod = objects.pod("p", nodeName=node, **spec) | {"status": {"phase": "Running", **(status or {})}}
    summary = {"allocated": {**expected, "pods": "1"}} if expected else {}
    return {"name": name, "input": {"nodes": [], "pods": [pod]}, "expected": {"resourceSummary": summary}}


SIDECAR = {"restartPolicy": "Always"}
BATCH = "kubernetes.io/batch-cpu"
CASES += [
    own_case(
        "batch-resources-follow-the-init-and-sidecar-rule",
        {BATCH: "2000"},
        initContainers=[container("init", "2000", BATCH), container("side", "500", BATCH, **SIDECAR)],
        containers=[container("main", "1000", BATCH)],
    ),
    own_case(
        "a-resize-holds-the-largest-figure-of-each-container-by-name",
        {"cpu": "14"},
        initContainers=[container("side", "1", **SIDECAR)],
        containers=[container("b", "1"), container("a", "4")],
        status={
            "containerStatuses": [state("a", "1", "1"), state("b", "2", "3")],
            "initContainerStatuses": [state("side", "7", "1")],
        },
    ),
    own_case(
        "a-pod-is-rounded-once-and-not-each-container",
        {"memory": "1"},
        containers=[container("a", "400m", "memory"), container("b", "400m", "memory")],
    ),
    own_case("an-unbound-pod-that-has-failed-waits-for-nothing", {}, node=None, status={"phase": "Failed"}),
]


@pytest.fixture(scope="module", autouse=True)
def _fleet(module_hub, module_member, module_processes):
    join(module_hub, "member", module_member.kubeconfig.read_text())
    module_processes.start("fleet")
    wait_for(module_hub, "member", Ready="True")


@pytest.fixture
def create(module_member):
    created = []

    def create(obj):
        created.append(module_member.create(obj))
        if "status" in obj:
            module_member.patch(
                obj["kind"], obj["metadata"]["name"], {"status": obj["status"]}, subresource="status"
            )

    yield create
    for obj in created:
        module_member.delete(obj["kind"], obj["metadata"]["name"])


def comparable(status):
    sums = {name: parse_amounts(total) for name, total in status["resourceSummary"].items() if total}
    return status.get("nodeSummary", {}), sums


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, module_hub, create):
    given = case["input"]
    for kind in ("priorityClasses", "runtimeClasses", "nodes", "pods"):
        for obj in given.get(kind, ()):
            create(obj)
    # Two cases in a row can expect the same, so a pod that counts nowhere else tells them apart.
    markers = CASES.index(case) % 2 + 1
    for number in range(markers):
        create(objects.pod(f"marker-{number}") | {"status": {"phase": "Succeeded"}})
    succeeded = markers + sum(pod["status"]["phase"] == "Succeeded" for pod in given["pods"])

    def check():
        status = status_of(module_hub, "member")
        assert status["podSummary"]["total"] == len(given["pods"]) + markers
        assert status["podSummary"]["succeeded"] == succeeded
        assert comparable(status) == comparable(case["expected"])
        return True

    eventually(check)
