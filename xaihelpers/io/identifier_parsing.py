"""Parsing of identifier columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xaihelpers.io.number_parsing import NUMERIC_MISSING_MARKERS, normalize_strings
from xaihelpers.io.values import factorize_column, format_value, is_text_column


def parse_text(column: pd.Series) -> pd.Series:
    """Convert ``column`` to strings without surrounding whitespace, with ``""`` for nulls."""
    if is_text_column(column) or pd.api.types.is_integer_dtype(column):
        strings = pc.utf8_trim_whitespace(pa.array(column).cast(pa.large_string()))
        return strings.fill_null("").to_pandas().set_axis(column.index).rename(column.name)
    codes, unique_values = factorize_column(column)
    unique_strings = [format_value(value).strip() for value in unique_values]
    lookup = np.array([*unique_strings, ""], dtype=object)
    return pd.Series(lookup[codes], column.index, name=column.name, dtype=str)


def parse_identifiers(column: pd.Series) -> pd.Series:
    """Return ``column`` as normalized identifiers, with NaN for markers such as ``NULL``.

    Identifiers have high cardinality, so they are normalized in Arrow and not in a Python loop.
    """
    strings = normalize_strings(pa.array(parse_text(column)).cast(pa.large_string()))
    strings = pc.replace_substring_regex(strings, r"^0*(\d+)(?:\.0*)?$", r"\1")
    is_missing = pc.is_in(strings, pa.array(NUMERIC_MISSING_MARKERS, strings.type))
    identifiers = pc.if_else(is_missing, None, strings).to_pandas()
    return identifiers.set_axis(column.index).rename(column.name)
