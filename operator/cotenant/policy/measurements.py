"""What lending needs of a NodeMetric's status."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from cotenant.api.amount import Amount, parse_amount
from cotenant.policy.qos import BORROWING_PRIORITIES, Priority

MAX_PODS = 2048  # Eight times what a kubelet is made for. It bounds the memory that one node can cost us.


class PodUse(NamedTuple):
    key: str  # namespace/name
    cpu: int
    memory: int
    borrows: bool


@dataclass(frozen=True, slots=True)
class Measurements:
    time: float  # Seconds since the epoch, by the node's clock.
    node: Amount
    system: Amount
    prod_applications: Amount
    mid_applications: Amount
    prod_reclaimable: Amount
    pods: Iterable[PodUse]


def read_measurements(status: Mapping[str, Any] | None) -> Measurements | None:
    """Return None for a status with no report in it. Raise ValueError for one that cannot be used."""
    if not status or not status.get("updateTime") or not (status.get("nodeMetric") or {}).get("nodeUsage"):
        return None
    if len(status.get("podsMetric") or ()) > MAX_PODS:
        raise ValueError(f"podsMetric has more than {MAX_PODS} entries")
    applications = status.get("hostApplicationMetric") or ()
    return Measurements(
        time=parse_time(status["updateTime"]),
        node=_used(status["nodeMetric"].get("nodeUsage")),
        system=_used(status["nodeMetric"].get("systemUsage")),
        prod_applications=_used_by(applications, Priority.PROD),
        mid_applications=_used_by(applications, Priority.MID),
        prod_reclaimable=_used((status.get("prodReclaimableMetric") or {}).get("resource")),
        pods=tuple(
            PodUse(
                f"{each.get('namespace', '')}/{each.get('name', '')}",
                *_used(each.get("podUsage")),
                each.get("priority") in BORROWING_PRIORITIES,
            )
            for each in status.get("podsMetric") or ()
        ),
    )


def parse_time(text: str) -> float:
    return datetime.fromisoformat(str(text).upper()).timestamp()


def _used(usage: Mapping[str, Any] | None) -> Amount:
    return parse_amount((usage or {}).get("resources"))


def _used_by(applications: Iterable[Mapping[str, Any]], priority: Priority) -> Amount:
    used = [_used(each.get("usage")) for each in applications if each.get("priority") == priority]
    return Amount(sum(each.cpu for each in used), sum(each.memory for each in used))
