"""The members side by side, with a total over those whose figures are current."""

from collections.abc import Iterable
from datetime import datetime

from cotenant.api import keys
from cotenant.api.conditions import find_condition
from cotenant.api.objects import Object
from cotenant.api.quantity import parse_quantity
from cotenant.api.wording import age

# Twice what the fleet promises. Nobody marks figures stale while the fleet is down or cut off from the hub.
CURRENT_SECONDS = 60

# For each figure: its resource, and how many of the figure's units make one of the resource's.
RESOURCES = {
    "cpuMillicores": ("cpu", 1000),
    "memoryBytes": ("memory", 1),
    "batchCpuMillicores": (keys.BATCH_CPU, 1),
    "batchMemoryBytes": (keys.BATCH_MEMORY, 1),
}


def overview(clusters: Iterable[Object], now: float) -> Object:
    members = sorted((_member(cluster, now) for cluster in clusters), key=lambda member: member["name"])
    counted = [member["figures"] for member in members if member["current"]]
    total = {
        name: {part: sum(figures[name][part] for figures in counted) for part in parts}
        for name, parts in _figures({}).items()
    }
    left_out = [member["name"] for member in members if not member["current"]]
    return {"members": members, "total": {"figures": total, "leftOut": left_out}}


def _member(cluster: Object, now: float) -> Object:
    status = cluster.get("status") or {}
    ready, stale = (find_condition(status, kind) or {} for kind in ("Ready", "Stale"))
    incomplete = find_condition(status, "Incomplete") or {}
    observed = status.get("observedTime")
    seconds = max(int(now - datetime.fromisoformat(observed).timestamp()), 0) if observed else None
    if stale.get("status") == "True":
        problem = stale.get("message")
    elif seconds is None:
        problem = "it has no figures yet; see that the fleet process runs"
    elif seconds > CURRENT_SECONDS:
        problem = f"its figures are {age(seconds)} old; see that the fleet process runs and reaches the hub"
        ready = {}
    else:
        problem = None
    return {
        "name": cluster["metadata"]["name"],
        "ready": ready.get("status", "Unknown"),
        "current": problem is None,
        "problem": problem or incomplete.get("message"),
        "kubernetesVersion": status.get("kubernetesVersion"),
        "observedTime": observed,
        "ageSeconds": seconds,
        "figures": _figures(status) if observed else None,
    }


def _figures(status: Object) -> dict[str, dict[str, int]]:
    nodes, pods, sums = (status.get(name) or {} for name in ("nodeSummary", "podSummary", "resourceSummary"))
    return {
        "nodes": {"ready": nodes.get("readyNum", 0), "total": nodes.get("totalNum", 0)},
        "pods": {"running": pods.get("running", 0), "total": pods.get("total", 0)},
        **{
            figure: {
                part: int(parse_quantity(sums.get(part, {}).get(resource, 0)) * scale)
                for part in ("allocated", "allocatable")
            }
            for figure, (resource, scale) in RESOURCES.items()
        },
    }
