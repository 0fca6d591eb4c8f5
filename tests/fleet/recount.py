"""A member's figures counted afresh from whole objects, to compare the running sums with."""

import math
from collections import Counter
from fractions import Fraction

from cotenant.api.quantity import parse_amounts
from cotenant.policy.requests import pod_requests


def recount(nodes, pods):
    """For pods without a resize in progress, and with no resource that the scheduler ignores."""
    ready = [node for node in nodes if _is_ready(node)]
    schedulable = [node for node in ready if not node.get("spec", {}).get("unschedulable")]
    names = {node["metadata"]["name"] for node in schedulable}
    on_them = [pod for pod in pods if pod["spec"].get("nodeName") in names]
    return {
        "nodes": (len(nodes), len(ready)),
        "phases": +Counter([pod["status"]["phase"].lower() for pod in pods], total=len(pods)),
        "sums": _sums(nodes, pods),
        "schedulable": (len(schedulable), _sums(schedulable, on_them)),
    }


def _is_ready(node):
    return any(
        (each["type"], each["status"]) == ("Ready", "True") for each in node["status"].get("conditions", ())
    )


def _sums(nodes, pods):
    sums = {}
    for node in nodes:
        for name, amount in parse_amounts(node["status"].get("allocatable")).items():
            sums.setdefault("allocatable", Counter())[name] += amount
    for pod in pods:
        if pod["status"]["phase"] not in ("Succeeded", "Failed"):
            total = sums.setdefault("allocated" if pod["spec"].get("nodeName") else "allocating", Counter())
            total["pods"] += 1
            for name, amount in pod_requests(pod["spec"]).items():
                if amount:
                    total[name] += (
                        Fraction(math.ceil(amount * 1000), 1000) if name == "cpu" else math.ceil(amount)
                    )
    return {name: dict(total) for name, total in sums.items()}


def by_value(status):
    """Return a status's figures in the shape of `recount`."""
    room = dict(status["schedulableSummary"])
    return {
        "nodes": (status["nodeSummary"].get("totalNum", 0), status["nodeSummary"].get("readyNum", 0)),
        "phases": +Counter(status["podSummary"]),
        "sums": {name: parse_amounts(total) for name, total in status["resourceSummary"].items()},
        "schedulable": (room.pop("nodeNum"), {name: parse_amounts(total) for name, total in room.items()}),
    }
