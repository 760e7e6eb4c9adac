"""Parsing of a loan file's columns without a study.

The split and the near-duplicate groups are derived from these columns, so no edit of a study's
features changes them. Nothing here depends on the order of the rows or of the columns.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from xaihelpers.errors import InputError
from xaihelpers.io.category_parsing import parse_categories
from xaihelpers.io.column_parsing import infer_decimal_separator
from xaihelpers.io.dates import parse_dates
from xaihelpers.io.headers import normalize_column_name
from xaihelpers.io.number_parsing import cast_plain_numbers, parse_number_strings
from xaihelpers.io.values import factorize_numbers_and_text, is_text_column, widen_float32

# A column with at most this many distinct values is treated as discrete.
MAX_DISCRETE_VALUE_COUNT = 50
# The number of distinct strings from which a column's type is inferred.
TYPE_SAMPLE_SIZE = 200


def sort_column_names(table: pd.DataFrame) -> list[str]:
    """Return the column names that occur once in ``table``, sorted regardless of case."""
    unique_names = table.columns[~table.columns.duplicated(keep=False)]
    return sorted(unique_names, key=lambda name: (normalize_column_name(name), name))


def iter_sort_keys(table: pd.DataFrame, y: pd.Series) -> Iterator[pd.Series]:
    """Yield the lazily parsed columns of ``table``, and ``y``, as the canonical sort keys.

    The key order is: continuous columns, whose sort order is independent of the file format;
    discrete columns; ``y``, so that correcting an outcome does not reorder the other rows; and
    serial numbers, which can differ between exports.

    :param table: The raw columns, without the target.
    """
    discrete_names = []
    serial_names = []
    for name in sort_column_names(table):
        numbers = parse_if_numeric(table[name])
        if numbers is None or numbers.nunique() <= MAX_DISCRETE_VALUE_COUNT:
            discrete_names.append(name)
        elif _is_serial_number(numbers):
            serial_names.append(name)
        else:
            yield numbers
    for name in discrete_names:
        yield parse_untyped_column(table[name])
    yield y
    for name in serial_names:
        yield parse_untyped_column(table[name])


def parse_untyped_column(column: pd.Series) -> pd.Series:
    """Parse ``column`` as floats, dates or categories. Lists and records are missing values."""
    numbers = parse_if_numeric(column)
    if numbers is not None:
        return numbers
    with suppress(InputError):
        return parse_dates(column)
    with suppress(InputError):
        return parse_categories(column)
    return pd.Series(np.nan, column.index)


def parse_if_numeric(column: pd.Series) -> pd.Series | None:
    """Return ``column`` as floats, or ``None`` if it is not numeric. Unparseable values are NaN."""
    if pd.api.types.is_numeric_dtype(column):
        values = widen_float32(column).to_numpy(float, na_value=np.nan)
        return pd.Series(values, column.index, copy=False)
    if pd.api.types.is_datetime64_any_dtype(column):
        return None
    try:
        decimal = _infer_column_decimal(column)
        if is_text_column(column):
            plain_values = cast_plain_numbers(pa.array(column), decimal)
            if plain_values is not None:
                return pd.Series(plain_values, column.index, copy=False)
        codes, numbers, strings = factorize_numbers_and_text(column)
    except InputError:
        return None

    is_text = np.isnan(numbers)
    if is_text.all() and not _is_mostly_numeric(strings, decimal):
        return None
    numbers[is_text] = parse_number_strings(strings, decimal).values
    return pd.Series(np.append(numbers, np.nan)[codes], column.index, copy=False)


def is_identifier(numbers: pd.Series) -> bool:
    """Return whether ``numbers`` are distinct integers."""
    return bool((numbers == numbers.round()).all() and numbers.is_unique)


def _infer_column_decimal(column: pd.Series) -> str:
    """Return the decimal separator of ``column``, treating an ambiguous one as digit grouping.

    Both ``1.100`` and ``1,100`` are then parsed as 1100. If they denote 1.1, all values are scaled
    by 1,000, which preserves their sort order.
    """
    try:
        return infer_decimal_separator(column.to_frame()) or "."
    except InputError:
        _, _, strings = factorize_numbers_and_text(column)
        has_point = pc.any(pc.match_substring(strings, ".")).as_py()
        return "," if has_point else "."


def _is_mostly_numeric(strings: pa.Array, decimal: str) -> bool:
    """Return whether at least half of a sample of ``strings`` parse as numbers.

    The sample is the first ``TYPE_SAMPLE_SIZE`` strings in lexicographic order. Missing-value
    markers are not counted.
    """
    sample = strings.take(pc.bottom_k_unstable(strings, TYPE_SAMPLE_SIZE))
    parsed = parse_number_strings(sample, decimal)
    return bool(np.isfinite(parsed.values).sum() >= parsed.unparseable.sum())


def _is_serial_number(numbers: pd.Series) -> bool:
    """Return whether ``numbers`` are distinct integers whose range is below twice their count."""
    is_dense = numbers.max() - numbers.min() < 2 * len(numbers)
    return bool(is_dense and is_identifier(numbers))
