"""The commands of docs/takeover.md, as they stand there, against a release that owns Koordinator's objects."""

import json
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from cotenant.api import keys
from cotenant.sandbox.release import chart_path
from tests.chart.releases import inventory
from tests.support.waiting import eventually

RIVAL = Path(__file__).parent / "rival"
GUIDE = Path(__file__).parents[2] / "docs" / "takeover.md"
# The rival passes an out-of-range value on, and Cotenant will not take it.
USERS_KEYS = {
    "colocation-config": '{"enable": true, "cpuReclaimThresholdPercent": 42}',  # The rival's chart has it too.
    "resource-qos-config": '{"clusterStrategy": {"lsClass": {"memoryQOS": {"enable": true}}}}',
    "cpu-burst-config": '{"clusterStrategy": {"policy": "auto", "sharePoolThresholdPercent": 500}}',
}
RIVALS_SPEC = {
    "resourceUsedThresholdWithBE": {"enable": True, "cpuSuppressThresholdPercent": 51},
    "resourceQOSStrategy": {"lsClass": {"memoryQOS": {"enable": True}}},
    "cpuBurstStrategy": {"policy": "auto"},
    "extensions": {"vendor": {"x": 1}},
}


@pytest.fixture
def rival(member, nodes, request):
    member.helm("install", "koordinator", RIVAL, "-n", "default", "--wait", *getattr(request, "param", ()))
    member.kubectl(
        "-n", member.namespace, "patch", "configmap", keys.CONFIG_MAP, "-p", json.dumps({"data": USERS_KEYS})
    )
    for kind in ("NodeSLO", "NodeMetric"):
        for node in "ab":
            obj = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": kind, "metadata": {"name": node}}
            member.create(obj | {"spec": RIVALS_SPEC}, fieldManager="koord-manager")


@pytest.fixture
def follow(member, tmp_path):
    """Runs the shell blocks under one heading of the guide."""
    (tmp_path / "charts").symlink_to(chart_path().parent)
    shutil.copytree(RIVAL, tmp_path / "koordinator")
    (tmp_path / "my-values.yaml").write_text("{manager: {replicas: 1}, webhook: {replicas: 1}}")

    def run(heading):
        section = GUIDE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
        script = "".join(map(textwrap.dedent, re.findall(r"```sh\n(.*?) *```", section, re.DOTALL)))
        assert script
        done = subprocess.run(
            ["bash", "-exc", script], cwd=tmp_path, env=member.environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    return run


def shared_objects(cluster):
    return [
        cluster.get("ConfigMap", keys.CONFIG_MAP, namespace=cluster.namespace),
        cluster.get("CustomResourceDefinition", "nodeslos.slo.koordinator.sh"),
        cluster.get("PriorityClass", "koord-batch"),
        *(obj for kind in ("NodeSLO", "NodeMetric", "Node") for obj in cluster.list(kind)),
    ]


def apps(cluster):
    return sorted(filter(None, (pod["metadata"]["labels"].get("koord-app") for pod in cluster.list("Pod"))))


def history(cluster, kind, name):
    """Yield every version that an object has had, from the newest."""
    found = [cluster.get(kind, name)]
    while found:
        yield found[0]
        earlier = int(found[0]["metadata"]["resourceVersion"]) - 1
        selector = f"metadata.name={name}"
        found = cluster.list(
            kind, fieldSelector=selector, resourceVersion=earlier, resourceVersionMatch="Exact"
        )


def is_within(part, whole):
    if not isinstance(part, dict):
        return part == whole
    return all(key in whole and is_within(value, whole[key]) for key, value in part.items())


@pytest.mark.usefixtures("rival")
def test_observing_changes_nothing_and_reports_differences(member, nodes, follow):
    untouched, before = shared_objects(member), inventory(member)
    plain = member.helm("install", "cotenant", chart_path(), "-n", member.namespace, check=False)
    assert "invalid ownership metadata" in plain.stderr

    nodes.real |= {"manager", "webhook"}
    follow("Observe")
    eventually(lambda: "memoryEvictThresholdPercent" in nodes.log("cotenant-manager"))
    assert not member.find("MutatingWebhookConfiguration", "cotenant")
    assert shared_objects(member) == untouched

    member.helm("uninstall", "cotenant", "-n", member.namespace)
    assert shared_objects(member) == untouched
    eventually(
        lambda: inventory(member) ^ before == {"CustomResourceDefinition/memberclusters.fleet.cotenant.dev"}
    )


@pytest.mark.parametrize(
    "rival", [(), ("--server-side=false",)], ids=["by Helm 4", "as by Helm 3"], indirect=True
)
def test_the_takeover_and_the_way_back_lose_nothing_at_any_moment(member, nodes, rival, follow):
    before, pods_before, names_before = shared_objects(member), apps(member), inventory(member)
    nodes.real.add("manager")
    follow("Observe")
    follow("Take over")

    eventually(
        lambda: member.get("NodeSLO", "b")["spec"]["resourceUsedThresholdWithBE"][
            "memoryEvictThresholdPercent"
        ]
    )
    eventually(lambda: apps(member) == ["koord-scheduler"] * 2)
    assert "koordinator" not in member.helm("list", "-A", "-q").stdout.split()
    assert shared_objects(member)[0] == before[0]

    # Even without createConfigMap=false, a forced adoption leaves the rival's keys alone.
    flags = ("--reuse-values", "--set=createConfigMap=true", "--take-ownership", "--force-conflicts")
    member.helm("upgrade", "cotenant", chart_path(), "-n", member.namespace, *flags)
    assert shared_objects(member)[0] == before[0]

    follow("Go back")
    eventually(lambda: apps(member) == pods_before)
    assert {name for name in names_before if not name.startswith("Pod/")} <= inventory(member)
    after = shared_objects(member)
    assert after[0]["data"] == before[0]["data"]
    assert after[1]["spec"]["versions"] == before[1]["spec"]["versions"]
    assert [obj["metadata"]["uid"] for obj in after] == [obj["metadata"]["uid"] for obj in before]
    specs = [version["spec"] for version in history(member, "NodeSLO", "a")]
    assert specs[0] != specs[-1] == RIVALS_SPEC
    assert all(is_within(RIVALS_SPEC, spec) for spec in specs)
