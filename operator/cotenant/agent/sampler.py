"""Turns the kernel's counters into the use of one round."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cotenant.agent.host import Host
from cotenant.api.amount import Amount
from cotenant.api.node import cgroup_files as files
from cotenant.linux.cgroups import Cgroups
from cotenant.linux.kata_overhead import overhead_cgroups
from cotenant.linux.protected_cache import ProtectedCache
from cotenant.linux.usage import CgroupUsage, NodeUsage
from cotenant.policy.node.sample import Sample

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


class _Use(NamedTuple):
    cgroup: str
    cpu: int
    memory: tuple[int, int]
    """Without the page cache, and with it."""


class Sampler:
    def __init__(self, host: Host, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._node, self._node_rate = NodeUsage(host.root / "proc"), Rate()
        self._cache = ProtectedCache(host.proc, cgroups)
        self._cpu_rates: dict[int, Rate] = defaultdict(Rate)
        self._tier = self._meter(cgroups.layout.tier(files.BESTEFFORT), None)
        self._pods: dict[str, _Meter] = {}
        self._applications: dict[str, _Meter] = {}
        self._overheads: dict[str, dict[str, _Meter]] = {}

    def watch(self, pods: Mapping[str, str], applications: Mapping[str, str], in_vms: Iterable[str]) -> None:
        """The first two map to cgroups. `in_vms` are the UIDs of Kata pods."""
        self._pods = self._meters(pods, self._pods)
        self._applications = self._meters(applications, self._applications)
        self._overheads = {uid: self._overheads.get(uid, {}) for uid in in_vms}

    def take(
        self, now: float, *, with_cache: bool, exclusive: Collection[int] | None
    ) -> tuple[Sample, Sample] | None:
        """Return the sample to act on, and the one to report, which counts all the page cache if asked."""
        cpu = self._node_rate.per_millisecond(self._node.cpu_us(), now)
        exclusive_use = 0 if exclusive is None else self._use_of(exclusive, now)
        tier = self._tier.rate.per_millisecond(self._tier.usage.cpu_us(), now)
        memory = self._node.memory_bytes()
        pods, applications = _read(self._pods, now), _read(self._applications, now)
        overhead, unmeasured = self._add_overheads(pods, now)
        if cpu is None or memory is None:
            return None
        kept, kept_in = self._cache.measure(now, {use.cgroup: use.memory for use in pods.values()})

        def held(uses: Mapping[str, _Use]) -> dict[str, Amount]:
            return {key: Amount(u.cpu, u.memory[0] + kept_in.get(u.cgroup, 0)) for key, u in uses.items()}

        def cached(uses: Mapping[str, _Use]) -> dict[str, Amount]:
            return {key: Amount(use.cpu, use.memory[1]) for key, use in uses.items()}

        sample = Sample(
            node=Amount(cpu, memory[0] + kept),
            pods=held(pods),
            applications=held(applications),
            tier_millicores=tier,
            exclusive_millicores=len(exclusive or ()) * 1000,
            exclusive_use=exclusive_use,
            overhead_millicores=overhead,
            unmeasured=unmeasured,
        )
        if not with_cache:
            return sample, sample
        return sample, Sample(
            node=Amount(cpu, memory[1]), pods=cached(pods), applications=cached(applications)
        )

    def has_found(self, application: str) -> bool:
        return application in self._applications and self._applications[application].rate.is_readable

    def _use_of(self, cpus: Collection[int], now: float) -> int:
        """A CPU that cannot be read counts as idle, which leaves BE pods the least."""
        counts = self._node.cpu_us_by_cpu()
        rates = {cpu: self._cpu_rates[cpu].per_millisecond(count, now) for cpu, count in counts.items()}
        return sum(rates.get(cpu) or 0 for cpu in cpus)

    def _add_overheads(self, pods: dict[str, _Use], now: float) -> tuple[dict[str, int], frozenset[str]]:
        """Complete the use of Kata pods. Return the millicores that this adds, and the pods that it removes."""
        added, unmeasured = {}, set()
        for uid, earlier in self._overheads.items():
            found = overhead_cgroups(self._cgroups, self._pods[uid].cgroup)
            meters = self._overheads[uid] = self._meters(dict(zip(found, found, strict=True)), earlier)
            outside = _read(meters, now).values()
            if own := pods.pop(uid, None):
                held, cached = map(sum, zip(own.memory, *(each.memory for each in outside), strict=True))
                if held:
                    added[uid] = sum(each.cpu for each in outside)
                    pods[uid] = _Use(own.cgroup, own.cpu + added[uid], (held, cached))
                else:  # No VM runs without memory.
                    unmeasured.add(uid)
        return added, frozenset(unmeasured)

    def _meters(self, cgroups: Mapping[str, str], earlier: Mapping[str, _Meter]) -> dict[str, _Meter]:
        return {key: self._meter(cgroup, earlier.get(key)) for key, cgroup in cgroups.items()}

    def _meter(self, cgroup: str, earlier: _Meter | None) -> _Meter:
        if earlier and earlier.cgroup == cgroup:
            return earlier
        return _Meter(cgroup, CgroupUsage(self._cgroups, cgroup), Rate())


def _read(meters: Mapping[str, _Meter], now: float) -> dict[str, _Use]:
    # CPU time goes first, so that all of it is read as nearly at one moment as can be.
    rates = [meter.rate.per_millisecond(meter.usage.cpu_us(), now) for meter in meters.values()]
    return {
        key: _Use(meter.cgroup, cpu, memory)
        for (key, meter), cpu in zip(meters.items(), rates, strict=True)
        if cpu is not None and (memory := meter.usage.memory_bytes())
    }
