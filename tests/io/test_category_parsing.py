import pandas as pd

from xaihelpers.io.category_parsing import parse_categories


def make_column(*values, dtype=None):
    return pd.Series(values, name="x", dtype=dtype)


def test_parse_categories_merges_variants_and_keeps_none_as_category():
    parsed = parse_categories(
        make_column("Sales", "sales ", "Sales", "None", "NULL", "?", "é", "e\u0301")
    )
    assert parsed.cat.categories.tolist() == ["None", "Sales", "é"]
    assert parsed.cat.codes.tolist() == [1, 1, 1, 0, -1, -1, 2, 2]
    assert parse_categories(make_column("Ltd", "Ltd.", "n.a.")).cat.codes.tolist() == [0, 0, -1]
    assert parse_categories(make_column(1, "1.0", " 1", "1.000e+00")).cat.categories.tolist() == [
        "1"
    ]


def test_parse_categories_breaks_ties_independently_of_row_order():
    for variants in (["SALES", "Sales"], ["Sales", "SALES"]):
        assert parse_categories(make_column(*variants)).tolist() == ["SALES"] * 2


def test_parse_categories_ignores_leading_zeros():
    parsed = parse_categories(make_column("02", "02", "2", "20", "00", "0"))
    assert parsed.tolist() == ["02", "02", "02", "20", "0", "0"]
