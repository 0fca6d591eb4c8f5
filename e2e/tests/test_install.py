import json

import pytest

from cotenant.sandbox.errors import SandboxError
from e2e.lab.host import CHECKOUT, run
from e2e.support import release
from e2e.support.cluster import NAMESPACE, apply, get, kubectl, settles, the_node


@pytest.mark.varies_with("cgroup v1")
@pytest.mark.parametrize("component", ["manager", "webhook", "fleet", "agent"])
def test_each_process_is_ready_under_its_own_account(component):
    pod = release.pod_of(component)
    assert pod["spec"]["serviceAccountName"] == f"cotenant-{component}"
    assert pod["status"]["containerStatuses"][0]["ready"]
    assert "forbidden" not in kubectl("logs", "-n", NAMESPACE, pod["metadata"]["name"]).lower()


def test_the_agent_is_the_last_to_starve_or_die(node):
    reading, agent = node.read(), release.agent_container()
    assert int(node.run(f"cat /proc/{min(reading.threads[agent])}/oom_score_adj")) == -997
    assert reading.limits(agent)[0] is None
    assert int(reading.files[agent.partition("/")[0]]["cpu.weight"]) >= 8  # 200m.


def test_helm_test_passes():
    assert "Succeeded" in release.helm("test", release.NAME, "--timeout=10m")


def test_the_agents_token_writes_only_for_its_own_node(node, tmp_path):
    volumes = f"/var/lib/kubelet/pods/{release.pod_of('agent')['metadata']['uid']}/volumes"
    config = json.loads(kubectl("config", "view", "--minify", "--raw", "--output=json"))
    config["users"][0]["user"] = {"token": node.run(f"cat {volumes}/*projected/*/token")}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    as_agent = (f"--kubeconfig={tmp_path / 'kubeconfig'}", "--dry-run=server")

    def nodeslo(**metadata):
        return {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeSLO", "metadata": metadata}

    def write_status(name):
        apply_status = ("apply", "--server-side", "--force-conflicts", "--subresource=status", "--filename=-")
        kubectl(*as_agent, *apply_status, stdin=nodeslo(name=name) | {"status": {"observedGeneration": 1}})

    own = the_node()["metadata"]["name"]
    write_status(own)
    # The finalizer keeps it from the manager, which deletes a NodeSLO that has no Node.
    apply(nodeslo(name="elsewhere", finalizers=["cotenant.dev/test"]))
    try:
        with pytest.raises(SandboxError, match=f"the agent of node {own} may write only"):
            write_status("elsewhere")
    finally:
        kubectl("patch", "nodeslo", "elsewhere", "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
        kubectl("delete", "nodeslo", "elsewhere", "--ignore-not-found")
    with pytest.raises(SandboxError, match="Forbidden"):
        kubectl(*as_agent, "delete", "pod", "service")


def test_the_example_config_reaches_the_node(configure):
    kubectl("apply", "-f", CHECKOUT / "examples/memory-qos-config.yaml")

    def only_the_watermarks_are_on():
        assert "memoryProtection" not in release.features()
        assert release.states("wmarkRatio", "wmarkMinAdj") == ("Emulated", "Emulated")

    settles(only_the_watermarks_are_on)


def test_a_bad_config_is_refused(configure):
    with pytest.raises(SandboxError, match=r"minLimitPercent.*140"):
        configure({"lsClass": {"memoryQOS": {"enable": True, "minLimitPercent": 140}}})


def test_explain_foretells_what_the_kernel_holds(all_is_right, tmp_path):
    reading = all_is_right()
    objects = [*get("pods,runtimeclasses,nodeslos")["items"], the_node()]
    (tmp_path / "objects.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    plans = json.loads(run("cotenant", "explain", "-f", tmp_path / "objects.yaml", "-o", "json"))["pods"]

    compared = set()
    for pod in ("service", "job"):
        plan = plans[f"default/{pod}"]
        for cgroup, planned in ((pod, plan["pod"]), (f"{pod}/main", plan["containers"]["main"])):
            # The runtime chooses the weight.
            for name in (planned.keys() & reading.files[cgroup].keys()) - {"cpu.weight"}:
                assert reading.files[cgroup][name] == planned[name], (cgroup, name)
                compared.add(name)
    assert compared >= {"memory.min", "memory.low", "memory.high", "memory.max", "cpu.max"}
