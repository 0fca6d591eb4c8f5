"""The webhook's CPU beside a kopf handler, and what it adds to the creation of a Batch pod."""

import asyncio
import base64
import contextlib
import json
import ssl
import statistics
import sys
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import jsonpatch

from bench import objects
from bench.control_hub import NAMESPACE, Hub, until
from bench.costs import cpu_seconds, peak_rss_mib
from bench.report import progress
from cotenant.api import keys
from cotenant.api.objects import annotations_of
from cotenant.kube.resources import MUTATING_WEBHOOKS, PODS, SECRETS, VALIDATING_WEBHOOKS
from cotenant.policy import certificates
from cotenant.sandbox.children import LOOPBACK, free_port
from cotenant.sandbox.control_plane import write_private

REVIEWS_PER_RUN = 500
CREATES_PER_RUN = 100
REGISTRATION_SECONDS = 2  # For the API server to see a change of its webhooks.
EXEMPT_NAMESPACE = "kube-public"  # The registrations leave it out, so creates with and without can alternate.


async def measure(hub: Hub, *, runs: int) -> dict[str, float]:
    issued = certificates.issue([LOOPBACK], now=datetime.now(UTC), lifetime=timedelta(days=365))
    await _publish(hub, issued)
    webhook = await hub.start("webhook")

    async def is_called() -> bool:
        return keys.EXTENDED_RESOURCE_SPEC in annotations_of(
            await hub.client.create(PODS, _pod(), dry_run=True)
        )

    await until("the API server to call the webhook", is_called)
    progress("Creating Batch pods with the webhook and without")
    hooked, plain = await _create_seconds(hub, runs)
    async with _unconditional_entry(hub):
        unconditional, its_plain = await _create_seconds(hub, runs)
    stored = await hub.client.create(PODS, _pod(EXEMPT_NAMESPACE))

    progress("Replaying one review to the webhook and to a kopf handler")
    ours, kopfs = await _cpu_per_review(hub, webhook.pid, issued, stored, runs)
    rss = peak_rss_mib(webhook.pid)
    webhook.stop()
    return {
        "batch_create_ratio": hooked / plain,
        "batch_create_added_ms": (hooked - plain) * 1000,
        "batch_create_unconditional_ratio": unconditional / its_plain,
        "webhook_cpu_ratio": ours / kopfs,
        "webhook_cpu_ms": ours * 1000,
        "webhook_rss_mib": rss,
    }


async def _create_seconds(hub: Hub, runs: int) -> tuple[float, float]:
    """Return the median with the webhook, and without."""
    times: dict[str, list[float]] = {objects.NAMESPACE: [], EXEMPT_NAMESPACE: []}
    for _ in range(runs * CREATES_PER_RUN):
        for namespace, seconds in times.items():
            pod, started = _pod(namespace), time.perf_counter()
            stored = await hub.client.create(PODS, pod)
            seconds.append(time.perf_counter() - started)
            if (keys.EXTENDED_RESOURCE_SPEC in annotations_of(stored)) == (namespace == EXEMPT_NAMESPACE):
                raise SystemExit(f"The webhook's treatment of a pod in {namespace} is not as expected.")
    hooked, plain = map(statistics.median, times.values())
    return hooked, plain


@contextlib.asynccontextmanager
async def _unconditional_entry(hub: Hub) -> AsyncIterator[None]:
    """Register the least that can change a pod: one mutating entry, with no conditions to evaluate."""
    shipped = {
        kind: (await hub.client.get(kind, "cotenant"))["webhooks"]
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
    }
    entry = shipped[MUTATING_WEBHOOKS][0] | {"matchConditions": []}
    for kind, entries in ((VALIDATING_WEBHOOKS, []), (MUTATING_WEBHOOKS, [entry])):
        await hub.client.patch(kind, "cotenant", {"webhooks": entries})
    await asyncio.sleep(REGISTRATION_SECONDS)
    yield
    for kind, entries in shipped.items():
        await hub.client.patch(kind, "cotenant", {"webhooks": entries})


async def _publish(hub: Hub, issued: certificates.Issued) -> None:
    """Do the manager's part, so that its first sync does not run beside the measurement."""
    files = {
        certificates.CERTIFICATE: issued.certificate,
        certificates.KEY: issued.key,
        certificates.AUTHORITIES: issued.authority,
    }
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    await hub.client.patch(SECRETS, "cotenant-webhook-tls", {"data": data}, namespace=NAMESPACE)
    bundle = {
        "op": "add",
        "path": "/webhooks/0/clientConfig/caBundle",
        "value": data[certificates.AUTHORITIES],
    }
    await hub.client.patch(MUTATING_WEBHOOKS, "cotenant", [bundle], kind="json")
    bundles = [bundle | {"path": f"/webhooks/{place}/clientConfig/caBundle"} for place in (0, 1)]
    await hub.client.patch(VALIDATING_WEBHOOKS, "cotenant", bundles, kind="json")


async def _cpu_per_review(
    hub: Hub, our_pid: int, issued: certificates.Issued, pod: dict, runs: int
) -> tuple[float, float]:
    port, directory = free_port(), hub.plane.directory
    files = [
        write_private(directory / name, content)
        for name, content in (("peer.crt", issued.certificate), ("peer.key", issued.key))
    ]
    command = [sys.executable, Path(__file__).with_name("control_kopf_peer.py"), str(port), *files]
    peer = hub.children.start(
        "kopf-peer", command, directory=directory, env={"KUBECONFIG": str(hub.plane.kubeconfig)}
    )
    sides = {
        f"https://{LOOPBACK}:{hub.webhook_port}/mutate-pod": our_pid,
        f"https://{LOOPBACK}:{port}/mutate-pod": peer.process.pid,
    }
    tls, review = ssl.create_default_context(cadata=issued.authority.decode()), _review(pod)
    async with aiohttp.ClientSession(
        headers={"Content-Type": "application/json"}, raise_for_status=True
    ) as session:

        async def ask(url: str) -> bytes:
            async with session.post(url, data=review, ssl=tls) as response:
                return await response.read()

        async def both_agree() -> bool:
            peer.check()
            try:
                patches = [json.loads(await ask(url))["response"]["patch"] for url in sides]
            except aiohttp.ClientConnectorError:
                return False
            ours, kopfs = (jsonpatch.apply_patch(pod, json.loads(base64.b64decode(each))) for each in patches)
            if ours != kopfs:
                raise SystemExit("The webhook and the kopf handler give different pods.")
            return True

        await until("the kopf handler", both_agree)
        costs: dict[str, list[float]] = {url: [] for url in sides}
        for _ in range(runs):
            for url, pid in sides.items():
                before = cpu_seconds(pid)
                for _ in range(REVIEWS_PER_RUN):
                    await ask(url)
                costs[url].append((cpu_seconds(pid) - before) / REVIEWS_PER_RUN)
    peer.kill()
    ours, kopfs = map(statistics.median, costs.values())
    return ours, kopfs


def _pod(namespace: str = objects.NAMESPACE) -> dict:
    """The fixture's unscheduled pod of three containers, as a Batch pod."""
    pod = objects.pod(objects.Variant(1000, 2048, "Pending"))
    metadata, spec = pod["metadata"], pod["spec"]
    metadata |= {"generateName": f"{metadata.pop('name')}-", "namespace": namespace}
    metadata["labels"][keys.QOS_CLASS] = "BE"
    for container in (*spec["initContainers"], *spec["containers"]):
        requests = container["resources"]["requests"]
        amounts = {keys.BATCH_CPU: requests["cpu"].removesuffix("m"), keys.BATCH_MEMORY: requests["memory"]}
        container["resources"] = {"requests": amounts, "limits": amounts}
    return {"metadata": metadata, "spec": spec | {"priorityClassName": "koord-batch"}}


def _review(pod: dict) -> bytes:
    request = {
        "uid": "1",
        "operation": "CREATE",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": pod["metadata"]["namespace"],
        "userInfo": {"username": "admin"},
        "object": pod,
        "oldObject": None,
    }
    return json.dumps(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    ).encode()
