"""Which of many selectors match, in a time that follows the labels and not the selectors.

A set of selectors is an integer with one bit for each, so that one operation serves them all.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cotenant.api.models.selector import Selector

_Label = str | tuple[str, str]  # A name with any value, or with this one.


class SelectorIndex:
    """A selector matches if the labels meet as many of its wanted names as it has, and nothing that it bars."""

    def __init__(self, selectors: Sequence[Selector | None]) -> None:
        self._valid = 0
        self._wanting: dict[_Label, int] = defaultdict(int)
        self._barring: dict[_Label, int] = defaultdict(int)
        self._wanted_counts: list[int] = []
        for place, selector in enumerate(selectors):
            if selector:
                self._add(selector, 1 << place)

    def matching(self, labels: Mapping[str, str]) -> int:
        matching = self._valid
        if not matching:
            return 0
        counts: list[int] = []
        for label in labels.items():
            if wanting := self._wanting.get(label, 0) | self._wanting.get(label[0], 0):
                _count(counts, wanting)
            if barring := self._barring.get(label, 0) | self._barring.get(label[0], 0):
                matching &= ~barring
        counts += [0] * len(self._wanted_counts)
        for met, wanted in zip(counts, self._wanted_counts, strict=False):
            matching &= ~(met ^ wanted)
        return matching

    def _add(self, selector: Selector, bit: int) -> None:
        self._valid |= bit
        wanted: dict[str, frozenset[str] | None] = {}
        for each in selector.requirements:
            if not each.wanted:
                _mark(self._barring, each.key, each.values, bit)
            elif (earlier := wanted.get(each.key)) is None:
                wanted[each.key] = each.values
            elif each.values is not None:
                wanted[each.key] = earlier & each.values
        for key, values in wanted.items():
            _mark(self._wanting, key, values, bit)
            _count(self._wanted_counts, bit)


def places_in(selectors: int) -> Iterator[int]:
    """Yield the places of a set's selectors, from the first on."""
    while selectors:
        lowest = selectors & -selectors
        yield lowest.bit_length() - 1
        selectors ^= lowest


def _mark(table: dict[_Label, int], key: str, values: frozenset[str] | None, bit: int) -> None:
    if values is None:
        table[key] |= bit
    for value in values or ():
        table[key, value] |= bit


def _count(digits: list[int], selectors: int) -> None:
    """Add 1 to the count of each of the selectors. `digits[n]` is the set of those whose count has bit n."""
    for place, digit in enumerate(digits):
        digits[place], selectors = digit ^ selectors, digit & selectors
        if not selectors:
            return
    digits.append(selectors)
