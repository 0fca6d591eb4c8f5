import json

import pytest

from cotenant.sandbox.errors import SandboxError
from e2e.lab.host import CHECKOUT, run
from e2e.support import release
from e2e.support.cluster import NAMESPACE, get, kubectl, settles, the_node


@pytest.mark.cgroup_v1_too
@pytest.mark.parametrize("component", ["manager", "webhook", "fleet", "agent"])
def test_each_process_is_ready_under_its_own_account(component):
    pod = release.pod_of(component)
    assert pod["spec"]["serviceAccountName"] == f"cotenant-{component}"
    assert pod["status"]["containerStatuses"][0]["ready"]
    assert "forbidden" not in kubectl("logs", "-n", NAMESPACE, pod["metadata"]["name"]).lower()


def test_helm_test_passes():
    assert "Succeeded" in release.helm("test", release.NAME, "--timeout=10m")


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
