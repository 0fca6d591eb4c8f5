import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.node.id_list import format_id_list, parse_id_list


@pytest.mark.parametrize(
    ("text", "ids"),
    [("", ()), ("0", (0,)), ("0,2-3", (0, 2, 3)), (" 3, 1 \n", (1, 3)), ("1-4,2-3,4", (1, 2, 3, 4))],
)
def test_a_list_gives_each_id_once_in_order(text, ids):
    assert parse_id_list(text, highest=7) == ids


@pytest.mark.parametrize(
    "text", ["a", "1,", "-1", "1-", "3-1", "8", "0-999999999", "1 2", "\u0663", "9" * 5000]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"neither a number|backwards|above 7"):
        parse_id_list(text, highest=7)


def test_runs_are_written_as_ranges():
    assert format_id_list([5, 0, 2, 3, 3]) == "0,2-3,5"


@given(st.sets(st.integers(0, 40)))
def test_formatting_loses_nothing(ids):
    assert parse_id_list(format_id_list(ids), highest=40) == tuple(sorted(ids))
