import pytest

import xaihelpers as xh


@pytest.mark.parametrize(
    ("estimate", "expected"), [((2, 1, 3), "up"), ((-2, -3, -1), "down"), ((1, -1, 3), "unclear")]
)
def test_verb_compares_confidence_interval_with_zero(estimate, expected):
    assert xh.verb(estimate, "up", "down", "unclear") == expected


@pytest.mark.parametrize(
    ("items", "expected"),
    [("", "none"), ("a", "a"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 others")],
)
def test_listing_joins_and_truncates_items(items, expected):
    assert xh.listing(items, most=3) == expected


@pytest.mark.parametrize(("number", "expected"), [(1, "1 bin"), (1200, "1,200 bins")])
def test_count_pluralizes_noun_and_adds_thousands_separator(number, expected):
    assert xh.count(number, "bin") == expected
