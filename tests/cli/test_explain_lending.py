"""`cotenant explain -f` with a NodeMetric."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cotenant.cli.explain import app
from tests.support import objects
from tests.support.agents import batch_pod, service_pod

CASES = json.loads((Path(__file__).parents[1] / "cases/cpu-suppress.json").read_text())
NODE = objects.node("n", status={"capacity": {"cpu": "8", "memory": "10Gi"}})
CONFIG = objects.config_map(
    {
        "colocation-config": '{"enable": true}',
        "resource-threshold-config": '{"clusterStrategy": {"enable": true, "cpuSuppressPolicy": "cfsQuota"}}',
        "cpu-burst-config": '{"clusterStrategy": {"policy": "auto", "cpuBurstPercent": 50}}',
        "system-config": '{"clusterStrategy": {"minFreeKbytesFactor": 100}}',
    }
)


def used(cpu, memory=0):
    return {"resources": {"cpu": cpu, "memory": memory}}


def nodemetric(node, pods, system=None, applications=()):
    status = {
        "nodeMetric": {"nodeUsage": node, "systemUsage": system or used(0)},
        "podsMetric": [{"namespace": "default", "name": name, "podUsage": use} for name, use in pods.items()],
        "hostApplicationMetric": [{"name": name, "usage": use} for name, use in dict(applications).items()],
    }
    return {"kind": "NodeMetric", "metadata": {"name": "n"}, "status": status}


def explain(*manifests, output="json"):
    return CliRunner().invoke(app, ["-f", "-", "-o", output], input=json.dumps(manifests))


BUSY = (
    CONFIG,
    NODE,
    service_pod("web"),
    batch_pod("job"),
    nodemetric(used(4, "8Gi"), {"web": used("1500m", "2Gi"), "job": used(2, "5Gi")}, used("500m", "1Gi")),
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_allowance_of_each_conformance_case(case):
    given = case["input"]
    node, usage = given["node"], given["usage"]
    status = {name: node[name] for name in ("capacity", "allocatable")}
    uses = [
        {name: used(str(cores)) for name, cores in usage.get(part, {}).items()}
        for part in ("pods", "hostApplications")
    ]
    result = explain(
        objects.node("n", annotations=node.get("annotations"), status=status),
        {"kind": "NodeSLO", "metadata": {"name": "n"}, "spec": given["nodeSLO"]},
        nodemetric(used(str(usage["node"])), uses[0], applications=uses[1]),
        *given["pods"],
    )
    found = json.loads(result.stdout).get("suppression", {})
    assert found.get("allowanceMilliCPU") == case["expected"].get("allowanceMilliCPU")


def test_json_holds_each_sum_with_its_terms():
    found = json.loads(explain(*BUSY).stdout)
    assert [term["amount"] for term in found["suppression"]["terms"]] == [5200, -1500, -500]
    assert found["suppression"]["allowanceMilliCPU"] == 3200
    batch_cpu = found["capacity"]["kubernetes.io/batch-cpu"]
    assert (batch_cpu["amount"], [term["amount"] for term in batch_cpu["terms"]]) == (
        2800,
        [8000, -3200, -500, -1500],
    )
    assert [(each["kind"], each["pods"]) for each in found["evictions"]] == [
        ("BEMemoryEvict", ["default/job"])
    ]
    assert found["tiers"]["besteffort"] == {"cpu.max": "320000 100000"}
    assert found["pods"]["default/web"]["containers"]["main"] == {"cpu.max.burst": "100000"}


def test_a_report_that_counts_the_page_cache_foretells_no_eviction_by_memory_use():
    spec = {"metricCollectPolicy": {"nodeMemoryCollectPolicy": "usageWithPageCache"}}
    result = explain(*BUSY[:-1], BUSY[-1] | {"spec": spec})
    assert not json.loads(result.stdout).get("evictions")
    assert "include the page cache" in result.output


def test_text_shows_the_same():
    lines = {" ".join(line.split()) for line in explain(*BUSY, output="text").stdout.splitlines()}
    assert {
        "kubernetes.io/batch-cpu",
        "total 2800m",
        "use of pods that are not BE -1500m",
        "total 3200m",
    } <= lines
    assert any(line.startswith("node vm.min_free_kbytes 104857 cluster") for line in lines)
    assert any(line.startswith("BEMemoryEvict would free 1.2Gi by evicting default/job") for line in lines)


@pytest.mark.parametrize(
    ("manifests", "told"),
    [
        ([nodemetric(used(1), {})], "give the Node too"),
        ([NODE, nodemetric(used("lots"), {})], "status.nodeMetric.nodeUsage.resources.cpu"),
        ([NODE, nodemetric(used(1), {}) | {"status": ["x"]}], "status"),
        ([NODE, nodemetric(used(1), {}) | {"spec": {"metricCollectPolicy": 1}}], "spec.metricCollectPolicy"),
    ],
)
def test_a_bad_nodemetric_is_named(manifests, told):
    result = explain(*manifests)
    assert result.exit_code == 1
    assert "NodeMetric" in result.stderr
    assert told in result.stderr
