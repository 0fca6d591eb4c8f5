import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from cotenant.cli.explain import app
from tests.support import objects
from tests.support.agents import PROTECTING, SERVICE, batch_pod, service_pod

EXAMPLES = Path(__file__).parents[2] / "examples"
NODE = objects.node("n", labels={"pool": "fast"}, status={"allocatable": {"cpu": "4", "memory": "4Gi"}})
KATA = {"kind": "RuntimeClass", "metadata": {"name": "safe"}, "handler": "kata-qemu"}
QOS = {
    "clusterStrategy": {
        "lsClass": {"memoryQOS": {"enable": True, "minLimitPercent": 50, "lowLimitPercent": 60}}
    },
    "nodeStrategies": [
        {
            "name": "fast-pool",
            "nodeSelector": {"matchLabels": {"pool": "fast"}},
            "lsClass": {"memoryQOS": {"lowLimitPercent": 75}},
        }
    ],
}
CONFIG = objects.config_map({"resource-qos-config": json.dumps(QOS)})


def nodeslo(spec, **more):
    return {"kind": "NodeSLO", "metadata": {"name": "n"}, "spec": spec, **more}


def run(*manifests, flags=()):
    return CliRunner().invoke(app, ["-f", "-", "-o", "json", *flags], input=json.dumps(manifests))


def explain(*manifests, flags=()):
    result = run(*manifests, flags=flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def sources(found):
    rows = [each for each in found["settings"] if each["owner"] == "default/web/main"]
    return {each["name"]: (each["source"], each.get("strategy")) for each in rows}


def test_each_value_is_traced_to_its_source():
    pod = service_pod("web", annotations={"koordinator.sh/memoryQOS": '{"throttlingPercent": 50}'})
    assert sources(explain(pod, NODE, CONFIG)).items() >= {
        ("memory.min", ("cluster", None)),
        ("memory.low", ("node strategy", "fast-pool")),
        ("memory.high", ("annotation", None)),
        ("memory.wmark_ratio", ("default", None)),
    }


def test_a_nodeslo_wins_over_the_config_map_and_names_its_overrides():
    status = {"overrides": [{"field": "resourceQOSStrategy.lsClass.memoryQOS.minLimitPercent"}]}
    found = sources(explain(service_pod("web"), NODE, CONFIG, nodeslo(PROTECTING, status=status)))
    assert [found[f"memory.{name}"][0] for name in ("min", "low", "high")] == [
        "override",
        "node strategy",
        "NodeSLO",
    ]


def test_a_pod_counts_as_the_api_server_would_store_it():
    pod = service_pod(
        "web", resources={"limits": SERVICE["limits"]}, labels={"koordinator.sh/qosClass": "LS"}
    )
    assert explain(pod, nodeslo(PROTECTING))["tiers"]["kubepods"]["memory.min"] == str(1 << 30)

    with_overhead = KATA | {"overhead": {"podFixed": {"cpu": "250m", "memory": "320Mi"}}}
    found = explain(
        batch_pod("vm", runtimeClassName="safe"), with_overhead, flags=["--kata-guest-memory=kata-qemu=2Gi"]
    )
    assert found["pods"]["default/vm"]["pod"] == {
        "cpu.shares": "768",
        "cpu.max": "75000 100000",
        "memory.max": str((256 + 2048 + 320) << 20),
    }


def test_exclusive_pods_without_a_uid_do_not_share_a_group():
    spec = {
        "resourceQOSStrategy": {
            "policies": {"cpuPolicy": "coreSched"},
            "lsClass": {"cpuQOS": {"enable": True}},
        }
    }
    pods = [service_pod(name, labels={"koordinator.sh/core-sched-policy": "exclusive"}) for name in "ab"]
    assert len({each["coreSchedGroup"] for each in explain(*pods, nodeslo(spec))["pods"].values()}) == 2


@pytest.mark.parametrize(
    ("manifests", "told"),
    [
        ([service_pod("web"), {"kind": "Service", "metadata": {"name": "s"}}], "Service s: it is left out"),
        ([service_pod("web", runtimeClassName="safe")], 'RuntimeClass "safe" is not in the files'),
        ([service_pod("web"), service_pod("web")], "it replaces an earlier pod"),
        ([nodeslo({"resourceQOSStrategy": {"lsClas": {}}})], 'did you mean "lsClass"'),
        ([service_pod("web", annotations={"koordinator.sh/memoryQOS": "{"})], "memoryQOS is ignored"),
    ],
)
def test_what_is_ignored_is_a_warning(manifests, told):
    [warning] = explain(*manifests)["warnings"]
    assert told in warning


@pytest.mark.parametrize(
    ("manifests", "told"),
    [
        ([], "nothing to explain"),
        (
            [objects.pod("web", containers=[{"name": "x", "Resources": {}}])],
            "spec.containers[0].Resources: Kub",
        ),
        ([objects.pod("web", runtimeclassname="kata")], 'write "runtimeClassName"'),
        ([NODE, NODE], "explain one node at a time"),
        (
            [{"kind": "Pod", "metadata": {"name": "web"}}],
            "Pod web: its top level: object missing required field spec",
        ),
        (
            [objects.pod("web", containers={"name": "x"})],
            "Pod web: spec.containers: expected array, got object",
        ),
        (
            [objects.pod("web", resources={"limit": {}})],
            "spec.containers[0].resources: object contains unknown field limit",
        ),
        (
            [objects.pod("web", resources={"limits": {"memory": "1GB"}})],
            'Pod web: spec.containers[0].resources.limits["memory"]: "1GB"',
        ),
        (
            [objects.pod("web", resources={"limits": {"kubernetes.io/batch-cpu": "x"}})],
            'Pod web: spec.containers[0].resources.limits["kubernetes.io/batch-cpu"]',
        ),
        ([objects.pod("web", annotations={"memory-policy.nri.io": "mode: MPOL_BIND"})], "field nodes"),
        (
            [objects.node("n", status={"allocatable": {"memory": "much"}})],
            'Node n: status.allocatable["memory"]: "much"',
        ),
        ([objects.config_map({"resource-qos-config": "{"})], "resource-qos-config: invalid JSON"),
    ],
)
def test_a_mistake_is_named(manifests, told):
    result = run(*manifests)
    assert (result.exit_code, result.stdout) == (1, "")
    assert told in result.stderr


def places(tree, path=()):
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    return [path, *(place for key, child in children for place in places(child, (*path, key)))]


WHOLE = [
    batch_pod("job", runtimeClassName="safe", priority=5000, overhead={"cpu": "1"}),
    service_pod("web") | {"status": {"qosClass": "Burstable", "containerStatuses": [{"name": "main"}]}},
    NODE,
    KATA,
    nodeslo(PROTECTING, status={"overrides": [{"field": "x"}]}),
]


@given(
    st.sampled_from(places(WHOLE)[1:]),
    st.sampled_from([None, "", "x", -1, 1.5, True, [], [None], {}, {"a": None}]),
)
def test_no_value_in_any_place_gives_a_traceback(place, value):
    holder = manifests = json.loads(json.dumps(WHOLE))
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    result = run(*manifests)
    assert result.exit_code == 0 or result.stderr.startswith("error: "), result.exception


@pytest.mark.parametrize(
    "arguments",
    [[], ["pod/web", "-f", "-"], ["deploy/web"], ["pod/"], ["pod/../x"], ["pod.yaml"], ["pod/a", "-n", ".."]],
)
def test_wrong_usage(arguments):
    assert CliRunner().invoke(app, arguments).exit_code == 2


def test_it_loads_no_client():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "cotenant",
        "explain",
        "-f",
        EXAMPLES / "kata-batch-pod.yaml",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "default/offline-job/worker" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cotenant.policy.planning.planner" in loaded
    assert not loaded & {"kopf", "kubernetes", "aiohttp"}
