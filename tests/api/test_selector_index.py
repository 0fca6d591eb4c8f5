"""The index gives what asking each selector would give."""

from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant.api.models.selector import parse_selector
from cotenant.api.models.selector_index import SelectorIndex, places_in
from cotenant.policy.config.config_map import Entry, KeyConfig

KEYS, VALUES = st.sampled_from("abcde"), st.sampled_from(["x", "y", ""])
REQUIREMENTS = st.fixed_dictionaries(
    {"key": KEYS, "operator": st.sampled_from(["Exists", "DoesNotExist"])}
) | st.fixed_dictionaries(
    {"key": KEYS, "operator": st.sampled_from(["In", "NotIn"]), "values": st.lists(VALUES, min_size=1)}
)
LABELS = st.dictionaries(KEYS, VALUES)
SELECTOR = st.fixed_dictionaries(
    {"matchLabels": LABELS, "matchExpressions": st.lists(REQUIREMENTS, max_size=3)}
).map(parse_selector)
SELECTORS = st.lists(SELECTOR | st.none(), max_size=6)


@settings(max_examples=200)
@given(SELECTORS, LABELS)
def test_matching(selectors, drawn):
    index = SelectorIndex(selectors)
    for labels in (drawn, *(drawn | each.example() for each in selectors if each)):
        expected = [place for place, each in enumerate(selectors) if each and each.matches(labels)]
        assert list(places_in(index.matching(labels))) == expected


@given(SELECTORS)
def test_overlaps(selectors):
    entries = tuple(Entry(str(place), "", each, {}) for place, each in enumerate(selectors))
    valid = [each for each in entries if each.selector]
    expected = {
        later.path: earlier.path
        for place, later in enumerate(valid)
        for earlier in reversed(valid[:place])
        if earlier.selector.matches(later.selector.example())
        or later.selector.matches(earlier.selector.example())
    }
    assert {later.path: earlier.path for later, earlier in KeyConfig({}, {}, entries).overlaps()} == expected
