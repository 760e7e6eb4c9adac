"""Conversion between mixed-dtype DataFrames and float arrays, for masking rows with NumPy."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

MISSING_CATEGORY_CODE = -1.0
# A 64-bit hash shifted by this many bits is exactly representable as a float64.
HASH_SHIFT_BITS = np.uint64(12)


class _CategoryLookup(NamedTuple):
    """The sorted ``codes`` of a non-numeric column, and the corresponding ``categories``."""

    codes: np.ndarray
    categories: ExtensionArray


class FrameCodec:
    """Reversible encoding of the values in ``background`` and ``inputs`` as floats.

    A category's code is a hash of its string form, so it does not depend on the other rows.
    """

    def __init__(self, background: pd.DataFrame, inputs: pd.DataFrame) -> None:
        self._column_names = background.columns
        self._numeric_dtypes = {}
        self._lookups: dict[int, _CategoryLookup] = {}
        for index in range(background.shape[1]):
            background_column = background.iloc[:, index]
            input_column = inputs.iloc[:, index]
            if not all(map(pd.api.types.is_numeric_dtype, [background_column, input_column])):
                self._lookups[index] = _build_category_lookup(background_column, input_column)
            elif background_column.dtype == input_column.dtype:
                self._numeric_dtypes[index] = background_column.dtype
            else:
                self._numeric_dtypes[index] = np.dtype(float)

    def to_array(self, table: pd.DataFrame) -> np.ndarray:
        """Encode ``table`` as a float array of the same shape."""
        columns = []
        for index, (_, column) in enumerate(table.items()):
            if index in self._lookups:
                columns.append(_hash_categories(column))
            else:
                columns.append(column.to_numpy(float, na_value=np.nan))
        return np.column_stack(columns)

    def to_dataframe(self, array: np.ndarray) -> pd.DataFrame:
        """Decode ``array`` to a DataFrame with the original column names and dtypes."""
        is_float64 = all(dtype == np.float64 for dtype in self._numeric_dtypes.values())
        if is_float64 and not self._lookups:
            return pd.DataFrame(array, columns=self._column_names, copy=False)
        columns = {}
        for index, name in enumerate(self._column_names):
            if index in self._lookups:
                codes, categories = self._lookups[index]
                values = categories.take(np.searchsorted(codes, array[:, index]))
                columns[name] = pd.Series(values).astype(values.dtype)
            else:
                float_column = pd.Series(array[:, index], dtype=float)
                columns[name] = float_column.astype(self._numeric_dtypes[index])
        return pd.DataFrame(columns, copy=False)


def _build_category_lookup(
    background_column: pd.Series, input_column: pd.Series
) -> _CategoryLookup:
    """Build the lookup for the values of ``background_column`` and ``input_column``.

    The categories have the dtype of ``background_column``.
    """
    background_values = background_column.drop_duplicates().astype(object)
    input_values = input_column.drop_duplicates().astype(object)
    values = pd.concat([background_values, input_values], ignore_index=True)
    dtype = background_column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        unique_values = values.dropna().unique()
        new_categories = [value for value in unique_values if value not in dtype.categories]
        dtype = background_column.head(0).cat.add_categories(new_categories).dtype
    codes, first_indices = np.unique(_hash_categories(values), return_index=True)
    return _CategoryLookup(codes, values.iloc[first_indices].astype(dtype).array)


def _hash_categories(column: pd.Series) -> np.ndarray:
    """Return a float hash of the string form of each value in ``column``.

    A missing value is encoded as ``MISSING_CATEGORY_CODE``.
    """
    category_indices, categories = pd.factorize(column)
    strings = np.array([str(category) for category in categories], dtype=object)
    codes = (pd.util.hash_array(strings) >> HASH_SHIFT_BITS).astype(float)
    # factorize gives missing values the index -1, which selects the appended code.
    return np.append(codes, MISSING_CATEGORY_CODE)[category_indices]
