"""A member's sums, adjusted by each change of a Node or Pod. Amounts are in thousandths of their unit."""

import heapq
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from cotenant.api.objects import Object
from cotenant.api.quantity import format_quantity

MILLI = 1000
MAX_HELD_BYTES = 192 << 20  # Kubernetes' most, 150,000 pods, if no two are alike; else some 700,000.
MAX_NAMES_HELD = 20_000
MAX_NAMES_SHOWN = 128

_OBJECT_BYTES = 190  # An informer's entry, without its key.
_SHARE_BYTES = 250
_AMOUNT_BYTES = 150
_PHASES = ("Pending", "Running", "Succeeded", "Failed")
_RESOURCE_NAME = re.compile(r"([-a-z0-9.]{1,253}/)?[-A-Za-z0-9_.]{1,63}")


@dataclass(frozen=True, slots=True, eq=False)
class Share:
    """What one object adds to the sums. Objects that add the same can use one Share."""

    counters: tuple[str, ...]
    total: str = "allocatable"
    amounts: tuple[tuple[str, int], ...] = ()

    @property
    def size_bytes(self) -> int:
        return _SHARE_BYTES + sum(_AMOUNT_BYTES + len(name) for name, _ in self.amounts)


def node_share(*, ready: bool, allocatable: Mapping[str, int] | None) -> Share:
    """`allocatable` is None when it could not be read."""
    counters = ("nodes", "ready") if ready else ("nodes",)
    if allocatable is None:
        return Share((*counters, "unread"))
    return Share(counters, "allocatable", tuple(allocatable.items()))


def pod_share(*, phase: str, bound: bool, requests: Mapping[str, int] | None) -> Share:
    """`requests` is the pod's total, or None when it could not be read."""
    counters: tuple[str, ...] = ("pods", phase if phase in _PHASES else "Unknown")
    if phase in ("Succeeded", "Failed"):
        return Share(counters)
    if requests is None:
        counters += ("unread",)
    amounts = [
        # Like the scheduler, round once for each pod: CPU to milli-cores, and the rest to whole numbers.
        (name, amount if name == "cpu" else amount + -amount % MILLI)
        for name, amount in (requests or {}).items()
        if amount and _is_scheduled(name)
    ]
    return Share(counters, "allocated" if bound else "allocating", (("pods", MILLI), *amounts))


def is_resource_name(name: str) -> bool:
    return _RESOURCE_NAME.fullmatch(name) is not None


def _is_scheduled(name: str) -> bool:
    return name == "cpu" or "/" in name or _is_bytes(name) or name.startswith("attachable-volumes-")


def _is_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")


@dataclass(frozen=True)
class Summary:
    figures: Object  # nodeSummary, resourceSummary and podSummary
    unread_objects: int = 0
    hidden_names: int = 0


class Ledger:
    """The sums over the shares that `change` has been told of."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        # For each name: the sum, and how many objects have it. A zero stays while a Node still lists it.
        self._totals: dict[str, dict[str, list[int]]] = {"allocatable": {}, "allocated": {}, "allocating": {}}
        self._users: dict[Share, int] = {}
        # Users gained or lost since the last summary. The replicas of a workload then cost one addition.
        self._unsettled: dict[Share, int] = {}
        self._held_bytes = 0

    def change(self, key: str, old: Share | None, new: Share | None) -> None:
        unsettled = self._unsettled
        if old is None:
            self._held_bytes += _OBJECT_BYTES + key.__sizeof__()
        else:
            unsettled[old] = unsettled.get(old, 0) - 1
        if new is None:
            self._held_bytes -= _OBJECT_BYTES + key.__sizeof__()
        else:
            unsettled[new] = unsettled.get(new, 0) + 1
            if new not in self._users:
                self._settle()  # Only a new share can bring new names, which `excess` must know of.

    def excess(self) -> str | None:
        """Say which limit the member has passed, if any."""
        if self._held_bytes <= MAX_HELD_BYTES and self._counts["names"] <= MAX_NAMES_HELD:
            return None
        self._settle()  # What has gone may have made room.
        if self._held_bytes > MAX_HELD_BYTES:
            return f"its Nodes and Pods need more than {MAX_HELD_BYTES >> 20} MiB"
        if self._counts["names"] > MAX_NAMES_HELD:
            return f"its Nodes and Pods use more than {MAX_NAMES_HELD} resource names"
        return None

    def summary(self) -> Summary:
        self._settle()
        counts = self._counts
        nodes = {"totalNum": counts["nodes"], "readyNum": counts["ready"]}
        pods = {phase.lower(): counts[phase] for phase in (*_PHASES, "Unknown")}
        return Summary(
            figures={
                "nodeSummary": {name: count for name, count in nodes.items() if count},
                "resourceSummary": {name: self._shown(sums) for name, sums in self._totals.items() if sums},
                "podSummary": {"total": counts["pods"], **pods},
            },
            unread_objects=counts["unread"],
            hidden_names=sum(max(len(sums) - MAX_NAMES_SHOWN, 0) for sums in self._totals.values()),
        )

    def _settle(self) -> None:
        for share, objects in self._unsettled.items():
            if objects:
                self._add(share, objects)
        self._unsettled.clear()

    def _add(self, share: Share, objects: int) -> None:
        counts, sums = self._counts, self._totals[share.total]
        for counter in share.counters:
            counts[counter] += objects
        for name, amount in share.amounts:
            entry = sums.get(name)
            if entry is None:
                sums[name] = [objects * amount, objects]
                counts["names"] += 1
            elif entry[1] + objects:
                entry[0] += objects * amount
                entry[1] += objects
            else:
                del sums[name]
                counts["names"] -= 1
        users = self._users[share] = self._users.get(share, 0) + objects
        if users == 0:
            del self._users[share]
            self._held_bytes -= share.size_bytes
        elif users == objects:
            self._held_bytes += share.size_bytes

    def _shown(self, sums: Mapping[str, list[int]]) -> dict[str, str]:
        def rank(name: str) -> tuple[bool, bool, int, str]:
            # Invented names must not push out the real ones, which Nodes offer and many objects use.
            return name not in ("cpu", "memory", "pods"), name not in offered, -sums[name][1], name

        offered = self._totals["allocatable"]
        return {
            name: format_quantity(Fraction(sums[name][0], MILLI), binary=_is_bytes(name))
            for name in sorted(heapq.nsmallest(MAX_NAMES_SHOWN, sums, key=rank))
        }
