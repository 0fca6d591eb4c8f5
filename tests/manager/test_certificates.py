"""Certificates on a real API server, with two webhook replicas behind one address."""

import asyncio
import contextlib
import threading
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import REGISTRY

from cotenant.kube.client import Client
from cotenant.kube.connection import load_connection
from cotenant.manager.certificates import Timing, keep_certificates
from cotenant.policy.certificates import issue, read_certificates
from cotenant.webhook.tls import ServingCertificate
from tests.support.processes import render
from tests.support.waiting import eventually, eventually_async, holds
from tests.webhook.pods import batch_pod
from tests.webhook.traffic import LOOPBACK, Balancer, PodStream, served_certificate

SECRET = "cotenant-webhook-tls"
REGISTRATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def secret_data(hub):
    secret = hub.find("Secret", SECRET, namespace=hub.namespace) or {}
    return {name: b64decode(value) for name, value in secret.get("data", {}).items()}


def put_in_secret(hub, data):
    encoded = {name: b64encode(value).decode() for name, value in data.items()}
    hub.patch("Secret", SECRET, {"data": encoded}, namespace=hub.namespace)


def bundles(hub):
    entries = [entry for kind in REGISTRATIONS for entry in hub.get(kind, "cotenant")["webhooks"]]
    return {b64decode(entry["clientConfig"].get("caBundle", "")) for entry in entries}


def trust_also(hub, authority):
    """The manager would do it, but on a stalled machine not within the seconds that replicas wait."""
    [bundle] = bundles(hub)
    both = b64encode(bundle + authority).decode()
    for kind in REGISTRATIONS:
        paths = [
            f"/webhooks/{n}/clientConfig/caBundle" for n in range(len(hub.get(kind, "cotenant")["webhooks"]))
        ]
        hub.patch(
            kind, "cotenant", [{"op": "add", "path": path, "value": both} for path in paths], type="json"
        )


def made_elsewhere(*, age_days=0, hosts=(LOOPBACK,)):
    issued = issue(hosts, now=datetime.now(UTC) - timedelta(days=age_days), lifetime=timedelta(days=90))
    return {"tls.crt": issued.certificate, "tls.key": issued.key, "ca.crt": issued.authority}


def wait_until_served(hub, replicas, *, other_than=None):
    def served():
        current = secret_data(hub)["tls.crt"]
        return all(served_certificate(each.port) == current != other_than for each in replicas) and current

    return eventually(served)


def wait_until_called(hub):
    eventually(lambda: hub.create(batch_pod(), dryRun="All")["metadata"]["annotations"])


@contextlib.contextmanager
def keeping(hub, tmp_path, **timing):
    """Run the manager's loop with a faster clock, under the manager's role. Yield a list of its writes."""
    account = render(hub.namespace).pod_spec("manager")["serviceAccountName"]
    kubeconfig = hub.plane.write_kubeconfig(tmp_path / "keeper", token=hub.token(account))
    writes = []

    async def keep():
        async with Client(load_connection(kubeconfig), before_write=lambda: writes.append(1)) as client:
            names = {"namespace": hub.namespace, "secret_name": SECRET, "registration_name": "cotenant"}
            await keep_certificates(client, **names, hosts=[LOOPBACK], timing=Timing(**timing))

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(keep())
        thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),))
        thread.start()
        try:
            yield writes
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()


@pytest.fixture
def replicas(processes):
    return [processes.start("webhook", ready=False) for _ in range(2)]


@pytest.fixture
def service(processes, replicas):
    with Balancer([replica.port for replica in replicas]) as balancer:
        processes.register_webhooks(balancer.port)
        yield balancer


def test_the_manager_rotates_under_a_stream_of_pods_with_no_failed_call(hub, processes, replicas, service):
    processes.start("manager")
    first = wait_until_served(hub, [replica.wait_ready() for replica in replicas])
    wait_until_called(hub)
    with PodStream(hub, between=service.hang_up) as stream:
        # An upgrade brings a certificate of another authority, and that one is due for renewal.
        aged = made_elsewhere(age_days=70)
        trust_also(hub, aged["ca.crt"])
        put_in_secret(hub, aged)
        aged_expiry = read_certificates(aged["tls.crt"])[0].not_valid_after_utc.isoformat()
        eventually(lambda: all(aged_expiry in each.log() for each in replicas))
        renewed = wait_until_served(hub, replicas, other_than=aged["tls.crt"])
        stream.let_pass(6)
    assert renewed != first
    expiry = read_certificates(renewed)[0].not_valid_after_utc
    assert expiry > datetime.now(UTC) + timedelta(days=360)
    for replica in replicas:
        assert replica.metric("cotenant_webhook_requests_total") > 0
        assert replica.metric("cotenant_webhook_certificate_expiry_timestamp_seconds") == expiry.timestamp()
    for process in processes.started:
        assert "PRIVATE KEY" not in process.log()


def test_a_lost_or_damaged_secret_and_a_change_of_leader_fail_no_call(hub, tmp_path, replicas, service):
    with keeping(hub, tmp_path):
        first = wait_until_served(hub, [replica.wait_ready() for replica in replicas])
    wait_until_called(hub)
    with PodStream(hub, between=service.hang_up) as stream:
        hub.delete("Secret", SECRET, namespace=hub.namespace)
        with keeping(hub, tmp_path, settle_seconds=3600):
            staged = eventually(lambda: secret_data(hub)["next.crt"])
            eventually(lambda: [len(read_certificates(bundle)) for bundle in bundles(hub)] == [2])
            stream.let_pass(6)
            assert {served_certificate(replica.port) for replica in replicas} == {first}
        with keeping(hub, tmp_path, settle_seconds=3):
            assert wait_until_served(hub, replicas, other_than=first) == staged
            put_in_secret(hub, {"tls.crt": b"damaged"})
            wait_until_served(hub, replicas, other_than=staged)
        with keeping(hub, tmp_path, retire_seconds=0.5, recheck_seconds=0.2):
            eventually(lambda: bundles(hub) == {secret_data(hub)["ca.crt"]})
            stream.let_pass(6)
    assert secret_data(hub).keys() == {"tls.crt", "tls.key", "ca.crt"}


async def test_a_certificate_of_a_new_authority_waits_for_the_registrations_to_follow():
    def follow(data):
        serving.follow({"data": {name: b64encode(value).decode() for name, value in data.items()}})
        return read_certificates(data["tls.crt"])[0].not_valid_after_utc.timestamp()

    def served_expiry():
        return REGISTRY.get_sample_value("cotenant_webhook_certificate_expiry_timestamp_seconds")

    serving = ServingCertificate(SECRET)
    first, second = follow(made_elsewhere()), follow(made_elsewhere(age_days=1))
    assert served_expiry() == first
    await eventually_async(lambda: served_expiry() == second)


def test_time_alone_brings_a_renewal(hub, tmp_path):
    with keeping(hub, tmp_path, lifetime=timedelta(seconds=4), recheck_seconds=0.2):
        first = eventually(lambda: secret_data(hub)["tls.crt"])
        eventually(lambda: secret_data(hub)["tls.crt"] != first)


def test_nothing_is_written_after_convergence_and_a_lost_bundle_is_put_back(hub, processes, tmp_path):
    processes.register_webhooks(9443)
    with keeping(hub, tmp_path):
        eventually(lambda: secret_data(hub)["tls.crt"])
    before = secret_data(hub)
    assert bundles(hub) == {before["ca.crt"]}

    # A restart, an upgrade that applies the chart again, and watches that break.
    with keeping(hub, tmp_path, recheck_seconds=0.1, retire_seconds=0.5) as writes:
        processes.register_webhooks(9444)
        hub.plane.kill_apiserver()
        hub.plane.start_apiserver()
        hub.plane.wait_ready()
        holds(lambda: not writes, seconds=3)

    with keeping(hub, tmp_path, recheck_seconds=3600) as writes:
        for _ in range(2):  # The second time, only a watch can tell.
            for kind in REGISTRATIONS:
                hub.delete(kind, "cotenant")
            processes.register_webhooks(9443)
            eventually(lambda: bundles(hub) == {before["ca.crt"]})
    assert secret_data(hub) == before


def test_the_authority_of_a_certificate_from_elsewhere_is_published(hub, processes, tmp_path):
    processes.register_webhooks(9443)
    with keeping(hub, tmp_path, recheck_seconds=3600):
        eventually(lambda: secret_data(hub)["tls.crt"])
        theirs = made_elsewhere()
        put_in_secret(hub, theirs)
        eventually(lambda: all(theirs["ca.crt"] in bundle for bundle in bundles(hub)))
    assert secret_data(hub) == theirs


def test_a_secret_as_cert_manager_writes_it_is_served_and_followed(hub, processes):
    hub.delete("Secret", SECRET, namespace=hub.namespace)
    replica = processes.start("webhook", ready=False)
    eventually(lambda: "Secret cotenant-webhook-tls holds no" in _readiness(replica))
    authority = b64encode((hub.plane.directory / "ca.crt").read_bytes()).decode()

    def renew():
        issued = hub.plane.authority.issue("webhook", hosts=[LOOPBACK])
        data = {"tls.crt": b64encode(issued.certificate).decode(), "tls.key": b64encode(issued.key).decode()}
        metadata = {"name": SECRET, "namespace": hub.namespace}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls"}
        hub.apply(secret | {"data": data | {"ca.crt": authority}})

    renew()
    for registration in render(hub.namespace).registrations(replica.port):
        for entry in registration["webhooks"]:
            entry["clientConfig"]["caBundle"] = authority
        hub.apply(registration)
    first = wait_until_served(hub, [replica.wait_ready()])
    wait_until_called(hub)
    with PodStream(hub) as stream:
        renew()
        wait_until_served(hub, [replica], other_than=first)
        stream.let_pass(3)


def _readiness(process):
    try:
        return process.get("/readyz")[1]
    except OSError:
        return ""
