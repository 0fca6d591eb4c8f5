"""The chart where a provider restricts priorities, has nodes that are no machines, or hides pods' addresses."""

import json
import shutil
from pathlib import Path

import pytest

from cotenant.sandbox.children import Children
from cotenant.sandbox.control_plane import ControlPlane
from cotenant.sandbox.release import chart_path
from tests.chart.releases import NAMESPACE, cleanup, install, uninstall
from tests.chart.simulated_nodes import SimulatedNodes
from tests.support import objects
from tests.support.cluster import Cluster, Refused
from tests.support.processes import render
from tests.support.waiting import eventually

CRITICAL = "system-node-critical"
# What GKE's refusal, "insufficient quota to match these scopes", comes from.
LIMITED_SCOPE = {
    "scopeName": "PriorityClass",
    "operator": "In",
    "values": [CRITICAL, "system-cluster-critical"],
}
QUOTAS = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [{"resource": "pods", "matchScopes": [LIMITED_SCOPE]}],
}
ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "ResourceQuota", "configuration": QUOTAS}],
}


def pods(cluster, component):
    return cluster.list("Pod", labelSelector=f"app.kubernetes.io/component={component}")


def nodes_with_an_agent(cluster):
    return sorted(pod["spec"].get("nodeName", "") for pod in pods(cluster, "agent"))


def refuses_critical_pods(cluster):
    try:
        cluster.create(objects.pod("probe", namespace=NAMESPACE, priorityClassName=CRITICAL), dryRun="All")
    except Refused as refusal:
        return "insufficient quota to match these scopes" in refusal.message
    return False


@pytest.fixture
def like_gke(tmp_path):
    (tmp_path / "admission.json").write_text(json.dumps(ADMISSION))
    with Children() as children:
        flags = {"admission-control-config-file": str(tmp_path / "admission.json")}
        plane = ControlPlane(tmp_path / "plane", children, flags=flags)
        plane.start()
        plane.wait_ready()
        cluster = Cluster(plane)
        with SimulatedNodes(cluster, children, tmp_path).running() as nodes:
            yield cluster, nodes


def test_agent_and_restore_pod_are_node_critical_where_that_needs_a_quota(like_gke):
    cluster, nodes = like_gke
    nodes.add("a")
    nodes.add("b", pool="trial")
    cluster.create(objects.namespace(NAMESPACE))
    eventually(lambda: refuses_critical_pods(cluster))
    install(cluster, {"agent": {"nodeSelector": {"pool": "trial"}}})
    (agent,) = pods(cluster, "agent")
    assert (agent["spec"]["priorityClassName"], agent["spec"]["priority"]) == (CRITICAL, 2_000_001_000)

    nodes.set_ready("b", False)  # So that the restore pod stays to be looked at.
    uninstall(cluster)
    (restore,) = pods(cluster, "restore")
    assert (restore["spec"]["priorityClassName"], restore["status"]["qosClass"]) == (CRITICAL, "Burstable")
    assert restore["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "0", "memory": "0"}

    eventually(lambda: refuses_critical_pods(cluster))  # The quota has gone with the release.
    nodes.set_ready("b", True)
    code, report = cleanup(cluster)
    assert (code, report["restored"], report["unrestored"]) == (0, ["b"], {})


def test_the_agent_keeps_off_nodes_that_are_no_machines_whatever_its_affinity(member, nodes):
    nodes.add("fargate", pool="trial", **{"eks.amazonaws.com/compute-type": "fargate"})
    nodes.add("virtual", type="virtual-kubelet")
    nodes.add("auto", **{"eks.amazonaws.com/compute-type": "auto"})
    install(member)
    assert nodes_with_an_agent(member) == ["a", "auto", "b"]

    terms = [
        {"matchExpressions": [{"key": "pool", "operator": "Exists"}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["virtual"]}]},
        {},
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    install(member, {"agent": {"affinity": {"nodeAffinity": required}}})
    eventually(lambda: nodes_with_an_agent(member) == ["a"])


def test_reused_values_of_the_first_release_get_the_defaults_of_those_added_since(member, tmp_path):
    first = shutil.copytree(chart_path(), tmp_path / "first", ignore=shutil.ignore_patterns("templates"))
    shutil.copy(Path(__file__).parent / "released-values.yaml", first / "values.yaml")
    member.helm("install", "cotenant", first, "-n", NAMESPACE, "--create-namespace")

    def upgrade(*flags):
        return member.helm("upgrade", "cotenant", chart_path(), "-n", NAMESPACE, "--reuse-values", *flags)

    def spec(kind, name):
        return member.get(kind, f"cotenant-{name}", namespace=NAMESPACE)["spec"]

    assert "--reset-then-reuse-values" in upgrade().stdout
    for kind, name in (("DaemonSet", "agent"), ("Deployment", "webhook")):
        live, fresh = spec(kind, name)["template"]["spec"], render(NAMESPACE).pod_spec(name)
        for field in ("priorityClassName", "affinity", "hostNetwork"):
            assert live.get(field) == fresh.get(field)
        for field in ("image", "args"):
            assert live["containers"][0][field] == fresh["containers"][0][field]
    assert spec("DaemonSet", "agent")["updateStrategy"]["rollingUpdate"]["maxUnavailable"] == "10%"

    upgrade(
        "--set=webhook.hostNetwork=true,webhook.port=19443,webhook.healthPort=18080",
        "--set=agent.updateStrategy.type=OnDelete,agent.priorityClassName=cotenant",
    )
    webhook = spec("Deployment", "webhook")
    pod = webhook["template"]["spec"]
    assert (pod["hostNetwork"], webhook["strategy"]["rollingUpdate"]["maxUnavailable"]) == (True, 1)
    (container,) = pod["containers"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    assert ports == {"https": 19443, "metrics": 18080}
    assert {"--listen=:19443", "--health-address=:18080"} <= set(container["args"])
    assert spec("DaemonSet", "agent")["updateStrategy"]["type"] == "OnDelete"
    assert not member.list("ResourceQuota")
