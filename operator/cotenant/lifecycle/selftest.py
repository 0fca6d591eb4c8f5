"""What `helm test` checks: that each installed process runs, and that its work shows."""

import asyncio
import time
from collections.abc import Sequence

from cotenant.api import keys
from cotenant.api.objects import Object
from cotenant.kube import resources
from cotenant.kube.client import Client
from cotenant.kube.errors import ApiError, Conflict
from cotenant.lifecycle import installation

POLL_SECONDS = 2


async def self_test(
    client: Client, namespace: str, processes: Sequence[str], *, timeout_seconds: float
) -> dict[str, str | None]:
    """Return each check's problem, or None for one that passes. A fresh install gets time to settle."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        results = await _check(client, namespace, processes)
        if not any(results.values()) or time.monotonic() >= deadline:
            return results
        await asyncio.sleep(POLL_SECONDS)


async def _check(client: Client, namespace: str, processes: Sequence[str]) -> dict[str, str | None]:
    workloads = await installation.workloads(client, namespace)
    results = {f"{name} is ready": rollout_problem(workloads.get(name)) for name in processes}
    if "manager" in workloads and not installation.only_observes(workloads["manager"]):
        results["each Node has a NodeSLO"] = await _nodeslo_problem(client)
    if "webhook" in workloads:
        results["the API server reaches the webhook"] = await webhook_problem(client, namespace)
    return results


def rollout_problem(workload: Object | None) -> str | None:
    if workload is None:
        return "it is not installed; run `helm upgrade`"
    status = workload.get("status", {})
    if workload["kind"] == "DaemonSet":
        wanted = status.get("desiredNumberScheduled", 0)
        ready = min(status.get("numberReady", 0), status.get("updatedNumberScheduled", 0))
    else:
        wanted = workload["spec"]["replicas"]
        # Ready pods of the last version must not stand in for new ones that fail.
        updated = status.get("updatedReplicas", 0)
        ready = max(status.get("readyReplicas", 0) - (status.get("replicas", 0) - updated), 0)
    if not wanted:
        return "it has no pods; check its nodeSelector, tolerations and replicas"
    if ready < wanted or status.get("observedGeneration") != workload["metadata"]["generation"]:
        return f"{ready} of {wanted} pods are ready and up to date; see their Events and logs"
    return None


async def _nodeslo_problem(client: Client) -> str | None:
    missing = {node["metadata"]["name"] async for node in client.each(resources.NODES)}
    missing -= {nodeslo["metadata"]["name"] async for nodeslo in client.each(resources.NODE_SLOS)}
    return f"{len(missing)} have none, such as {min(missing)}; see the manager's log" if missing else None


async def webhook_problem(client: Client, namespace: str) -> str | None:
    """Offer a broken config in a dry run. The webhook fails open, so only its objection proves anything."""
    key = "resource-qos-config"
    config_map = {"metadata": {"name": keys.CONFIG_MAP, "namespace": namespace}, "data": {key: "{"}}
    answers: list[str] = []
    try:
        await client.create(resources.CONFIG_MAPS, config_map, dry_run=True, on_warning=answers.append)
    except Conflict:
        pass
    except ApiError as error:
        if error.code == 403 and 'cannot create resource "configmaps"' in error.message:
            raise  # It says nothing of the webhook.
        if key not in error.message:
            return str(error)
        answers.append(error.message)
    if any(key in answer for answer in answers):
        return None
    return (
        "a broken config drew no objection; "
        "check the caBundle, and that the API server may reach our pods on webhook.port (9443 by default)"
    )
