"""Nodes that report, and what they then offer."""

import time
from datetime import UTC, datetime

from cotenant.api import keys
from cotenant.api.quantity import parse_quantity
from tests.support import objects
from tests.support.waiting import eventually

GIB = 2**30


def stamp(age=0):
    return datetime.fromtimestamp(time.time() - age, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def sized_node(name, **fields):
    size = {"cpu": "100", "memory": "100Gi", "pods": "110"}
    return objects.node(name, status={"capacity": size, "allocatable": size}, **fields)


def usage(cpu=0, memory=0):
    return {"resources": {"cpu": str(cpu), "memory": str(memory)}}


def write_status(cluster, node, status):
    """Write as the agent does, once the manager has created the NodeMetric."""
    return eventually(lambda: cluster.patch("NodeMetric", node, {"status": status}, subresource="status"))


def report(cluster, node, *, system_cores=10, age=0, **more):
    measured = {"nodeUsage": usage(system_cores, "5Gi"), "systemUsage": usage(system_cores, "5Gi")}
    return write_status(cluster, node, {"updateTime": stamp(age), "nodeMetric": measured, **more})


def offer(cluster, node):
    status = cluster.get("Node", node)["status"]
    capacity, allocatable = (
        {name: parse_quantity(text) for name, text in status[part].items() if name in keys.LENT_RESOURCES}
        for part in ("capacity", "allocatable")
    )
    assert capacity == allocatable
    return allocatable


def wait_for_offer(cluster, node, expected):
    """`expected` is a part of the offer, in which None stands for an absent resource."""

    def check():
        held = offer(cluster, node)
        assert {name: held.get(name) for name in expected} == expected
        return True

    eventually(check)
