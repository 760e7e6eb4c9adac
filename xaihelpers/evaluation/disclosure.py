"""Statistical disclosure control for the tables of a report."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaihelpers.errors import InputError
from xaihelpers.validation import MIN_DISCLOSURE_COUNT


def suppress_small_cells(
    table: pd.DataFrame,
    counts: ArrayLike,
    columns: Sequence[Hashable] | None = None,
    *,
    complementary: bool = True,
) -> pd.DataFrame:
    """Return a copy of ``table`` with missing values in the rows that describe 1 to 9 loans.

    If those rows describe fewer than ten loans together, a total would reveal them by subtraction.
    The smallest other non-empty row is then suppressed too.

    >>> table = pd.DataFrame({"defaults": [1, 4, 30]})
    >>> suppress_small_cells(table, counts=[1, 20, 500])["defaults"].tolist()
    [nan, nan, 30]

    :param counts: The unweighted number of loans for each row of ``table``, in order.
    :param columns: The columns to suppress. The default is all of them.
    :param complementary: Whether to suppress that other row. Pass ``False`` if the rows do not
        partition the loans, so that they have no total.
    """
    loan_counts = np.asarray(counts, dtype=float)
    if loan_counts.shape != (len(table),):
        raise InputError(
            f"counts has shape {loan_counts.shape}, expected ({len(table)},) (the length of table)."
        )
    is_suppressed = (loan_counts > 0) & (loan_counts < MIN_DISCLOSURE_COUNT)
    if not is_suppressed.any():
        return table.copy()
    other_indices = np.flatnonzero(loan_counts >= MIN_DISCLOSURE_COUNT)
    is_total_small = loan_counts[is_suppressed].sum() < MIN_DISCLOSURE_COUNT
    if complementary and is_total_small and len(other_indices):
        is_suppressed[other_indices[loan_counts[other_indices].argmin()]] = True

    result = table.copy()
    for name in table.columns if columns is None else columns:
        values = table[name]
        if not pd.api.types.is_float_dtype(values):
            values = values.astype(object)  # so that integers and booleans keep their type
        result[name] = values.mask(is_suppressed)
    return result
