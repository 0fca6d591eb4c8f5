"""The fleet's metrics."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cotenant.api.conditions import find_condition
from cotenant.api.objects import Object
from cotenant.fleet.member import Member


class MemberMetrics(Collector):
    """Reads the members at each scrape, so that one that has left leaves no series behind."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._members = members

    def collect(self) -> Iterator[Metric]:
        ready = GaugeMetricFamily("cotenant_fleet_member_ready", "1 while Ready is True.", labels=["member"])
        stale = GaugeMetricFamily(
            "cotenant_fleet_member_stale",
            "1 while Stale is True, or the status is not written.",
            labels=["member"],
        )
        lists = CounterMetricFamily("cotenant_fleet_lists", "Completed lists.", labels=["member", "kind"])
        writes = CounterMetricFamily(
            "cotenant_fleet_status_writes", "Writes of a member's status.", labels=["member", "result"]
        )
        for member in self._members:
            publisher = member.publisher
            ready.add_metric([member.name], _holds(publisher.status, "Ready") == "True")
            is_current = publisher.reaches_the_hub and _holds(publisher.status, "Stale") == "False"
            stale.add_metric([member.name], not is_current)
            for informer in member.observer.informers if member.observer else ():
                lists.add_metric([member.name, informer.resource.kind], informer.lists_completed)
            for result, count in publisher.writes.items():
                writes.add_metric([member.name, result], count)
        yield from (ready, stale, lists, writes)


def _holds(status: Object, kind: str) -> str | None:
    return (find_condition(status, kind) or {}).get("status")
