"""Profiles and the rules on classes, through a real API server, the manager's entry and the webhook."""

import json
import re
import uuid
from functools import partial
from pathlib import Path

import pytest
import yaml

from cotenant.policy.admission.strategic_merge import patched_pod
from tests.support import objects
from tests.support.cluster import Refused
from tests.support.nodeslos import event_messages, writes_seen
from tests.support.waiting import eventually, holds
from tests.webhook.pods import CPU, MEMORY, OLD_CPU, PRIORITY, QOS, THEIRS, batch_pod, container, pod, vm_size

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/cases/admission.json").read_text())
KIND, REGISTRATION = "ClusterColocationProfile", "MutatingWebhookConfiguration"
ENTRY = "apply-profiles.cotenant.dev"
AS_BATCH = {"qosClass": "BE", "priorityClassName": "koord-batch"}
JOB = {"app": "job"}
NATIVE = container(limits={"cpu": "1500m", "memory": "1Gi"})


@pytest.fixture(scope="module")
def admission(module_processes):
    return module_processes.start_admission()


@pytest.fixture
def webhook(admission):
    return admission[1]


@pytest.fixture
def cluster(module_hub, webhook):
    yield module_hub
    for each in module_hub.list(KIND):
        module_hub.delete(KIND, each["metadata"]["name"])
    eventually(lambda: ENTRY not in entries(module_hub))
    assert webhook.metric("cotenant_webhook_requests_total", outcome="failed") == 0


def entries(cluster):
    return {each["name"]: each for each in cluster.get(REGISTRATION, "cotenant")["webhooks"]}


def profile(name="batch", labels=JOB, **spec):
    spec = {"selector": {"matchLabels": labels}} | spec
    return {
        "apiVersion": "config.koordinator.sh/v1alpha1",
        "kind": KIND,
        "metadata": {"name": name},
        "spec": spec,
    }


def install(cluster, *profiles):
    """Return once they are in force, which a profile that is created after them shows."""
    mark = uuid.uuid4().hex
    last = profile(f"mark-{mark}", {"mark": mark}, schedulerName=mark)
    for each in (*profiles, last):
        cluster.apply(each)
    eventually(lambda: tried(cluster, pod(labels={"mark": mark}))["spec"]["schedulerName"] == mark)


def tried(cluster, obj, namespace="default"):
    return cluster.create(obj | {"metadata": obj["metadata"] | {"namespace": namespace}}, dryRun="All")


def subset(values, expected):
    return {key: (values or {}).get(key) for key in expected}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_conformance(cluster, case):
    given, expected, namespace = case["input"], dict(case["expected"]), case["name"]
    for priority_class in given.get("priorityClasses", ()):
        cluster.apply(priority_class)
        named = pod(priorityClassName=priority_class["metadata"]["name"])
        eventually(lambda named=named: tried(cluster, named))
    cluster.create(objects.namespace(namespace, **given["namespaceLabels"]))
    if given.get("profiles"):
        install(cluster, *given["profiles"])
    new = given["pod"] | {"metadata": given["pod"]["metadata"] | {"namespace": namespace}}
    if expected.get("denied"):
        write = partial(cluster.create, new)
        if "update" in given:
            write = partial(
                cluster.patch, "Pod", write()["metadata"]["name"], given["update"], namespace=namespace
            )
        with pytest.raises(Refused, match=r"validate-pod.* denied the request"):
            write()
        return
    stored = cluster.create(new)
    metadata, spec = stored["metadata"], stored["spec"]
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    assert json.loads(metadata.get("annotations", {}).get(THEIRS, "null")) == expected.pop("annotation")
    assert {each["name"]: each["resources"] for each in containers} == expected.pop("resources")
    parts = {"labels": metadata.get("labels"), "annotations": metadata.get("annotations"), "spec": spec}
    assert {part: subset(parts[part], values) for part, values in expected.items()} == expected


def test_the_example_makes_a_batch_pod_of_an_unchanged_job(cluster):
    profile, job = (
        yaml.safe_load((ROOT / f"examples/batch-{name}.yaml").read_text()) for name in ("profile", "job")
    )
    install(cluster, profile)
    template = job["spec"]["template"]
    stored = tried(cluster, pod(labels=template["metadata"]["labels"]) | {"spec": template["spec"]})
    assert stored["spec"]["containers"][0]["resources"]["requests"] == {CPU: "500", MEMORY: "256Mi"}
    assert (stored["metadata"]["labels"][QOS], stored["spec"]["priority"]) == ("BE", 5000)
    assert cluster.warnings == []


def test_a_pod_that_matches_both_entries_gets_each_profile_once_and_is_seen_as_it_arrived(cluster):
    late = profile("late", {QOS: "BE"}, annotations={"late": "yes"})
    install(cluster, profile(labelSuffixes={"name": "-x"}), late)
    stored = tried(cluster, pod(container(limits={OLD_CPU: "1k"}), labels=JOB | {"name": "a"}))
    assert stored["metadata"]["labels"] == JOB | {"name": "a-x", QOS: "BE", PRIORITY: "koord-batch"}
    assert list(stored["metadata"]["annotations"]) == [THEIRS]


def test_overhead_stays_native_and_a_kata_vm_is_sized_from_the_translated_amounts(cluster):
    overhead = {"cpu": "250m", "memory": "320Mi"}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}}
    cluster.create(runtime | {"handler": "kata", "overhead": {"podFixed": overhead}})
    install(cluster, profile(**AS_BATCH))
    stored = tried(cluster, pod(NATIVE, labels=JOB, runtimeClassName="vm"))
    assert (stored["spec"]["overhead"], vm_size(stored)) == (overhead, ("100000", "150000", "1073741824"))


def test_pods_that_no_profile_can_match_never_reach_the_webhook(cluster, webhook):
    cluster.create(objects.namespace("lends", tier="batch"))
    cluster.create(objects.namespace("operators", tier="batch", **{"control-plane": "x"}))
    tier = {"key": "tier", "operator": "In", "values": ["batch"]}
    name = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["lends"]}
    not_pinned = {"matchExpressions": [{"key": "pinned", "operator": "DoesNotExist"}], "matchLabels": JOB}
    cluster.apply(
        profile("a", selector=not_pinned, namespaceSelector={"matchExpressions": [tier]}, schedulerName="a")
    )
    cluster.apply(profile("b", {"app": "b"}, namespaceSelector={"matchExpressions": [tier, name]}))
    eventually(lambda: '"b"' in entries(cluster)[ENTRY]["matchConditions"][0]["expression"])
    eventually(lambda: tried(cluster, pod(labels=JOB), "lends")["spec"]["schedulerName"] == "a")
    name = cluster.create(objects.pod("job", namespace="lends", labels=JOB))["metadata"]["name"]

    calls = webhook.metric("cotenant_webhook_requests_total")
    for labels in ({}, {"app": "web"}, {"app": ""}, JOB | {"pinned": ""}, {"app": "b"}):
        tried(cluster, pod(NATIVE, labels=labels), "lends")
    for namespace in ("default", "operators", "kube-system"):
        tried(cluster, pod(NATIVE, labels=JOB), namespace)
    cluster.patch("Pod", name, {"metadata": {"labels": {"more": "x"}}}, namespace="lends")
    assert webhook.metric("cotenant_webhook_requests_total") == calls


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"priorityClassName": "missing"},
            'spec.priorityClassName: there is no PriorityClass "missing"; create it',
        ),
        ({"probability": "half"}, 'spec.probability: "half" is no percentage'),
        ({"patch": {"spec": {"containers": [{"image": "x"}]}}}, "spec.patch: .* has no name"),
        ({"patch": {"metadata": {"labels": {"a": 1}}}}, "spec.patch: .*metadata.labels"),
    ],
)
def test_a_broken_profile_refuses_the_pods_that_it_selects(cluster, spec, message):
    install(cluster, profile(**spec))

    def refusal():
        try:
            tried(cluster, pod(labels=JOB))
        except Refused as refused:
            return refused.message
        return None  # A PriorityClass that cannot be looked up in time only draws a warning.

    assert re.search(f"ClusterColocationProfile batch: {message}", eventually(refusal))


def test_a_limit_range_puts_ordinary_resources_back_and_that_draws_a_warning(cluster):
    install(cluster, profile(**AS_BATCH))
    cluster.create(objects.namespace("ranged"))
    limits = [{"type": "Container", "defaultRequest": {"cpu": "100m"}}]
    metadata = {"name": "defaults", "namespace": "ranged"}
    cluster.create({"kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}})
    own = container(requests={"cpu": "1"})

    def requests():
        return tried(cluster, pod(own, labels=JOB), "ranged")["spec"]["containers"][0]["resources"][
            "requests"
        ]

    eventually(lambda: requests() == {"cpu": "100m", CPU: "1k"})
    assert "a LimitRange has given this Batch pod ordinary cpu" in cluster.warnings[0]
    stored = tried(cluster, pod(own, labels=JOB), "ranged")
    assert tried(cluster, stored, "ranged")["spec"] == stored["spec"]
    tried(cluster, pod(own, labels=JOB))
    assert cluster.warnings == []


def test_an_invalid_selector_matches_nothing_and_is_named_in_an_event(cluster):
    selector = {"matchExpressions": [{"key": "app", "operator": "Equals", "values": ["job"]}]}
    install(cluster, profile("typo", selector=selector, **AS_BATCH), profile("other"))
    assert tried(cluster, pod(labels=JOB))["metadata"]["labels"] == JOB
    assert (
        '"Equals" is not an operator'
        in eventually(lambda: event_messages(cluster, "InvalidField", "typo"))[0]
    )


def test_the_entry_outlives_the_charts_apply_and_a_new_certificate_and_is_not_rewritten(
    cluster, webhook, module_processes
):
    install(cluster, profile(**AS_BATCH))
    module_processes.register_webhooks(webhook.port, values={"webhook": {"failurePolicy": "Fail"}})
    assert next(iter(entries(cluster))) == ENTRY
    eventually(lambda: entries(cluster)[ENTRY]["failurePolicy"] == "Fail")

    def certificate():
        return cluster.get("Secret", "cotenant-webhook-tls", namespace=cluster.namespace)["data"].get(
            "tls.crt"
        )

    def is_made_batch():
        return tried(cluster, pod(labels=JOB))["metadata"]["labels"][QOS] == "BE"

    old = certificate()
    cluster.patch("Secret", "cotenant-webhook-tls", {"data": {"tls.crt": None}}, namespace=cluster.namespace)
    eventually(lambda: is_made_batch() and certificate() not in (None, old))
    assert len({each["clientConfig"]["caBundle"] for each in entries(cluster).values()}) == 1
    writes = writes_seen(cluster, "mutatingwebhookconfigurations")
    cluster.patch(KIND, "batch", {"spec": {"koordinatorPriority": 3}})
    holds(is_made_batch, seconds=1)
    assert writes_seen(cluster, "mutatingwebhookconfigurations") == writes

    cluster.patch(REGISTRATION, "cotenant", [{"op": "remove", "path": "/webhooks/0"}], type="json")
    eventually(lambda: ENTRY in entries(cluster))


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (
            pod(labels={QOS: "BE", PRIORITY: "typo"}, priorityClassName="koord-batch"),
            "BE needs a mid, batch or free",
        ),
        (pod(container(limits={"cpu": "1"}), labels={QOS: "LSR"}), "LSR needs the priority koord-prod"),
        (pod(NATIVE, labels={QOS: "LSE"}), "LSE needs whole CPUs, and the pod requests 1500m"),
        (pod(initContainers=[container("setup", {MEMORY: "1Gi"})]), "which only BE pods may"),
        (pod(annotations={"scheduling.koordinator.sh/reserve-pod": "false"}), "placeholder pods; remove it"),
    ],
)
def test_classes_that_do_not_go_together_are_refused(cluster, obj, message):
    with pytest.raises(Refused, match=message):
        tried(cluster, obj)


def test_an_update_is_refused_only_for_a_change_of_class(cluster):
    def label(name, labels, **options):
        return cluster.patch("Pod", name, {"metadata": {"labels": labels}}, **options)

    batch, plain = (cluster.create(each)["metadata"]["name"] for each in (batch_pod(), pod()))
    for name, labels in (
        (batch, {QOS: None}),
        (batch, {PRIORITY: "koord-mid"}),
        (plain, {"koordinator.sh/priority": "1"}),
    ):
        with pytest.raises(Refused, match="it cannot change from"):
            label(name, labels)
    # The status subresource is a way in that no webhook sees, as an outage would be.
    slipped = {"labels": {QOS: "BE"}, "annotations": {"scheduling.koordinator.sh/reserve-pod": ""}}
    cluster.patch("Pod", plain, {"metadata": slipped}, subresource="status")
    assert label(plain, {"note": "x"})["metadata"]["labels"] == {QOS: "BE", "note": "x"}


def env(*names):
    return [{"name": name, "value": name} for name in names]


@pytest.mark.parametrize(
    "spec",
    [
        {"containers": [{"name": "b", "env": [{"name": "Y", "value": "new"}, *env("W")]}]},
        {
            "containers": [
                {"name": "new", "image": "x"},
                {"name": "c", "image": "y"},
                {"name": "a", "args": ["z"]},
            ]
        },
        {"containers": [{"name": "b", "$patch": "delete"}], "nodeSelector": {"pool": None, "zone": "z"}},
        {"containers": [{"$patch": "replace"}, {"name": "only", "image": "x"}]},
        {
            "containers": [
                {
                    "name": "b",
                    "ports": [{"containerPort": 81}],
                    "volumeMounts": [{"mountPath": "/v", "readOnly": True}],
                }
            ]
        },
        {"$setElementOrder/containers": [{"name": "c"}, {"name": "a"}]},
        {"volumes": [{"name": "v", "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/tmp"}}]},
        {
            "tolerations": [{"key": "batch", "operator": "Exists"}],
            "nodeSelector": {"$patch": "replace", "a": "b"},
        },
        {"initContainers": [{"name": "first", "image": "x"}], "imagePullSecrets": [{"name": "two"}]},
    ],
)
def test_a_patch_merges_as_the_api_server_merges_it(cluster, spec):
    mounted = {
        "env": env("X", "Y", "Z"),
        "ports": [{"containerPort": 80}],
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    original = {
        "containers": [container("a", args=["x", "y"]), container("b", **mounted), container("c")],
        "volumes": [{"name": "u", "emptyDir": {}}, {"name": "v", "emptyDir": {}}],
        "tolerations": [{"key": "old", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "one"}],
        "nodeSelector": {"pool": "p"},
    }
    # A PodTemplate holds a pod's spec, and unlike a Pod lets all of it change.
    holder = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"generateName": "t-"}}
    stored = cluster.create(holder | {"template": {"spec": original}})
    path, strategic = (
        cluster.path("PodTemplate", stored["metadata"]["name"]),
        "application/strategic-merge-patch+json",
    )
    theirs = cluster.request("PATCH", path, {"template": {"spec": spec}}, content_type=strategic)
    ours = cluster.create(
        holder | {"template": patched_pod(stored["template"], {"spec": spec})}, fieldValidation="Strict"
    )
    assert ours["template"]["spec"] == theirs["template"]["spec"] != stored["template"]["spec"]
