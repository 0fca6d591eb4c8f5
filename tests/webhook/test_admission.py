"""Pods and configs through a real API server, the chart's registrations and the webhook process."""

import json
from pathlib import Path

import pytest

from tests.support import objects
from tests.support.cluster import Refused
from tests.webhook import pods
from tests.webhook.pods import CPU, MEMORY, OURS, POLICY, QOS, THEIRS, batch_pod, container, pod, vm_size

ROOT = Path(__file__).parents[2]
SIZED = ("100000", "400000", "4294967296")
FORGED_SIZE = {pods.PERIOD: "1", pods.QUOTA: "9999999", pods.VM_MEMORY: "999999999999"}


@pytest.fixture(scope="module")
def webhook(module_processes):
    return module_processes.start_admission("--kata-handler", "rund")[1]


@pytest.fixture
def cluster(module_hub, webhook):
    yield module_hub
    assert webhook.metric("cotenant_webhook_requests_total", outcome="failed") == 0


def runtime_class(cluster, handler, **fields):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"generateName": "class-"}}
    return cluster.create({**kind, "handler": handler, **fields})["metadata"]["name"]


def annotate(cluster, stored, annotations):
    return cluster.patch("Pod", stored["metadata"]["name"], {"metadata": {"annotations": annotations}})


def recorded(stored, key=THEIRS):
    return json.loads(stored["metadata"].get("annotations", {}).get(key, "null"))


def test_the_kata_example_is_renamed_classed_and_sized(cluster):
    applied = cluster.kubectl("apply", "-f", ROOT / "examples/kata-batch-pod.yaml")
    assert (
        "Warning: koordinator.sh/batch-cpu is deprecated; it was changed to kubernetes.io/" in applied.stderr
    )
    stored = cluster.get("Pod", "offline-job")
    amounts = {"limits": {CPU: "4k", MEMORY: "4Gi"}, "requests": {CPU: "4k", MEMORY: "4Gi"}}
    assert stored["spec"]["containers"][0]["resources"] == amounts
    assert stored["metadata"]["labels"] == {QOS: "BE", pods.PRIORITY: "koord-batch"}
    assert recorded(stored) == {"containers": {"worker": amounts}}
    assert recorded(stored, OURS) == {"version": 1, "kataHandler": "kata"}
    assert vm_size(stored) == SIZED


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_a_manifest_with_old_names_can_be_applied_again(cluster, flags):
    old = container(limits={pods.OLD_CPU: "4000", pods.OLD_MEMORY: "4Gi"})
    manifest = pod(old) | {"metadata": {"name": f"again-{len(flags)}"}}
    cluster.kubectl("apply", *flags, "-f", "-", stdin=manifest)
    before = cluster.get("Pod", manifest["metadata"]["name"])
    cluster.kubectl("apply", *flags, "-f", "-", stdin=manifest)
    assert cluster.get("Pod", manifest["metadata"]["name"])["spec"] == before["spec"]

    old["resources"] = container(limits={pods.OLD_CPU: "8000", pods.OLD_MEMORY: "4Gi"})["resources"]
    changed = cluster.kubectl("apply", *flags, "-f", "-", stdin=manifest, check=False)
    assert "pod updates may not change" in changed.stderr


@pytest.mark.parametrize(
    ("handler", "size"), [("kata-qemu", SIZED), ("rund", SIZED), ("runsc", (None, None, None))]
)
def test_the_handler_decides_and_not_the_name(cluster, handler, size):
    assert vm_size(cluster.create(batch_pod(runtimeClassName=runtime_class(cluster, handler)))) == size


def test_init_containers_and_sidecars_size_the_vm_and_overhead_is_only_recorded(cluster):
    overhead = {"cpu": "250m", "memory": "320Mi"}
    name = runtime_class(cluster, "kata", overhead={"podFixed": overhead})
    init = [
        container("setup", {CPU: "2k", MEMORY: "1Gi"}),
        container("proxy", {CPU: "500", MEMORY: "1Gi"}, restartPolicy="Always"),
    ]
    main = container(limits={CPU: "1k", MEMORY: "1Gi"})
    stored = cluster.create(batch_pod(main, initContainers=init, runtimeClassName=name))
    assert vm_size(stored) == ("100000", "200000", "2147483648")
    assert list(recorded(stored)["containers"]) == ["main"]
    assert recorded(stored, OURS)["overhead"] == stored["spec"]["overhead"] == overhead
    assert [each.get("sidecar") for each in recorded(stored, OURS)["initContainers"]] == [None, True]
    assert stored["spec"]["initContainers"][1]["restartPolicy"] == "Always"


def test_no_author_sizes_a_vm(cluster):
    name = runtime_class(cluster, "kata")
    for make, size in ((batch_pod, SIZED), (pod, (None, None, None))):
        stored = cluster.create(make(annotations=FORGED_SIZE, runtimeClassName=name))
        assert vm_size(stored) == size
        assert vm_size(annotate(cluster, stored, FORGED_SIZE)) == size


def test_a_pod_keeps_its_size_when_its_runtime_class_is_gone(cluster):
    name = runtime_class(cluster, "kata")
    stored = cluster.create(batch_pod(runtimeClassName=name))
    cluster.delete("RuntimeClass", name)
    for _ in range(5):
        assert vm_size(annotate(cluster, stored, FORGED_SIZE | {OURS: None})) == SIZED


@pytest.mark.parametrize("forged", [None, "{}", "not JSON", '{"containers": {"main": {}}}'])
def test_the_annotations_stay_true_whatever_an_update_writes(cluster, forged):
    stored = cluster.create(batch_pod(initContainers=[container("setup", {CPU: "1k"})]))
    updated = annotate(cluster, stored, {THEIRS: forged, OURS: forged, "note": "kept"})
    assert updated["metadata"]["annotations"] == stored["metadata"]["annotations"] | {"note": "kept"}
    assert updated["spec"] == stored["spec"]


def test_an_ordinary_pod_cannot_be_given_batch_figures(cluster):
    true = cluster.create(batch_pod(initContainers=[container("setup", {CPU: "1k"})]))
    updated = annotate(cluster, cluster.create(pod()), true["metadata"]["annotations"])
    assert updated["metadata"]["annotations"] == {THEIRS: "{}"}


def test_a_pod_with_no_room_for_our_annotation_is_still_admitted(cluster):
    stored = cluster.create(batch_pod(annotations={"a": "x" * (256 * 1024 - 10)}))
    assert recorded(stored) is None
    assert "leave no room" in cluster.warnings[0]


def test_an_update_of_a_megabyte_pod_is_served(cluster):
    large = container(limits={CPU: "1k"}, env=[{"name": "BIG", "value": "x" * 1_200_000}])
    stored = cluster.create(batch_pod(large))
    assert recorded(annotate(cluster, stored, {THEIRS: None})) == recorded(stored) is not None


def test_a_slip_of_units_is_admitted_with_a_warning(cluster):
    cluster.create(batch_pod(container(limits={CPU: "2"})))
    [warning] = cluster.warnings
    assert "counts milli-cores; for 2 cores write" in warning


def test_ordinary_pods_system_pods_and_other_config_maps_never_reach_us(cluster, webhook):
    calls = webhook.metric("cotenant_webhook_requests_total")
    for ordinary in (
        pod(),
        pod(container(limits={"cpu": "1", "example.com/gpu": "1"}), initContainers=[container("setup")]),
        pod(labels={QOS: "LS"}, annotations={"note": "x"}),
        pod(runtimeClassName=runtime_class(cluster, "kata")),
    ):
        annotate(cluster, cluster.create(ordinary), {"more": "y"})
    for namespace in ("kube-system", cluster.namespace):
        cluster.create(objects.pod("batch", namespace=namespace, resources={"limits": {CPU: "1k"}}))
    cluster.create(objects.config_map({"cpu-burst-config": "{"}, name="other"))
    cluster.create(objects.config_map({"cpu-burst-config": "{"}, namespace="default"))
    assert webhook.metric("cotenant_webhook_requests_total") == calls

    name = cluster.create(batch_pod())["metadata"]["name"]
    cluster.patch("Pod", name, {"status": {"phase": "Running"}}, subresource="status")
    assert webhook.metric("cotenant_webhook_requests_total", route="/mutate-pod") > 0
    assert webhook.metric("cotenant_webhook_requests_total") == calls + 1


def test_the_memory_policy_example_is_admitted_without_a_word(cluster):
    assert cluster.kubectl("apply", "-f", ROOT / "examples/memory-policy-pod.yaml").stderr == ""


@pytest.mark.parametrize("prefix", [POLICY, "memory-policy.nri.io"])
def test_an_invalid_memory_policy_is_refused_at_kubectl_apply(cluster, prefix):
    bad = objects.pod("numa", annotations={f"{prefix}/container.main": "mode: MPOL_BIND"})
    refused = cluster.kubectl("apply", "-f", "-", stdin=bad, check=False)
    assert refused.returncode == 1
    assert (
        f'Pod default/numa, container "main": annotation {prefix}/container.main, field nodes: '
        'MPOL_BIND needs at least one node; add a list such as "0,2-3"'
    ) in refused.stderr


def test_an_update_is_refused_only_for_a_policy_that_it_brings(cluster):
    name = cluster.create(pod())["metadata"]["name"]
    # The status subresource is a way in that no webhook sees, as an outage would be.
    slipped = {"metadata": {"annotations": {POLICY: "mode: MPOL_BIND"}}}
    stored = cluster.patch("Pod", name, slipped, subresource="status")
    assert annotate(cluster, stored, {"note": "x"})["metadata"]["annotations"][POLICY] == "mode: MPOL_BIND"
    for key in (POLICY, f"{POLICY}/pod"):
        with pytest.raises(Refused, match="MPOL_LOCAL takes no nodes"):
            annotate(cluster, stored, {key: "{mode: MPOL_LOCAL, nodes: 1}"})
    annotate(cluster, stored, {POLICY: "mode: MPOL_LOCAL"})
    assert "a running container keeps the policy" in cluster.warnings[0]


def test_the_config_example_is_admitted(cluster):
    cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "examples/memory-qos-config.yaml")


def test_a_bad_config_is_refused_with_every_error(cluster):
    data = {
        "resource-threshold-config": '{"clusterStrategy": {"cpuSuppressThresholdPercent": 140}}',
        "cpu-burst-config": '{"clusterStrategy": ',
    }
    refused = cluster.kubectl("apply", "-f", "-", stdin=objects.config_map(data), check=False)
    assert refused.returncode == 1
    [line] = [line for line in refused.stderr.splitlines() if line.startswith("- ") and "140" in line]
    for part in ("resource-threshold-config", "clusterStrategy.cpuSuppressThresholdPercent", "0 to 100"):
        assert part in line
    assert any(line.startswith("- ") and "invalid JSON" in line for line in refused.stderr.splitlines())


def test_a_misspelt_field_is_admitted_with_the_right_name(cluster):
    data = {"resource-threshold-config": "clusterStrategy:\n  cpuSupressPolicy: cpuset"}
    cluster.apply(objects.config_map(data), dryRun="All")
    [warning] = cluster.warnings
    assert "cpuSuppressPolicy" in warning


def test_a_key_that_kubectl_took_for_binary_is_refused(cluster):
    binary = objects.config_map({}) | {"binaryData": {"cpu-burst-config": "//57AH0A"}}
    with pytest.raises(Refused, match="cpu-burst-config: it is under binaryData"):
        cluster.apply(binary)
