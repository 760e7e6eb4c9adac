from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xaihelpers.errors import InputError
from xaihelpers.io.category_parsing import parse_categories
from xaihelpers.io.column_parsing import infer_decimal_separator, is_numeric_column, parse_numbers


def make_column(*values, dtype=None):
    return pd.Series(values, name="x", dtype=dtype)


@pytest.mark.parametrize(
    ("strings", "expected"),
    [
        (["1,100", "2.5"], [1100, 2.5]),
        (["1,100", "2,5"], [1.1, 2.5]),
        (["1,100", "1,200,000"], [1100, 1_200_000]),
        (["13.5%", " 7 %", "0"], [13.5, 7, 0]),
        (["$5,000", "300", "-$20", "($1,250)"], [5000, 300, -20, -1250]),
        (["1.234,56", "2.000", "12 500,5 €"], [1234.56, 2000, 12500.5]),
        (["1\u00a0234.5", "1'000", "12,34,567"], [1234.5, 1000, 1_234_567]),
        (["−3", "4-", "(5)", "+6", "１２", "1.5E+03", ".5"], [-3, -4, -5, 6, 12, 1500, 0.5]),
        (["CAD 500", "20 cad", "\x0c"], [500, 20, np.nan]),
        ([" 36 months", "1 month"], [36, 1]),
        (["TRUE", "false", None], [1, 0, np.nan]),
        (["?", "NA", "NULL", "#N/A", "n/a", "None", " ", ".", "7"], [np.nan] * 8 + [7]),
        ([".a", ".Z", "._", "7"], [np.nan] * 3 + [7]),
        (["2 yrs", "1 year"], [2, 1]),
        (["inf", "-inf", "$2"], [np.inf, -np.inf, 2]),
    ],
)
@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_parse_numbers_parses_formatted_strings(strings, expected, dtype):
    np.testing.assert_array_equal(parse_numbers(make_column(*strings, dtype=dtype)), expected)


@pytest.mark.parametrize(
    ("strings", "decimal", "message"),
    [
        (["1,100", "300"], None, "'1,100', which could be 1100 or 1.100.*'decimal' key"),
        (["1,5", "2.5"], None, "both decimal points and decimal commas"),
        (["1,5"], ".", "'1,5'.*'decimal' key"),
        (["2.5"], ",", r"'2\.5'.*'decimal' key"),
        (["13.5%", "0.07"], None, "with '%' and values without"),
        (["$5", "€5"], None, "mixes the units"),
        (["6 months", "2 years"], None, "mixes the units"),
        (["5k", "300"], None, "'5k'"),
        (["about 12", "3"], None, "'about 12'.*'missing' key"),
        (["-", "3"], None, "'-'"),
        (["12,34,5", "1.5"], None, "'12,34,5'"),
        (["(5", "3"], None, r"'\(5'"),
    ],
)
def test_parse_numbers_error_names_column_and_cause(strings, decimal, message):
    with pytest.raises(InputError, match=f"column 'x' .*{message}"):
        parse_numbers(make_column(*strings), decimal)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([".,", ",.", ", "]))
def test_parse_numbers_round_trips_formatted_values(cents, separators):
    translation = str.maketrans(".,", separators)
    strings = make_column(*(f"{cent / 100:,.2f}".translate(translation) for cent in cents))
    assert parse_numbers(strings).tolist() == [cent / 100 for cent in cents]


def test_decimal_separator_applies_only_to_strings():
    assert parse_numbers(make_column("1.100", 1.125, Decimal("2.5")), ",").tolist() == [
        1100,
        1.125,
        2.5,
    ]
    assert parse_numbers(make_column("1,100"), ".").tolist() == [1100]


def test_parse_numbers_treats_declared_markers_as_missing():
    parsed = parse_numbers(make_column("Refused", "-1", "4"), missing=["refused", "-1"])
    np.testing.assert_array_equal(parsed, [np.nan, np.nan, 4])


def test_is_numeric_column_detects_numbers_and_rejects_ambiguous_separator():
    assert is_numeric_column(make_column("$1,100", "?"))
    assert not is_numeric_column(make_column("10+ years", "2 years"))
    with pytest.raises(InputError, match="could be 1100"):
        is_numeric_column(make_column("1,100", "2,200"))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_float32_values_parse_to_shortest_decimal(dtype):
    float32_column = make_column(0.8, 1234.56, None, dtype=dtype)
    np.testing.assert_array_equal(parse_numbers(float32_column), [0.8, 1234.56, np.nan])
    assert parse_categories(float32_column).cat.categories.tolist() == ["0.8", "1234.56"]


def test_infer_decimal_separator_uses_unambiguous_value_at_any_index():
    for index in (1, 2_500, 4_999):
        strings = ["1.100"] * 5_000
        strings[index] = "2,5"
        assert infer_decimal_separator(make_column(*strings).to_frame()) == ","
