import numpy as np
import pandas as pd

from xaihelpers.io.identifier_parsing import parse_identifiers, parse_text


def make_column(*values, dtype=None):
    return pd.Series(values, name="x", dtype=dtype)


def test_parse_identifiers_normalizes_variants_and_missing_markers():
    keys = parse_identifiers(make_column("007", "7.0", " C1", "c1", "70", "0", "", "NULL", None))
    assert keys.fillna("none").tolist() == ["7", "7", "c1", "c1", "70", "0", *["none"] * 3]


def test_parse_text_preserves_identifiers():
    assert parse_text(make_column("007", None, "NA")).tolist() == ["007", "", "NA"]
    assert parse_text(make_column(7.0, np.nan)).tolist() == ["7", ""]
    assert parse_text(make_column(2**62 + 1, None, dtype="Int64")).tolist() == [str(2**62 + 1), ""]
