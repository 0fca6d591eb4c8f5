import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.amount import parse_amount
from cotenant.api.duration import format_duration, parse_duration
from cotenant.api.quantity import stored_quantity


@given(st.integers(-5, 10**20), st.sampled_from(["", "m", "n", "k", "Mi", ".5", "e3"]))
def test_the_short_cut_agrees_with_exact_quantities(number, suffix):
    text = f"{number}{suffix}"
    exact = max(stored_quantity(text), 0)
    assert parse_amount({"cpu": text, "memory": text}) == (math.ceil(exact * 1000), math.ceil(exact))


@pytest.mark.parametrize(
    ("text", "spelled"), [("5m", "5m0s"), ("1.5h", "1h30m0s"), ("1m500ms", "1m0s"), ("0", "0s")]
)
def test_durations_are_spelled_as_go_does(text, spelled):
    assert format_duration(parse_duration(text)) == spelled


@given(st.integers(0, 10**9))
def test_a_duration_survives_a_round_trip(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("text", ["", "5", "5d", "-5m", "m", "1s" * 50])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)
