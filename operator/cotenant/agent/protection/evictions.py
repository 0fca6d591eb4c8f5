"""Keeps the node's requests for evictions: when to ask, when to ask again, and when to take one back."""

import logging
import math
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cotenant.agent.protection import metrics
from cotenant.agent.protection.departures import Departures
from cotenant.api.eviction import MEMORY_KINDS, EvictionKind
from cotenant.api.objects import Object
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.protection import eviction
from cotenant.policy.protection.facts import Room
from cotenant.policy.protection.history import Series
from cotenant.policy.protection.sample import Sample
from cotenant.policy.protection.settings import Strategy

log = logging.getLogger(__name__)

MEMORY_PAUSE_SECONDS = 4.0
CPU_PAUSE_SECONDS = 20.0
REPORT_ONLY_PAUSE_SECONDS = 60.0

_REMEMBERED_REQUESTS = 16  # An answer comes within 30 s, and at most one request in 4 s.
_LARGEST_INTEGER = 2**63 - 1


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


@dataclass(frozen=True, slots=True)
class _Node:
    strategy: Strategy
    room: Room
    pods: Sequence[PodFacts]
    kinds: Sequence[EvictionKind]


class Evictions:
    def __init__(self, allowed: Collection[str]) -> None:
        self._allowed = allowed
        self._node: _Node | None = None
        self._cpu: Series[eviction.CpuFigures] = Series()
        self._requests: dict[EvictionKind, Object] = {}
        self._asked_at: dict[EvictionKind, float] = {}
        self._episode_ids: dict[EvictionKind, deque[str]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_REQUESTS)
        )
        self._departures = Departures()

    def configure(self, strategy: Strategy, room: Room, pods: Sequence[PodFacts]) -> None:
        self._node = _Node(strategy, room, pods, eviction.working_kinds(strategy.threshold))

    def run(
        self, sample: Sample | None, be_limit: int | None, now: float, short_ids: Collection[str]
    ) -> list[Object]:
        """Return the requests that stand. `short_ids` are those of requests whose candidates ran out."""
        node, earlier, self._requests = self._node, self._requests, {}
        if node is None or sample is None or not node.kinds:
            self._episode_ids.clear()
            return []
        scene = eviction.Scene(
            threshold=node.strategy.threshold,
            room=node.room,
            pods=node.pods,
            sample=sample,
            cpu=self._cpu_figures(node, sample, be_limit, now),
            lingering=self._departures.lingering(node.pods, now),
        )
        # Two kinds that each free the whole amount would free it twice, so the later waits for the earlier.
        served: set[bool] = set()
        for kind in node.kinds:
            of_memory, acts = kind in MEMORY_KINDS, kind in self._allowed
            demand = None if acts and of_memory in served else eviction.demand(kind, scene)
            pausing = now - self._asked_at.get(kind, -math.inf) < self._pause(kind)
            if demand and not pausing:
                self._requests[kind], self._asked_at[kind] = _request(demand), now
                self._episode_ids[kind].append(self._requests[kind]["id"])
            elif demand and kind in earlier:
                self._requests[kind] = earlier[kind]
            if not demand and not pausing:
                # An answer stays in the status for good, and says nothing about the next shortage.
                self._episode_ids.pop(kind, None)
            elif acts and not any(each in short_ids for each in self._episode_ids[kind]):
                served.add(of_memory)
        return list(self._requests.values())

    def _pause(self, kind: EvictionKind) -> float:
        if kind not in self._allowed:
            return REPORT_ONLY_PAUSE_SECONDS
        return MEMORY_PAUSE_SECONDS if kind in MEMORY_KINDS else CPU_PAUSE_SECONDS

    def _cpu_figures(
        self, node: _Node, sample: Sample, be_limit: int | None, now: float
    ) -> tuple[eviction.CpuFigures, eviction.CpuFigures] | None:
        if (
            be_limit is None
            or sample.tier_millicores is None
            or not {EvictionKind.BE_CPU, EvictionKind.CPU} & {*node.kinds}
        ):
            return None
        window = node.strategy.threshold["cpuEvictTimeWindowSeconds"]
        figures = eviction.cpu_figures(
            node.pods, sample, tier_use=sample.tier_millicores, tier_limit=be_limit
        )
        self._cpu.add(now, figures, window)
        points = self._cpu.within(now, window, covering=1 / 3)
        if not points:
            return None
        return figures, eviction.CpuFigures(
            *(sum(column) // len(points) for column in zip(*points, strict=True))
        )


def _request(demand: eviction.Demand) -> Object:
    metrics.EVICTION_REQUESTS.labels(demand.kind.value).inc()
    told = {"kind": demand.kind.value, "cause": demand.message, "first": demand.candidates[0][0].key}
    log.warning("the node needs evictions", extra=told)
    return {
        "kind": demand.kind.value,
        "id": uuid.uuid4().hex,
        "time": timestamp(),
        "amount": min(demand.amount, _LARGEST_INTEGER),
        "message": demand.message,
        "candidates": [
            {
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
                "frees": min(frees, _LARGEST_INTEGER),
            }
            for pod, frees in demand.candidates
        ],
    }
