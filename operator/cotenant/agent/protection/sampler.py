"""Turns the kernel's counters into the use of one round."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cotenant.agent.protection import metrics
from cotenant.api import cgroup_files as files
from cotenant.api.amount import Amount
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.usage import CgroupUsage, NodeUsage, stalls_us
from cotenant.policy.protection.sample import Sample

# A rate over a longer time says too little of the present.
STALE_SECONDS = 10.0


class Rate:
    """How fast a counter has grown since it was last read."""

    __slots__ = ("_at", "_count")

    def __init__(self) -> None:
        self._count: int | None = None
        self._at = 0.0

    @property
    def is_readable(self) -> bool:
        return self._count is not None

    def per_millisecond(self, count: int | None, now: float) -> int | None:
        """Microseconds of CPU time give millicores."""
        earlier, seconds = self._count, now - self._at
        self._count, self._at = count, now
        if count is None or earlier is None or count < earlier or not 0 < seconds <= STALE_SECONDS:
            return None
        return int((count - earlier) / (seconds * 1000))


@dataclass(frozen=True, slots=True)
class _Meter:
    cgroup: str
    usage: CgroupUsage
    rate: Rate


class Sampler:
    def __init__(self, proc: Path, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._node, self._node_rate = NodeUsage(proc), Rate()
        self._tier = self._meter(cgroups.layout.tier(files.BESTEFFORT), None)
        self._pods: dict[str, _Meter] = {}
        self._applications: dict[str, _Meter] = {}
        self._stalls: dict[tuple[str, str, str], int] = {}

    def watch(self, pods: Mapping[str, str], applications: Mapping[str, str]) -> None:
        """Both map to cgroups."""
        self._pods = {uid: self._meter(cgroup, self._pods.get(uid)) for uid, cgroup in pods.items()}
        self._applications = {
            name: self._meter(cgroup, self._applications.get(name)) for name, cgroup in applications.items()
        }

    def take(self, now: float, *, with_cache: bool) -> tuple[Sample, Sample] | None:
        """Return the sample to act on, and the one to report, which counts the page cache if asked."""
        cpu = self._node_rate.per_millisecond(self._node.cpu_us(), now)
        tier = self._tier.rate.per_millisecond(self._tier.usage.cpu_us(), now)
        memory = self._node.memory_bytes()
        pods = _read(self._pods, now, with_cache=with_cache)
        applications = _read(self._applications, now, with_cache=with_cache)
        if cpu is None or memory is None:
            return None
        held, cached = (
            Sample(
                node=Amount(cpu, memory[i]), pods=pods[i], applications=applications[i], tier_millicores=tier
            )
            for i in (0, 1)
        )
        return held, cached if with_cache else held

    def has_found(self, application: str) -> bool:
        return application in self._applications and self._applications[application].rate.is_readable

    def export_pressure(self) -> None:
        for tier in files.TIERS:
            for resource in ("memory", "cpu"):
                for kind, total in stalls_us(self._cgroups, self._cgroups.layout.tier(tier), resource):
                    key = tier, resource, kind
                    if total != (earlier := self._stalls.get(key)):
                        metrics.PRESSURE_SECONDS.labels(*key).inc(max(total - (earlier or 0), 0) / 1e6)
                        self._stalls[key] = total

    def _meter(self, cgroup: str, earlier: _Meter | None) -> _Meter:
        if earlier and earlier.cgroup == cgroup:
            return earlier
        return _Meter(cgroup, CgroupUsage(self._cgroups, cgroup), Rate())


def _read(
    meters: Mapping[str, _Meter], now: float, *, with_cache: bool
) -> tuple[dict[str, Amount], dict[str, Amount]]:
    # CPU time goes first, so that all of it is read as nearly at one moment as can be.
    rates = [meter.rate.per_millisecond(meter.usage.cpu_us(), now) for meter in meters.values()]
    held, cached = {}, {}
    for (key, meter), cpu in zip(meters.items(), rates, strict=True):
        if cpu is not None and (memory := meter.usage.memory_bytes()):
            held[key] = Amount(cpu, memory[0])
            if with_cache:
                cached[key] = Amount(cpu, memory[1])
    return held, cached
