"""Which CPUs the BE pods of a node may run on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import cycle, pairwise

from cotenant.api.node.topology import Cpu
from cotenant.policy.features.cpu_suppression import GROWTH_PERCENT, settled_millicores
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.qos import QoS, declared_qos


def pinned_cpus(pods: Iterable[PodFacts], qos: QoS) -> frozenset[int]:
    return frozenset(cpu for pod in pods if declared_qos(pod.labels) is qos for cpu in pod.pinned_cpus)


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


def choose_shared_cpus(count: int, eligible: Sequence[Cpu], exclusive: Sequence[Cpu]) -> frozenset[int]:
    """The kubelet hands out the lowest cores first, to the system and then to pods, so start at the other end.

    A CPU whose sibling a pod has to itself comes last, since the two share a core.
    """
    owned = set(map(_core, exclusive))
    first = min((*eligible, *exclusive), key=lambda cpu: cpu.id)

    def rank(cpu: Cpu) -> int:
        return 2 if _core(cpu) in owned else _core(cpu) == _core(first)

    taken: list[int] = []
    for turn in range(3):
        taken += _pick(count - len(taken), [cpu for cpu in eligible if rank(cpu) == turn], order=-1)
    return frozenset(taken)


def _core(cpu: Cpu) -> tuple[int, int, int]:
    return cpu.node, cpu.socket, cpu.core


def _pick(count: int, pool: Sequence[Cpu], *, order: int = 1) -> list[int]:
    """Spread over NUMA nodes and sockets, in whole cores, so that few services get a BE sibling."""
    by_place: dict[tuple[int, int], list[Cpu]] = defaultdict(list)
    for cpu in sorted(pool, key=lambda cpu: (order * cpu.core, order * cpu.id)):
        by_place[cpu.node, cpu.socket].append(cpu)
    buckets = sorted(by_place.values(), key=lambda bucket: (-len(bucket), order * bucket[0].id))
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
