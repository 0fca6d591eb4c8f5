import jsonpatch
from hypothesis import given
from hypothesis import strategies as st

from cotenant.webhook.patch import json_patch

KEYS = st.sampled_from(["a", "b", "a/b", "~1", "", "0"])
VALUES = st.recursive(
    st.sampled_from([None, 2, "x", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_an_independent_implementation_arrives_at_the_new_document(old, new):
    patch = json_patch(old, new)
    assert jsonpatch.apply_patch(old, patch) == new
    assert bool(patch) == (old != new)
