"""Which CPUs the BE pods of a node may run on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import cycle, pairwise

from cotenant.api.topology import Cpu
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.protection.suppression import GROWTH_PERCENT, settled_millicores
from cotenant.policy.qos import QoS, declared_qos


def pinned_cpus(pods: Iterable[PodFacts], qos: QoS) -> frozenset[int]:
    return frozenset(
        cpu for pod in pods if declared_qos(pod.labels) is qos for cpu in pod.standing.pinned_cpus
    )


def cpu_count(*, allowed: int, current: int, all_cpus: int) -> int:
    """Return how many CPUs carry `allowed` millicores, one round after BE pods had `current` CPUs."""
    step = -(-all_cpus * GROWTH_PERCENT // 100)
    return min(settled_millicores(allowed, by_quota=False) // 1000, current + step)


def choose_cpus(count: int, eligible: Sequence[Cpu], lsr_cpus: Collection[int]) -> frozenset[int]:
    """LSR pods share their CPUs with BE pods, in the same measure as everybody else."""
    count = min(count, len(eligible))
    pinned = [cpu for cpu in eligible if cpu.id in lsr_cpus]
    from_pinned = count * len(pinned) // len(eligible) if pinned else 0
    others = [cpu for cpu in eligible if cpu.id not in lsr_cpus]
    return frozenset((*_pick(from_pinned, pinned), *_pick(count - from_pinned, others)))


def _pick(count: int, pool: Sequence[Cpu]) -> list[int]:
    """Spread over NUMA nodes and sockets, in whole cores, so that few services get a BE sibling."""
    by_place: dict[tuple[int, int], list[Cpu]] = defaultdict(list)
    for cpu in sorted(pool, key=lambda cpu: (cpu.core, cpu.id)):
        by_place[cpu.node, cpu.socket].append(cpu)
    buckets = sorted(by_place.values(), key=lambda bucket: (-len(bucket), bucket[0].id))
    turns = cycle(buckets)
    taken: list[int] = []
    while count - len(taken) >= 2 and any(map(_siblings, buckets)):
        bucket = next(turns)
        for cpu in _siblings(bucket):
            bucket.remove(cpu)
            taken.append(cpu.id)
    if count - len(taken) >= 2:
        turns = cycle(buckets)
    while len(taken) < count and any(buckets):
        if bucket := next(turns):
            taken.append(bucket.pop(0).id)
    return taken


def _siblings(bucket: Sequence[Cpu]) -> tuple[Cpu, ...]:
    return next((pair for pair in pairwise(bucket) if pair[0].core == pair[1].core), ())
