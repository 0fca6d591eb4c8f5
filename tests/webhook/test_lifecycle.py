"""The webhook process when it is away, leaves, or only observes."""

import json
import signal
import subprocess
import sys

from tests.support import objects
from tests.support.processes import render
from tests.support.waiting import eventually
from tests.webhook.pods import CPU, OLD_CPU, POLICY, THEIRS, batch_pod, container, pod
from tests.webhook.traffic import Balancer, PodStream

CALLS = "cotenant_webhook_requests_total"
DIFFERENCES = "cotenant_webhook_observed_differences_total"


def annotations(stored):
    return stored["metadata"].get("annotations", {})


def test_pods_are_admitted_during_an_outage_and_annotated_at_their_next_update(hub, processes):
    _, webhook = processes.start_admission()
    for registration in render(hub.namespace).registrations(webhook.port):
        for entry in registration["webhooks"]:
            assert entry["failurePolicy"] == "Ignore"
            assert entry["timeoutSeconds"] <= 5
    assert webhook.stop() == 0
    assert annotations(hub.create(pod())) == {}
    missed = hub.create(pod(container(limits={OLD_CPU: "1k"})))
    assert annotations(missed) == {}

    webhook.restart()
    updated = hub.patch("Pod", missed["metadata"]["name"], {"metadata": {"labels": {"touched": "yes"}}})
    assert json.loads(annotations(updated)[THEIRS])["containers"]["main"]["limits"] == {CPU: "1k"}
    assert updated["spec"] == missed["spec"]


def test_a_replica_leaves_without_dropping_a_call(hub, processes):
    _, leaving = processes.start_admission("--shutdown-delay", "12")
    staying = processes.start("webhook")
    with Balancer([leaving.port]) as service:
        processes.register_webhooks(service.port)
        with PodStream(hub) as stream:
            leaving.send_signal(signal.SIGTERM)
            eventually(lambda: leaving.get("/readyz")[0] == 503)
            stream.let_pass(3)  # The Service lags behind the replica's readiness.
            service.ports = [staying.port]
            eventually(lambda: staying.metric(CALLS) > 0)
            eventually(lambda: leaving.returncode is not None)
            stream.let_pass(3)
    assert leaving.returncode == 0


def test_an_observer_changes_and_denies_nothing_and_reports_what_it_would(hub, processes):
    _, webhook = processes.start_admission(values={"observeOnly": True})
    denials = webhook.metric(DIFFERENCES, action="deny")

    amounts = '{"kubernetes.io/batch-cpu":"1k"}'
    as_koordinator_writes = f'{{"containers":{{"main":{{"limits":{amounts},"requests":{amounts}}}}}}}'
    hub.create(batch_pod(container(limits={CPU: "1k"}), annotations={THEIRS: as_koordinator_writes}))
    assert webhook.metric(CALLS, route="/validate-pod") == 1
    assert webhook.metric(DIFFERENCES, action="patch") == 0

    old = hub.create(objects.pod("old", resources={"limits": {OLD_CPU: "1k"}}))
    assert old["spec"]["containers"][0]["resources"]["limits"] == {OLD_CPU: "1k"}
    assert annotations(old) == old["metadata"].get("labels", {}) == {}
    assert webhook.metric(DIFFERENCES, action="patch") == 1
    [report] = [json.loads(line) for line in webhook.log().splitlines() if '"would change"' in line]
    assert report["object"] == "Pod default/old"
    assert "/metadata/annotations" in [operation["path"] for operation in report["patch"]]

    hub.create(pod(annotations={POLICY: "mode: MPOL_BIND"}))
    assert "would refuse this" in hub.warnings[0]
    hub.apply(objects.config_map({"cpu-burst-config": "{"}))
    assert "would refuse this" in hub.warnings[0]
    assert webhook.metric(DIFFERENCES, action="deny") == denials + 2


def test_the_process_loads_neither_kopf_nor_the_kubernetes_client():
    script = "import sys, cotenant.cli.webhook, cotenant.webhook.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"aiohttp", "kopf", "kubernetes"} & set(loaded.stdout.split()) == {"aiohttp"}
