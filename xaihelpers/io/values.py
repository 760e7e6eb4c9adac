"""Type checks and factorization of a column's raw values."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from xaihelpers.errors import InputError


@dataclass(frozen=True)
class UncachedFormula:
    """The value of a workbook cell whose formula has no cached result.

    It raises ``InputError`` only when its column is parsed, so unused columns can contain it.
    """

    cell_reference: str


def format_value(value: object) -> str:
    """Convert ``value`` to a string, without decimals if it is an integral float: 7.0 is ``7``."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def widen_float32(column: pd.Series) -> pd.Series:
    """Convert a float32 ``column`` to float64 via its shortest decimal representation.

    The result is 0.8 where a direct cast gives 0.80000001. A column of another dtype is returned
    unchanged.
    """
    if not (pd.api.types.is_float_dtype(column) and column.dtype.itemsize < 8):
        return column
    codes, unique_values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
    widened = pa.array(unique_values).cast(pa.string()).cast(pa.float64())
    return pd.Series(np.append(widened, np.nan)[codes], column.index, name=column.name)


def factorize_numbers_and_text(column: pd.Series) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Factorize ``column``, which can contain both numbers and strings.

    :return: The code of each row; the unique values as floats, with NaN for each non-numeric
        value; and the non-numeric values as strings, in the same order.
    """
    if is_text_column(column):
        codes, unique_strings = pd.factorize(column)
        strings = pa.chunked_array(pa.array(unique_strings)).combine_chunks().cast(pa.string())
        return codes, np.full(len(strings), np.nan), strings
    codes, unique_values = factorize_column(column)
    numbers = np.array(
        [value if isinstance(value, Real | Decimal) else np.nan for value in unique_values], float
    )
    non_numeric = [str(unique_values[index]) for index in np.flatnonzero(np.isnan(numbers))]
    return codes, numbers, pa.array(non_numeric, pa.string())


def is_text_column(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype) or column.dtype == pd.ArrowDtype(pa.string())


def factorize_column(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Return the code of each row of ``column``, with -1 for nulls, and the unique values."""
    try:
        codes, unique_values = pd.factorize(widen_float32(column))
    except TypeError as error:
        raise InputError(
            f"column '{column.name}' contains lists or records, expected scalar values"
        ) from error
    values = unique_values.tolist()
    if column.dtype == object:
        _validate_objects(values, column.name)
    return codes, values


def is_oversized_integer(value: object) -> bool:
    """Return whether ``value`` is an integer with a magnitude above ``sys.float_info.max``."""
    return isinstance(value, int) and abs(value) > sys.float_info.max


def _validate_objects(values: list[object], column_name: Hashable) -> None:
    for value in values:
        if isinstance(value, UncachedFormula):
            raise InputError(
                f"column '{column_name}' has a formula with no saved value in cell "
                f"{value.cell_reference}. Open the workbook, recalculate it and save it"
            )
        if is_oversized_integer(value):
            raise InputError(
                f"column '{column_name}' contains an integer with a magnitude above "
                f"{sys.float_info.max:.1e}, the largest floating-point number"
            )


def count_codes(codes: np.ndarray, unique_count: int) -> np.ndarray:
    """Count each value from 0 to ``unique_count - 1`` in ``codes``, ignoring the null code -1."""
    return np.bincount(codes + 1, minlength=unique_count + 1)[1:]
