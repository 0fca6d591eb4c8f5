"""The memory bounds of BE pods on a node where eviction does not end a shortage.

They lie on the pods and not on their tier, which also holds services that have no requests.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from cotenant.api.models.eviction import EvictionKind
from cotenant.api.node import cgroup_files as files
from cotenant.api.node.journal import OVERLAY
from cotenant.policy.features.eviction import EVICTION
from cotenant.policy.features.eviction.demands import may_take, working_kinds
from cotenant.policy.node.facts import PodFacts
from cotenant.policy.node.feature import Feature, File, Node, Reason, Status

TURN_SECONDS = 20.0  # A manager that has crashed is replaced within this time.
LOWEST_HOLD_PERCENT = 90

_MIB = 1 << 20
_SMALLEST_VICTIM_BYTES = 16 * _MIB

_BOUND = File(files.MEMORY_MAX, "memoryBackstop", OVERLAY)


class MemoryBackstop(Feature[None]):
    name = _BOUND.entry
    files = (_BOUND,)

    def status(self, settings: None, pods: Sequence[PodFacts], node: Node) -> Status:
        if is_on(node):
            yield self.name, ("Enforced", "Standby", None)

    def why_overlaid(self, name: str, pod: PodFacts | None, node: Node) -> Reason | None:
        rule = "the backstop's bound, while the node is above this"
        field = "resourceUsedThresholdWithBE.memoryEvictThresholdPercent"
        return node.settings.reason(rule, field) if name == _BOUND.name else None


MEMORY_BACKSTOP = MemoryBackstop()


class Marks(NamedTuple):
    """Bytes of the node's use."""

    threshold: int
    """Eviction starts."""
    hold: int
    """BE pods stop growing, once eviction has had its turn."""
    brink: int
    """They stop growing in any case. After that turn, they also give memory back."""


class Footprint(NamedTuple):
    """A pod's bytes."""

    charged: int
    """All that counts against its limit."""
    cache: int
    """What the kernel may reclaim."""
    anonymous: int
    """What ends with its processes, unlike the files of a tmpfs."""

    @property
    def held(self) -> int:
        return max(self.charged - self.cache, 0)


def is_on(node: Node) -> bool:
    kind = EvictionKind.BE_MEMORY
    return kind in node.options.eviction_kinds and kind in working_kinds(node.settings.of(EVICTION))


def threshold_bytes(threshold: Mapping[str, Any], capacity: int) -> int:
    return int(capacity * threshold["memoryEvictThresholdPercent"] // 100)


def marks(*, threshold: int, ceiling: int) -> Marks:
    """`ceiling` is the use at which the kernel would start to kill."""
    ceiling = max(ceiling, threshold)
    hold = max(ceiling * LOWEST_HOLD_PERCENT // 100, threshold + (ceiling - threshold) // 3)
    return Marks(threshold, hold, (hold + ceiling) // 2)


def slack_bytes(at: Marks, pods: int) -> int:
    """Return what a pod may still take on a full node, so that a steady one outlives the one that has filled it."""
    return (at.brink - at.hold) // (2 * pods)


def bound_bytes(pod: Footprint, *, room: int, slack: int, earlier: int | None) -> int:
    """Every pod may take all the `room`, since nobody knows which of them will grow.

    A bound is never below what the pod has, so setting it reclaims and kills nothing.
    """
    bound = pod.held + max(room, slack)
    if room < slack and earlier is not None:
        bound = min(bound, earlier)  # Slack is given once.
    return -(-max(bound, pod.charged, 1) // _MIB) * _MIB


def victim(pods: Iterable[tuple[PodFacts, Footprint]], threshold: Mapping[str, Any]) -> PodFacts | None:
    """Go by the order of eviction. A pod that it may not take comes last."""

    def rank(pair: tuple[PodFacts, Footprint]) -> tuple[bool, int, int]:
        pod, has = pair
        spared = not may_take(EvictionKind.BE_MEMORY, threshold, pod)
        return spared, pod.priority or 0, -has.anonymous

    large = [pair for pair in pods if pair[1].anonymous >= _SMALLEST_VICTIM_BYTES]
    return min(large, key=rank)[0] if large else None


def squeezed_bytes(pod: Footprint, *, excess: int) -> int:
    """The kernel kills until the pod fits. It must fit before the turn comes to its sandbox."""
    return max((pod.held - min(excess, pod.anonymous // 2)) // _MIB, 1) * _MIB
