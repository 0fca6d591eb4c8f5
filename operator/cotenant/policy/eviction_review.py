"""The manager's checks of a node's eviction request. A node may lie, so nothing in it is taken on trust."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from cotenant.api.eviction import (
    MAX_REQUEST_AGE_SECONDS,
    MEMORY_KINDS,
    Candidate,
    EvictionKind,
    EvictionRequest,
    Fate,
)
from cotenant.api.objects import Object, annotations_of, labels_of
from cotenant.policy.eviction_rules import why_spared
from cotenant.policy.measurements import parse_time
from cotenant.policy.qos import kube_class

# A pod that has gone since the node measured has freed its share as well.
FREEING_FATES = (Fate.EVICTED, Fate.WOULD_EVICT, Fate.LEAVING, Fate.GONE)
NOT_ON_THE_NODE = "it does not run on this node"

_WINDOW_SECONDS = 60


def is_fresh(request: EvictionRequest, now: float) -> bool:
    try:
        return abs(now - parse_time(request.time)) <= MAX_REQUEST_AGE_SECONDS
    except ValueError:
        return False


def why_not_evict(
    candidate: Candidate,
    pod: Object | None,
    *,
    node: str,
    kind: EvictionKind,
    strategy: Mapping[str, Any],
    now: float,
) -> tuple[Fate, str | None] | None:
    """Return None if the pod, as the API server holds it now, is to be evicted."""
    if pod is None or pod["metadata"]["uid"] != candidate.uid:
        return Fate.GONE, None
    spec = pod["spec"]
    if spec.get("nodeName") != node:
        return Fate.SPARED, NOT_ON_THE_NODE
    if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
        return Fate.GONE, None
    if deadline := pod["metadata"].get("deletionTimestamp"):
        if now <= parse_time(deadline):
            return Fate.LEAVING, None
        return Fate.SPARED, "it is being deleted already, and has outlasted its grace period"
    cause = why_spared(
        kind,
        strategy,
        labels=labels_of(pod),
        annotations=annotations_of(pod),
        priority=spec.get("priority"),
        kubernetes_class=kube_class(spec),
    )
    return (Fate.SPARED, cause) if cause else None


def show_amount(kind: EvictionKind, amount: int) -> str:
    return f"{amount / 2**20:.0f}Mi of memory" if kind in MEMORY_KINDS else f"{amount}m of CPU"


class RateLimit:
    """At most `per_minute` evictions in any 60 seconds."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._taken: deque[float] = deque()

    def take(self, now: float) -> bool:
        while self._taken and now - self._taken[0] >= _WINDOW_SECONDS:
            self._taken.popleft()
        if len(self._taken) >= self.per_minute:
            return False
        self._taken.append(now)
        return True

    def give_back(self, taken_at: float) -> None:
        if taken_at in self._taken:
            self._taken.remove(taken_at)
