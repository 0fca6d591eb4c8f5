"""Running sums over the shares of Nodes and Pods. Amounts are in thousandths of their unit."""

from collections import Counter
from dataclasses import dataclass

_SHARE_BYTES = 250
_AMOUNT_BYTES = 150

# For each name: the sum, and how many objects have it. A zero stays while a Node still lists it.
Sums = dict[str, list[int]]


@dataclass(frozen=True, slots=True, eq=False)
class Share:
    """What one object adds to the sums. Objects that add the same can use one Share."""

    counters: tuple[str, ...]
    total: str = "allocatable"
    amounts: tuple[tuple[str, int], ...] = ()

    @property
    def size_bytes(self) -> int:
        return _SHARE_BYTES + sum(_AMOUNT_BYTES + len(name) for name, _ in self.amounts)


class Tally:
    """`counts` and `totals` are whole after `settle`. `names` and `held_bytes` are never too low."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.totals: dict[str, Sums] = {"allocatable": {}, "allocated": {}, "allocating": {}}
        self.names = self.held_bytes = 0
        self._users: dict[Share, int] = {}
        # Users gained or lost since the last summary. The replicas of a workload then cost one addition.
        self._unsettled: dict[Share, int] = {}

    def count(self, share: Share, objects: int) -> None:
        unsettled = self._unsettled
        unsettled[share] = unsettled.get(share, 0) + objects
        if share not in self._users:
            self.settle()  # Only a new share can bring new names.

    def settle(self) -> None:
        for share, objects in self._unsettled.items():
            if objects:
                self._add(share, objects)
        self._unsettled.clear()

    def without(self, part: "Tally", total: str) -> Sums:
        """Return one total, less what the objects that are also in `part` add to it."""
        left = {}
        for name, (amount, objects) in self.totals[total].items():
            less, fewer = part.totals[total].get(name, (0, 0))
            if objects > fewer:
                left[name] = [amount - less, objects - fewer]
        return left

    def _add(self, share: Share, objects: int) -> None:
        counts, sums = self.counts, self.totals[share.total]
        for counter in share.counters:
            counts[counter] += objects
        for name, amount in share.amounts:
            entry = sums.get(name)
            if entry is None:
                sums[name] = [objects * amount, objects]
                self.names += 1
            elif entry[1] + objects:
                entry[0] += objects * amount
                entry[1] += objects
            else:
                del sums[name]
                self.names -= 1
        users = self._users[share] = self._users.get(share, 0) + objects
        if users == 0:
            del self._users[share]
            self.held_bytes -= share.size_bytes
        elif users == objects:
            self.held_bytes += share.size_bytes
