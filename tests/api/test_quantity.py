from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.api.quantity import LARGEST, InvalidQuantity, format_quantity, parse_quantity, stored_quantity


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1k", 1000),
        ("1.5Gi", 1610612736),
        ("250m", Fraction(1, 4)),
        ("1e3", 1000),
        ("1E", 10**18),
        ("1E-3", Fraction(1, 1000)),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("-2Ki", -2048),
        (0.1, Fraction(1, 10)),
        pytest.param("0.1n", Fraction(1, 10**9), id="less than a billionth rounds up"),
    ],
)
def test_parse(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    "text", ["", "1K", "1GB", "1 Gi", "1\n", "Gi", "1e", "1_0", "\u0661", "1e999999999", "9" * 200, True]
)
def test_refused(text):
    with pytest.raises(InvalidQuantity):
        parse_quantity(text)


@pytest.mark.parametrize(
    ("value", "binary", "text"),
    [
        (0, True, "0"),
        (1000, False, "1k"),
        (1500, False, "1500"),
        (Fraction(3, 2), False, "1500m"),
        (1536 * 2**20, True, "1536Mi"),
        (2_073_741_824, True, "2073741824"),
        (1000, True, "1k"),
        (2**31, False, "2147483648"),
    ],
)
def test_format(value, binary, text):
    assert format_quantity(value, binary=binary) == text


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from([Fraction(1, 10**9), Fraction(1, 1000), 1, 1000, 2**20]),
    st.booleans(),
)
def test_formatting_loses_nothing(number, unit, binary):
    assert parse_quantity(format_quantity(number * unit, binary=binary)) == number * unit


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.5Gi", 1610612736),
        ("1e19", LARGEST),
        ("1e102", LARGEST),
        ("-1e102", -LARGEST),
        ("0e102", 0),
        ("1e-999", Fraction(1, 10**9)),
        pytest.param("1e" + "9" * 5000, LARGEST, id="an exponent that would take ages"),
        pytest.param("9" * 5000 + "Ki", LARGEST, id="many digits"),
        pytest.param("0" * 200 + "2Ki", 2048, id="long and small"),
    ],
)
def test_a_stored_amount_of_any_size_is_read(text, value):
    assert stored_quantity(text) == value


@pytest.mark.parametrize("text", ["", "1GB", "9" * 1_000_000 + "x"], ids=range(3))
def test_a_stored_amount_must_be_a_quantity(text):
    with pytest.raises(InvalidQuantity):
        stored_quantity(text)


@given(st.integers(0, 10**30), st.integers(-300, 300))
def test_a_stored_amount_never_reads_as_much_less_than_it_is(number, exponent):
    true = min(number * Fraction(10) ** exponent, LARGEST)
    assert true * Fraction(999_999, 10**6) <= stored_quantity(f"{number}e{exponent}") <= LARGEST
