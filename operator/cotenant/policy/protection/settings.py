"""The blocks of a NodeSLO's spec that protection reads, laid over their defaults."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from cotenant.api import cgroup_files as files
from cotenant.api import keys
from cotenant.api.conform import conform
from cotenant.api.documents import InvalidDocument, parse_json
from cotenant.api.nodeslo import CPUBurstStrategy
from cotenant.api.objects import Object
from cotenant.policy.qos import QoS

MAX_BURST_ANNOTATION_CHARS = 4096
MAX_APPLICATIONS = 256

_THRESHOLD_DEFAULTS = {
    "cpuSuppressThresholdPercent": 65,
    "memoryEvictThresholdPercent": 70,
    "cpuEvictBEUsageThresholdPercent": 90,
    "cpuEvictTimeWindowSeconds": 1,
}
_BURST_FIELDS = {
    "policy": "policy",
    "cpuBurstPercent": "burst_percent",
    "cfsQuotaBurstPercent": "quota_percent",
    "cfsQuotaBurstPeriodSeconds": "budget_seconds",
    "sharePoolThresholdPercent": "pool_threshold_percent",
}
_TIER_OF_BASE = {
    "Kubepods": files.KUBEPODS,
    "KubepodsBurstable": files.BURSTABLE,
    "KubepodsBesteffort": files.BESTEFFORT,
}
_FOLDER_OF_QOS = {
    **dict.fromkeys((QoS.LSE, QoS.LSR, QoS.LS), "host-latency-sensitive"),
    QoS.BE: "host-best-effort",
}


@dataclass(frozen=True, slots=True)
class BurstSettings:
    policy: str = "none"
    burst_percent: int = 1000
    quota_percent: int = 300
    budget_seconds: int = -1
    pool_threshold_percent: int = 50

    @property
    def by_kernel(self) -> bool:
        return self.policy in ("cpuBurstOnly", "auto")

    @property
    def by_quota(self) -> bool:
        return self.policy in ("cfsQuotaBurstOnly", "auto")


@dataclass(frozen=True, slots=True)
class BurstAnnotation:
    fields: tuple[tuple[str, Any], ...] = ()
    problem: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Application:
    """A program that runs on the node outside any pod."""

    name: str
    priority: str | None
    qos: str | None
    tier: str | None
    """Where `path` starts. None is the root of the hierarchy."""
    path: str | None
    """None if it names no cgroup of its own under that start."""

    @property
    def best_effort(self) -> bool:
        return self.qos == QoS.BE and self.tier == files.BESTEFFORT


@dataclass(frozen=True, slots=True, kw_only=True)
class Strategy:
    threshold: Mapping[str, Any]
    burst: BurstSettings
    system: Mapping[str, Any]
    applications: tuple[Application, ...]

    @property
    def suppresses(self) -> bool:
        return bool(self.threshold.get("enable"))

    @property
    def by_quota(self) -> bool:
        return self.suppresses and self.threshold.get("cpuSuppressPolicy") == "cfsQuota"


def read_strategy(spec: Object) -> Strategy:
    """`spec` has been conformed to its model."""
    named = {each["name"]: each for each in spec.get("hostApplications", ()) if each.get("name")}
    system = spec.get("systemStrategy", {})
    return Strategy(
        threshold=_THRESHOLD_DEFAULTS | spec.get("resourceUsedThresholdWithBE", {}),
        burst=burst_overlay(BurstSettings(), spec.get("cpuBurstStrategy", {}).items()),
        system={name: value for name, value in system.items() if name != "totalNetworkBandwidth"},
        applications=tuple(map(_application, list(named.values())[:MAX_APPLICATIONS])),
    )


def burst_overlay(base: BurstSettings, fields: Iterable[tuple[str, Any]]) -> BurstSettings:
    named = {_BURST_FIELDS[name]: value for name, value in fields if name in _BURST_FIELDS}
    return replace(base, **named) if named else base


def read_burst_annotation(text: str | None) -> BurstAnnotation:
    # Cut, since the cache keeps its keys. What is left is still too long.
    return _read_burst_annotation(text[: MAX_BURST_ANNOTATION_CHARS + 1]) if text else BurstAnnotation()


@lru_cache(maxsize=64)  # Every change of a pod's status brings its annotation again.
def _read_burst_annotation(text: str) -> BurstAnnotation:
    place = f"annotation {keys.CPU_BURST}"
    try:
        read = conform(parse_json(text, max_chars=MAX_BURST_ANNOTATION_CHARS), CPUBurstStrategy, stored=True)
    except InvalidDocument as error:
        return BurstAnnotation(problem=f"{place} is ignored: {error}")
    if read.errors:
        return BurstAnnotation(problem=f"{place} is ignored: {read.errors[0]}")
    told = f"{place} is ignored in part: {read.warnings[0]}" if read.warnings else None
    return BurstAnnotation(tuple(read.value.items()), told)


def _application(spec: Object) -> Application:
    place = spec.get("cgroupPath")
    if place is None:
        parts = [_FOLDER_OF_QOS.get(spec.get("qos", ""), ""), spec["name"]]
    else:
        parts = [place.get("parentDir", ""), place.get("relativePath", "")]
    path = posixpath.normpath("/".join(parts).strip("/"))
    return Application(
        name=spec["name"],
        priority=spec.get("priority"),
        qos=spec.get("qos"),
        tier=_TIER_OF_BASE.get((place or {}).get("base", "")),
        path=None if path.partition("/")[0] in (".", "..") or not path.isprintable() else path,
    )
