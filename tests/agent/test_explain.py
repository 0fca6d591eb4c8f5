"""`cotenant explain` for pods and nodes: a real agent and API server, and a stand-in for the kubelet between them."""

import json
import socket

import pytest

from cotenant.sandbox.children import LOOPBACK, free_port
from tests.support import objects
from tests.support.agents import GIB, AgentNode, batch_pod, service_pod
from tests.support.cluster import Cluster
from tests.support.commands import as_seen, cotenant, on_terminal
from tests.support.fixture_node import FixtureNode
from tests.support.kubelet import Kubelet
from tests.support.lending import report
from tests.support.nodeslos import set_config
from tests.support.processes import render
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
CLUSTER = {"enable": True, "minLimitPercent": 50, "lowLimitPercent": 60}
QOS = {
    "clusterStrategy": {"lsClass": {"memoryQOS": CLUSTER}},
    "nodeStrategies": [
        {
            "name": "fast",
            "nodeSelector": {"matchLabels": {"pool": "a"}},
            "lsClass": {"memoryQOS": {"lowLimitPercent": 75}},
        }
    ],
}
MEMORY = CLUSTER | {"lowLimitPercent": 75, "oomKillGroup": 1}
OVERRIDE = {"field": "resourceQOSStrategy.lsClass.memoryQOS.oomKillGroup", "manager": "kubectl-edit"}
SPEC = {
    "resourceQOSStrategy": {"lsClass": {"memoryQOS": MEMORY}},
    "systemStrategy": {"watermarkScaleFactor": 150},
}


@pytest.fixture(scope="module")
def node(module_hub, module_processes):
    with FixtureNode() as host, Kubelet(module_hub.plane, free_port()) as kubelet:
        host.runtime.start()
        host.write_proc("sys/vm/watermark_scale_factor", "10")
        node = AgentNode(module_hub, module_processes, host, "worker")
        node.kubelet = kubelet
        module_hub.patch("Node", "worker", {"metadata": {"labels": {"pool": "a"}}})
        module_hub.patch("Node", "worker", {"status": kubelet.node_status}, subresource="status")
        set_config(module_hub, {"resource-qos-config": QOS, "colocation-config": {"enable": True}})
        node.set_spec(SPEC)
        module_hub.patch("NodeSLO", "worker", {"status": {"overrides": [OVERRIDE]}}, subresource="status")

        flag = f"--explain-port={kubelet.pod_port}"
        node.start(flag)
        [daemons] = [each for each in render(module_hub.namespace).objects if each["kind"] == "DaemonSet"]
        template = daemons["spec"]["template"]
        pod = objects.pod(
            "agent", namespace=module_hub.namespace, labels=template["metadata"]["labels"], nodeName="worker"
        )
        pod["spec"]["containers"][0]["args"] = [*template["spec"]["containers"][0]["args"], flag]
        module_hub.create(pod)
        running = {"status": {"phase": "Running"}}
        module_hub.patch("Pod", "agent", running, namespace=module_hub.namespace, subresource="status")

        node.web = node.run(
            service_pod("web", annotations={"koordinator.sh/memoryQOS": '{"throttlingPercent": 50}'})
        )
        node.wait_for(node.web.cgroups["main"], {"memory.high": str(GIB * 3 // 2)})
        node.wait_for_rounds(2)  # The answers come from the last finished round.
        yield node


def explain(node, *arguments, kubeconfig=None):
    return cotenant("explain", *arguments, "--kubeconfig", kubeconfig or node.cluster.kubeconfig)


def rows(done, owner):
    found = [each for each in json.loads(done.stdout)["settings"] if each["owner"] == owner]
    return {each["name"]: tuple(map(each.get, ("wanted", "actual", "state", "source"))) for each in found}


def test_a_pod_shows_wanted_actual_and_source(node):
    done = explain(node, "pod/web", "-o", "json")
    assert (done.returncode, done.stderr) == (0, "")
    assert rows(done, "default/web/main") == {
        "memory.min": ("536870912", "536870912", "InEffect", "cluster"),
        "memory.low": ("805306368", "805306368", "InEffect", "node strategy"),
        "memory.high": ("1610612736", "1610612736", "InEffect", "annotation"),
        "memory.oom.group": ("1", "1", "InEffect", "override"),
        "memory.wmark_ratio": ("95", None, "Emulated", "default"),
        "memory.wmark_scale_factor": ("20", None, "Emulated", "default"),
        "memory.wmark_min_adj": ("-25", None, "Emulated", "default"),
    }


def test_the_actual_value_comes_from_the_file_and_one_that_differs_fails_the_command(node):
    policy = {"memory-policy.nri.io": "{mode: MPOL_BIND, nodes: 1}"}
    job = node.run(batch_pod("job", annotations=policy))
    node.wait_for(job.cgroups["main"], {"cpu.weight": "20"})
    node.wait_for_rounds(2)
    node.host.write(job.cgroups["main"], "cpu.weight", "59")  # A newer runtime's, which the agent accepts.
    node.host.write_proc("4194304/numa_maps", "55d0c0a00000 default file=/bin/sleep")
    node.host.write(job.cgroups["main"], "cgroup.procs", "4194304")
    done = explain(node, "pod", "job", "-n", "default")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[0] == "OBJECT SETTING WANTED ACTUAL STATE SOURCE RULE"
    assert "default/job/main cpu.shares 512 weight 59 InEffect pod spec the batch-cpu request" in lines
    assert (
        "default/job/main memoryPolicy bind:1 default Differs annotation as set (memory-policy.nri.io)"
        in lines
    )
    assert done.returncode == 1
    node.remove(job)


def test_a_terminal_gets_a_table_of_its_width(node):
    code, written = on_terminal("explain", "pod/web", "--kubeconfig", node.cluster.kubeconfig, columns=140)
    assert code == 0
    assert "\x1b[32mInEffect" in written
    assert max(map(len, as_seen(written).splitlines())) <= 140


def test_a_node_shows_tiers_kernel_settings_fields_and_capacity(node):
    nodemetric = {
        "apiVersion": "slo.koordinator.sh/v1alpha1",
        "kind": "NodeMetric",
        "metadata": {"name": "worker"},
    }
    node.cluster.create(nodemetric | {"spec": {}})
    report(node.cluster, "worker", system_cores=0)
    eventually(lambda: (node.host.root / "proc/sys/vm/watermark_scale_factor").read_text() == "150")
    done = explain(node, "node/worker", "-o", "json")
    assert (done.returncode, done.stderr) == (0, "")
    assert rows(done, "burstable")["memory.min"] == ("536870912", "536870912", "InEffect", "pod spec")
    assert rows(done, "node") == {"vm.watermark_scale_factor": ("150", "150", "InEffect", "NodeSLO")}
    found = json.loads(done.stdout)
    assert {each["source"] for each in found["spec"]} == {"cluster", "node strategy", "override", "NodeSLO"}
    cpu = found["capacity"]["kubernetes.io/batch-cpu"]
    assert cpu["amount"] == sum(term["amount"] for term in cpu["terms"])
    assert [term["amount"] for term in cpu["terms"][:2]] == [4000, -1600]
    text = explain(node, "node/worker").stdout
    assert all(word in text for word in ("memoryProtection", "node strategy fast", "-1600m"))


def test_only_who_may_forward_a_port_gets_an_answer_and_no_token_reaches_the_node(node, tmp_path):
    cluster = node.cluster
    account = {"kind": "ServiceAccount", "name": "viewer", "namespace": cluster.namespace}

    def grant(name, verbs, resources):
        role = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        rule = {"apiGroups": ["*"], "verbs": verbs, "resources": resources}
        cluster.create(role | {"kind": "ClusterRole", "rules": [rule]})
        reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        cluster.create(role | {"kind": "ClusterRoleBinding", "roleRef": reference, "subjects": [account]})

    metadata = {"name": "viewer", "namespace": cluster.namespace}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    grant("read", ["get", "list"], ["pods", "nodes", "nodeslos", "configmaps"])
    token = cluster.token("viewer")
    eventually(lambda: Cluster(cluster.plane, token=token).get("Pod", "web"))
    kubeconfig = cluster.plane.write_kubeconfig(tmp_path / "viewer", token=token)
    node.kubelet.headers.clear()
    done = explain(node, "pod/web", "-o", "json", kubeconfig=kubeconfig)
    assert (done.returncode, node.kubelet.headers) == (1, [])
    assert 'cannot get resource "pods/portforward"' in done.stderr
    assert rows(done, "default/web/main")["memory.min"] == ("536870912", None, None, "cluster")

    grant("forward", ["get", "create"], ["pods/portforward"])
    eventually(lambda: explain(node, "pod/web", kubeconfig=kubeconfig).returncode == 0)
    [headers] = node.kubelet.headers
    assert "Authorization" not in headers
    assert token not in str(headers)


def test_the_agent_listens_on_one_loopback_address_alone(node):
    with open(f"/proc/{node.agent.pid}/net/tcp") as table:
        sockets = [line.split() for line in table]
    port = f":{node.kubelet.pod_port:04X}"
    assert [each[1] for each in sockets if each[1].endswith(port) and each[3] == "0A"] == [f"0100007F{port}"]


@pytest.mark.parametrize(
    "line",
    [b"GET / HTTP/1.1", b'{"version": 2}', b"[" * 4000, b"x" * 5000],
    ids=["HTTP", "later", "deep", "long"],
)
def test_a_question_that_the_agent_does_not_understand_is_refused(node, line):
    with socket.create_connection((LOOPBACK, node.kubelet.pod_port), timeout=60) as connection:
        connection.sendall(line + b"\n")
        assert b"does not understand" in connection.makefile("rb").readline()


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        (None, 'pods "other" not found'),
        ({}, "it is on no node yet"),
        ({"nodeName": "bare"}, "no agent runs on node bare"),
    ],
    ids=["missing", "unscheduled", "no agent"],
)
def test_a_pod_that_cannot_be_explained_says_why(node, spec, told):
    if spec is not None:
        node.cluster.create(objects.pod("other", **spec))
    done = explain(node, "pod/other")
    if spec is not None:
        node.cluster.delete("Pod", "other")
    assert (done.returncode, done.stdout) == (1, "")
    assert told in done.stderr


def test_without_an_agent_a_pod_is_planned_by_the_installed_flags(node):
    cluster = node.cluster
    [daemons] = [each for each in render(cluster.namespace).objects if each["kind"] == "DaemonSet"]
    daemons["spec"]["template"]["spec"]["containers"][0]["args"] += [
        "--kata-handler=vm",
        "--kata-guest-memory=vm=2Gi",
    ]
    created = [
        daemons,
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm"},
        {
            "apiVersion": "slo.koordinator.sh/v1alpha1",
            "kind": "NodeSLO",
            "metadata": {"name": "lone"},
            "spec": {},
        },
        batch_pod("guest", kata_handler="vm", nodeName="lone", runtimeClassName="vm"),
    ]
    for each in created:
        cluster.create(each)
    done = explain(node, "pod/guest", "-o", "json")
    assert "no agent runs on node lone" in done.stderr
    assert rows(done, "default/guest")["memory.max"][0] == str(2 * GIB + (256 << 20))


def test_a_port_that_the_kubelet_cannot_reach_is_told_in_its_words(node, monkeypatch):
    monkeypatch.setattr(node.kubelet, "pod_port", 0)
    done = explain(node, "node/worker")
    assert "cannot ask the agent of node worker: error forwarding port: connection refused" in done.stderr
    assert (done.returncode, "FEATURE" in done.stdout) == (1, True)
