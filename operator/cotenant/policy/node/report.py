"""A NodeMetric's status, from the samples of the recent past."""

from collections.abc import Iterable
from dataclasses import dataclass

from cotenant.api.amount import Amount
from cotenant.api.duration import parse_duration
from cotenant.api.models import nodemetric
from cotenant.api.objects import Object
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.history import Averages, Series, percentiles
from cotenant.policy.node.sample import Application, Sample
from cotenant.policy.qos import effective_priority, effective_qos

SHORTEST_REPORT_SECONDS = 30
SHORTEST_AVERAGE_SECONDS = 60
LONGEST_SECONDS = 30 * 24 * 3600
MAX_DURATIONS = 16
# Capacity that is lent on a second or two of samples would follow every spike and lull.
FEWEST_SAMPLES = 10

_NODE, _SYSTEM = "node", "system"


@dataclass(frozen=True, slots=True, kw_only=True)
class CollectPolicy:
    """A NodeMetric's spec, laid over its defaults."""

    report_seconds: int
    average_seconds: int
    durations: tuple[tuple[str, float], ...]
    """As written, and in seconds."""
    with_page_cache: bool


def read_collect_policy(spec: Object) -> CollectPolicy:
    policy = spec.get("metricCollectPolicy") or {}
    texts = (policy.get("nodeAggregatePolicy") or {}).get("durations", nodemetric.DEFAULT_DURATIONS)
    durations = ((text, _seconds(text)) for text in texts[:MAX_DURATIONS])
    report = policy.get("reportIntervalSeconds", nodemetric.DEFAULT_REPORT_SECONDS)
    average = policy.get("aggregateDurationSeconds", nodemetric.DEFAULT_AGGREGATE_SECONDS)
    return CollectPolicy(
        report_seconds=max(report, SHORTEST_REPORT_SECONDS),
        average_seconds=min(max(average, SHORTEST_AVERAGE_SECONDS), LONGEST_SECONDS),
        durations=tuple((text, seconds) for text, seconds in durations if 1 <= seconds <= LONGEST_SECONDS),
        with_page_cache=policy.get("nodeMemoryCollectPolicy") == "usageWithPageCache",
    )


class History:
    def __init__(self, *, with_page_cache: bool) -> None:
        self.with_page_cache = with_page_cache
        self._samples = 0
        self._series: Series[tuple[Amount, Amount]] = Series()
        self._whole, self._pods, self._applications = Averages(), Averages(), Averages()

    def add(self, now: float, sample: Sample, policy: CollectPolicy) -> None:
        system, window = sample.system, policy.average_seconds
        self._samples += 1
        self._series.add(now, (sample.node, system), max((each for _, each in policy.durations), default=0))
        self._whole.add(now, {_NODE: sample.node, _SYSTEM: system}, window)
        self._pods.add(now, sample.pods, window)
        self._applications.add(now, sample.applications, window)

    def status(
        self,
        now: float,
        policy: CollectPolicy,
        pods: Iterable[PodFacts],
        applications: Iterable[Application],
    ) -> Object | None:
        """Return a merge patch for all of the report but its time, or None while too little is known."""
        node, system = self._whole.of(_NODE), self._whole.of(_SYSTEM)
        if node is None or system is None or self._samples < FEWEST_SAMPLES:
            return None
        spans = [(text, self._series.within(now, each, covering=1 / 2)) for text, each in policy.durations]
        # Of two pods with one name, the one that is leaving gives way.
        by_name = {(p.namespace, p.name): p for p in sorted(pods, key=lambda pod: not pod.leaving)}
        return {
            "nodeMetric": {
                "nodeUsage": _usage(node),
                "systemUsage": _usage(system),
                "aggregatedNodeUsages": [_aggregate(text, [p[0] for p in points]) for text, points in spans],
                "aggregatedSystemUsages": [
                    _aggregate(text, [p[1] for p in points]) for text, points in spans
                ],
            },
            "podsMetric": [
                _pod_entry(pod, use) for _, pod in sorted(by_name.items()) if (use := self._pods.of(pod.uid))
            ],
            "hostApplicationMetric": [
                _application_entry(each, use)
                for each in applications
                if (use := self._applications.of(each.name))
            ],
        }


def _pod_entry(pod: PodFacts, use: Amount) -> Object:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "priority": effective_priority(pod.labels, pod.priority, pod.kube_class).value,
        "qos": effective_qos(pod.labels, pod.kube_class).value,
        "podUsage": _usage(use),
    }


def _application_entry(application: Application, use: Amount) -> Object:
    classes = {"priority": application.priority, "qos": application.qos}
    return {"name": application.name, "usage": _usage(use)} | {k: v for k, v in classes.items() if v}


def _aggregate(duration: str, uses: list[Amount]) -> Object:
    figures = percentiles(uses) if uses else {}
    return {"duration": duration, "usage": {name: _usage(use) for name, use in figures.items()}}


def _usage(use: Amount) -> Object:
    return {"resources": {"cpu": f"{use.cpu}m", "memory": str(use.memory)}}


def _seconds(duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError:
        return 0


DEFAULT_POLICY = read_collect_policy({})
