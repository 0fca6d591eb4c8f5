"""One running manager, driven as a user would."""

import itertools
import json
from pathlib import Path

import pytest

from cotenant.api import keys
from tests.support import objects
from tests.support.nodeslos import dig, event_messages, set_config, wait_for_spec, writes_seen
from tests.support.waiting import eventually, holds

CASES = json.loads((Path(__file__).parent.parent / "cases/nodeslo.json").read_text())
THRESHOLD = "resourceUsedThresholdWithBE.cpuSuppressThresholdPercent"
BURST = "cpuBurstStrategy.cpuBurstPercent"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def manager(module_processes):
    return module_processes.start("manager")


@pytest.fixture
def cluster(module_hub, manager):
    set_config(module_hub, {})
    return module_hub


@pytest.fixture
def node(cluster):
    name = f"node-{next(_numbers)}"
    cluster.create(objects.node(name))
    wait_for_spec(cluster, name, {THRESHOLD: 65, BURST: 1000, "resourceQOSStrategy.beClass": None})
    yield name
    if cluster.find("Node", name):
        cluster.delete("Node", name)


def configure(cluster, threshold, burst=1000):
    set_config(
        cluster,
        {
            "resource-threshold-config": {"clusterStrategy": {"cpuSuppressThresholdPercent": threshold}},
            "cpu-burst-config": {"clusterStrategy": {"cpuBurstPercent": burst}},
        },
    )


def threshold_spec(value):
    return {"spec": {"resourceUsedThresholdWithBE": {"cpuSuppressThresholdPercent": value}}}


def manifest(name, body):
    return {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeSLO", "metadata": {"name": name}} | body


def kubectl_patch(cluster, name, patch):
    cluster.kubectl("patch", "nodeslo", name, "--type=merge", "-p", json.dumps(patch))


def status_of(cluster, name):
    return cluster.get("NodeSLO", name).get("status") or {}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(cluster, node, case):
    given = case["input"]
    cluster.patch(
        "Node", node, {"metadata": {"labels": given["nodeLabels"], "annotations": given["nodeAnnotations"]}}
    )
    # A marker shows when the config before has settled, so that no case passes on what was there anyway.
    set_config(
        cluster,
        given.get("previousData", {}) | {"system-config": {"clusterStrategy": {"schedIdleSaverWmark": 7}}},
    )
    wait_for_spec(cluster, node, {"systemStrategy.schedIdleSaverWmark": 7})
    set_config(cluster, given["data"])
    wait_for_spec(cluster, node, case["expected"] | {"systemStrategy.schedIdleSaverWmark": None})


def test_the_example_turns_memory_qos_on_and_removing_it_leaves_nothing(cluster, node):
    cluster.kubectl("apply", "-f", Path(__file__).parents[2] / "examples/memory-qos-config.yaml")
    wait_for_spec(cluster, node, {"resourceQOSStrategy": {"lsClass": {"memoryQOS": {"enable": True}}}})
    header, row = cluster.kubectl("get", "nodeslo", node).stdout.splitlines()
    assert row[header.index("LS-MEMORY-QOS") :].startswith("true")
    set_config(cluster, {})
    wait_for_spec(cluster, node, {"resourceQOSStrategy": {}})


def test_kubectl_explain_gives_meaning_and_range(cluster):
    path = "nodeslo.spec.resourceQOSStrategy.lsClass.memoryQOS.minLimitPercent"
    text = " ".join(eventually(lambda: cluster.kubectl("explain", path).stdout).split())
    assert "never reclaimed" in text
    assert "From 0 to 100" in text


def test_a_deleted_nodeslo_comes_back_and_goes_with_its_node(cluster, node):
    first = cluster.get("NodeSLO", node)["metadata"]
    assert [owner["uid"] for owner in first["ownerReferences"]] == [
        cluster.get("Node", node)["metadata"]["uid"]
    ]
    cluster.delete("NodeSLO", node)
    assert wait_for_spec(cluster, node, {THRESHOLD: 65})["metadata"]["uid"] != first["uid"]
    cluster.delete("Node", node)
    eventually(lambda: cluster.find("NodeSLO", node) is None)


def test_a_node_follows_its_labels_and_annotation(cluster, node):
    entry = {"nodeSelector": {"matchLabels": {"pool": "batch"}}, "cpuSuppressThresholdPercent": 90}
    set_config(cluster, {"resource-threshold-config": {"nodeStrategies": [entry]}})
    cluster.kubectl("label", "node", node, "pool=batch")
    wait_for_spec(cluster, node, {THRESHOLD: 90})
    cluster.kubectl("annotate", "node", node, f"{keys.NETWORK_BANDWIDTH}=25G")
    wait_for_spec(cluster, node, {"systemStrategy.totalNetworkBandwidth": "25G"})
    cluster.kubectl("annotate", "node", node, "--overwrite", f"{keys.NETWORK_BANDWIDTH}=fast")
    wait_for_spec(cluster, node, {"systemStrategy.totalNetworkBandwidth": "0", THRESHOLD: 90})
    [message] = eventually(lambda: event_messages(cluster, "InvalidField", node))
    assert keys.NETWORK_BANDWIDTH in message
    assert '"fast" is not a quantity' in message


@pytest.mark.parametrize(
    ("way", "owner"),
    [
        ("edit", "kubectl-edit"),
        ("patch", "kubectl-patch"),
        ("apply", "kubectl-client-side-apply"),
        ("server-side", "kubectl"),
        ("argo", "argocd-controller"),
    ],
)
def test_an_override_lasts_until_it_is_removed(cluster, node, way, owner):
    wanted = manifest(node, threshold_spec(42))
    if way == "edit":
        editor = "sed -i s/cpuSuppressThresholdPercent:.65/cpuSuppressThresholdPercent:\\x2042/"
        cluster.kubectl(
            "edit", "nodeslo", node, env={"KUBE_EDITOR": editor.replace("\\", "\\\\"), "SHELL": "/bin/sh"}
        )
    elif way == "patch":
        kubectl_patch(cluster, node, threshold_spec(42))
    elif way == "argo":
        cluster.apply(wanted, field_manager=owner)
    else:
        cluster.kubectl(
            "apply", "-f", "-", *(["--server-side", "--force-conflicts"] * (way != "apply")), stdin=wanted
        )
    configure(cluster, threshold=50, burst=500)
    wait_for_spec(cluster, node, {THRESHOLD: 42, BURST: 500})
    eventually(
        lambda: (
            status_of(cluster, node)
            == {"overrides": [{"field": THRESHOLD, "manager": owner}], "overrideCount": 1}
        )
    )

    kubectl_patch(cluster, node, threshold_spec(None))
    wait_for_spec(cluster, node, {THRESHOLD: 50})
    eventually(lambda: status_of(cluster, node) == {})


def test_an_override_in_a_block_outlives_the_blocks_removal_from_the_config(cluster, node):
    set_config(
        cluster, {"resource-qos-config": {"clusterStrategy": {"beClass": {"memoryQOS": {"enable": True}}}}}
    )
    wait_for_spec(cluster, node, {"resourceQOSStrategy.beClass.memoryQOS.enable": True})
    kubectl_patch(
        cluster, node, {"spec": {"resourceQOSStrategy": {"beClass": {"memoryQOS": {"wmarkRatio": 80}}}}}
    )
    set_config(cluster, {})
    wait_for_spec(cluster, node, {"resourceQOSStrategy": {"beClass": {"memoryQOS": {"wmarkRatio": 80}}}})


def test_no_edit_is_lost_while_the_config_keeps_changing(cluster, node):
    for value in range(20, 45):
        configure(cluster, threshold=value + 30, burst=value)
        cluster.patch("NodeSLO", node, threshold_spec(value), fieldManager="kubectl-patch")
        assert dig(wait_for_spec(cluster, node, {BURST: value})["spec"], THRESHOLD) == value
        cluster.patch("NodeSLO", node, threshold_spec(None), fieldManager="kubectl-patch")


def test_an_override_that_breaks_a_pair_is_named(cluster, node):
    kubectl_patch(cluster, node, {"spec": {"resourceUsedThresholdWithBE": {"memoryEvictLowerPercent": 80}}})
    [message] = eventually(lambda: event_messages(cluster, "InvalidField", node))
    assert "memoryEvictLowerPercent: 80 is not below memoryEvictThresholdPercent, which is 70" in message


def test_another_tools_fields_are_taken_over_and_its_extensions_kept(cluster, node):
    patch = threshold_spec(11)
    patch["spec"] |= {
        "resourceQOSStrategy": {"beClass": {"cpuQOS": {"enable": True}}},
        "extensions": {"theirs": {"a": 1}},
    }
    cluster.patch("NodeSLO", node, patch, fieldManager="velero-server")
    expected = {THRESHOLD: 65, "resourceQOSStrategy": {}, "extensions": {"theirs": {"a": 1}}}
    nodeslo = wait_for_spec(cluster, node, expected)
    [theirs] = [
        entry for entry in nodeslo["metadata"]["managedFields"] if entry["manager"] == "velero-server"
    ]
    assert list(theirs["fieldsV1"]["f:spec"]) == ["f:extensions"]
    [message] = eventually(lambda: event_messages(cluster, "FieldsTakenOver", node))
    assert "velero-server" in message
    assert THRESHOLD in message


def test_a_field_that_nobody_owns_is_removed(cluster, node):
    nodeslo = wait_for_spec(cluster, node, {})
    cluster.patch(
        "NodeSLO",
        node,
        {"spec": {"systemStrategy": {"minFreeKbytesFactor": 9}}},
        fieldManager="kubectl-patch",
    )
    cluster.patch("NodeSLO", node, {"metadata": {"managedFields": [{}]}})
    eventually(lambda: cluster.get("NodeSLO", node)["spec"] == nodeslo["spec"])


def test_each_mistake_gets_an_event_and_other_keys_still_apply(cluster, node, manager):
    configure(cluster, threshold=30)
    wait_for_spec(cluster, node, {THRESHOLD: 30})
    bad = {"cpuSuppressThresholdPercent": 140, "enable": "yes"}
    burst = "clusterStrategy:\n  cpuBurstPercent: 200\n  polcy: auto\n"
    set_config(cluster, {"resource-threshold-config": {"clusterStrategy": bad}, "cpu-burst-config": burst})
    wait_for_spec(cluster, node, {THRESHOLD: 30, BURST: 200})
    for reason, words in [
        (
            "SLOCfgUnmarshalFailed",
            "resource-threshold-config: clusterStrategy.cpuSuppressThresholdPercent: 140 is above 100",
        ),
        ("SLOCfgUnmarshalFailed", 'clusterStrategy.enable: "yes" has the wrong type'),
        ("ConfigWarning", 'clusterStrategy.polcy: unknown field, which is ignored; did you mean "policy"?'),
    ]:
        eventually(lambda reason=reason, words=words: words in "\n".join(event_messages(cluster, reason)))
    assert manager.metric("cotenant_config_errors", key="resource-threshold-config") == 2


def test_entries_that_meet_on_a_node_are_reported_and_the_first_applies(cluster, node):
    entries = [
        {"name": "ssd", "nodeSelector": {"matchLabels": {"disk": "ssd"}}, "cpuBurstPercent": 111},
        {"name": "big", "nodeSelector": {"matchLabels": {"size": "big"}}, "cpuBurstPercent": 222},
    ]
    set_config(cluster, {"cpu-burst-config": {"nodeStrategies": entries}})
    cluster.kubectl("label", "node", node, "disk=ssd", "size=big")
    wait_for_spec(cluster, node, {BURST: 111})
    words = f'nodeStrategies[0] ("ssd") and nodeStrategies[1] ("big") both match Node {node}'
    eventually(lambda: words in "\n".join(event_messages(cluster, "EntriesOverlap")))


def test_deleting_the_configmap_brings_the_defaults(cluster, node):
    configure(cluster, threshold=30)
    wait_for_spec(cluster, node, {THRESHOLD: 30})
    cluster.delete("ConfigMap", keys.CONFIG_MAP, namespace=cluster.namespace)
    wait_for_spec(cluster, node, {THRESHOLD: 65})
    cluster.create(objects.config_map({}))


def test_nothing_is_written_when_nothing_changes_not_even_by_a_restart(cluster, node, manager):
    qos = {"lsClass": {"networkQOS": {"egressLimit": "50M"}, "memoryQOS": {}, "typo": 1}}
    apps = [{"name": "sshd", "strategy": {}, "cgroupPath": {}}]
    set_config(
        cluster,
        {"resource-qos-config": {"clusterStrategy": qos}, "host-application-config": {"applications": apps}},
    )
    kubectl_patch(cluster, node, threshold_spec(42))
    wait_for_spec(
        cluster, node, {"resourceQOSStrategy.lsClass.networkQOS.ingressLimit": 100, "hostApplications": apps}
    )
    eventually(
        lambda: status_of(cluster, node) and "typo" in "".join(event_messages(cluster, "ConfigWarning"))
    )
    eventually(lambda: manager.metric("cotenant_queue_depth") == 0)
    watched = ("nodeslos", "configmaps", "events", "secrets")
    before = writes_seen(cluster, *watched)

    passes = manager.metric("cotenant_reconciles_total", queue="nodeslo")
    cluster.kubectl("label", "node", node, "unrelated=1")
    eventually(lambda: manager.metric("cotenant_reconciles_total", queue="nodeslo") > passes)
    manager.restart()
    eventually(lambda: manager.metric("cotenant_reconciles_total", queue="nodeslo", result="done"))
    holds(lambda: writes_seen(cluster, *watched) == before, seconds=3, interval=1)


def test_watched_objects_get_no_marks(cluster, node):
    configure(cluster, threshold=31)
    nodeslo = wait_for_spec(cluster, node, {THRESHOLD: 31})
    config_map = cluster.get("ConfigMap", keys.CONFIG_MAP, namespace=cluster.namespace)
    for obj in (cluster.get("Node", node), config_map, nodeslo):
        assert not {"annotations", "finalizers"} & obj["metadata"].keys()
