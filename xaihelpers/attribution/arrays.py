"""The result type of every attribution method, and conversion and validation of their inputs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaihelpers.errors import InputError
from xaihelpers.validation import select_columns

SCALES = ("log-odds", "probability")

type TableLike = pd.DataFrame | pd.Series | ArrayLike


class Attributions(NamedTuple):
    """Attribution values as NumPy arrays, with the metadata of the method that computed them.

    ``values`` has shape (rows, features), or (rows, features, classes) for a multiclass model.
    ``base_value`` is the model's mean output over the ``background`` rows. The other fields are
    documented in :func:`explain`.
    """

    values: np.ndarray
    base_value: float | np.ndarray
    method: str
    scale: str
    background: pd.DataFrame | None = None
    error: float = 0.0
    standard_errors: np.ndarray | None = None


def to_dataframe(rows: TableLike) -> pd.DataFrame:
    """Convert ``rows``, a table or a single row (Series or 1-D array), to a DataFrame."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return rows.to_frame().T.infer_objects()
    return pd.DataFrame(np.atleast_2d(rows), copy=False)


def align_columns(rows: TableLike, columns: pd.Index, table_name: str) -> pd.DataFrame:
    """Return ``rows`` as a DataFrame with exactly ``columns``.

    Columns are selected by name from a pandas object, and by position from an array. If
    ``columns`` is a ``RangeIndex`` whose labels ``rows`` lacks, they are also taken by position.

    :param table_name: The name of ``rows`` in error messages.
    """
    table = to_dataframe(rows)
    if table.empty:
        raise InputError(
            f"There are no rows or no columns in {table_name}: its shape is {table.shape}, "
            "expected at least (1, 1)."
        )
    # Names are compared as strings, because XGBoost stores the column name 0 as "0".
    expected_names = columns.astype(str)
    actual_names = table.columns.astype(str)
    missing_names = expected_names.difference(actual_names, sort=False)
    is_positional = isinstance(columns, pd.RangeIndex) and len(missing_names) > 0
    if isinstance(rows, pd.DataFrame | pd.Series) and not is_positional:
        table = table.set_axis(actual_names, axis=1)
        table = select_columns(table, list(expected_names), table_name)
    if table.shape[1] != len(columns):
        raise InputError(f"Expected {len(columns)} columns in {table_name}, got {table.shape[1]}.")
    return table.set_axis(columns, axis=1)


def to_finite_array(
    table: pd.DataFrame, table_name: str, allow_non_finite: bool = False
) -> np.ndarray:
    """Convert the numeric DataFrame ``table`` to a float array.

    :param table_name: The name of ``table`` in error messages.
    :param allow_non_finite: Accept missing and infinite values.
    :raises InputError: If a column is not numeric or a value is not finite.
    """
    for column, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise InputError(
                f"Column '{column}' of {table_name} is not numeric: its dtype is {dtype}."
            )
    if all(isinstance(dtype, np.dtype) for dtype in table.dtypes):
        values = table.to_numpy(float)
    else:
        values = table.to_numpy(float, na_value=np.nan)
    if not allow_non_finite and not np.isfinite(values).all():
        row_index, column_index = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"Column '{table.columns[column_index]}' of {table_name} is missing or infinite in "
            f"row {table.index[row_index]}; expected a finite number."
        )
    return values


def sum_by_feature(
    column_values: np.ndarray,
    feature_by_column: np.ndarray,
    feature_count: int,
    column_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Sum the columns of ``column_values`` that belong to each feature.

    :param column_values: Shape (rows, columns).
    :param feature_by_column: The feature index of each column.
    :param column_weights: A multiplier for each column; 1 by default.
    :returns: Shape (rows, ``feature_count``).
    """
    from scipy import sparse  # Slow to import, and a frozen model does not need it.

    column_count = len(feature_by_column)
    if column_weights is None:
        column_weights = np.ones(column_count)
    membership = sparse.csr_array(
        (column_weights, feature_by_column, np.arange(column_count + 1)),
        shape=(column_count, feature_count),
    )
    return np.ascontiguousarray(column_values @ membership)
