"""Selection of adverse action reasons: the features with the largest positive attributions."""

from typing import Any

import numpy as np


def top_reasons(explanation: Any, k: int = 4) -> np.ndarray:
    """Return the column indices of each row's ``k`` largest positive attributions, largest first.

    A row with fewer than ``k`` positive attributions is padded with -1. Ties are resolved in
    favour of the feature whose name sorts first, or of the lower index if there are no names.

    :param explanation: An explanation, a DataFrame or an array of shape (rows, features).

    >>> top_reasons([[0.1, -0.4, 0.3]], k=3)
    array([[ 2,  0, -1]])
    """
    attributions = np.atleast_2d(getattr(explanation, "values", explanation))
    names = _get_feature_names(explanation)
    if names is None:
        return _select_largest_positive(attributions, k)
    column_order = np.argsort(names, kind="stable")
    sorted_indices = _select_largest_positive(attributions[:, column_order], k)
    return np.where(sorted_indices >= 0, column_order[sorted_indices], -1)


def _get_feature_names(explanation: Any) -> np.ndarray | None:
    """Return the feature names of ``explanation`` as strings, or ``None`` if it has none."""
    names = getattr(explanation, "feature_names", getattr(explanation, "columns", None))
    return None if names is None else np.array(names, dtype=str, ndmin=1)


def _select_largest_positive(attributions: np.ndarray, k: int) -> np.ndarray:
    """Return the column indices of the ``k`` largest positive ``attributions`` in each row.

    Ties are resolved by the lower index, and rows are padded with -1.
    """
    remaining_values = np.fmax(attributions, 0, order="C")
    row_indices = np.arange(len(remaining_values))
    reasons = np.empty((len(remaining_values), k), dtype=int)
    for rank in range(k):
        column_indices = remaining_values.argmax(axis=1)
        is_positive = remaining_values[row_indices, column_indices] > 0
        reasons[:, rank] = np.where(is_positive, column_indices, -1)
        remaining_values[row_indices, column_indices] = 0
    return reasons


def reasons_differ(first: Any, second: Any, k: int = 4) -> np.ndarray:
    """Return, for each row, whether ``first`` and ``second`` differ in their top ``k`` reasons.

    The reasons are compared as sets, so their rank is ignored. Features are matched by name if
    both explanations have the same feature names, and otherwise by column index.
    """
    first_reasons = top_reasons(first, k)
    second_reasons = top_reasons(second, k)
    first_names = _get_feature_names(first)
    second_names = _get_feature_names(second)
    if (
        first_names is not None
        and second_names is not None
        and sorted(first_names) == sorted(second_names)
    ):
        first_order = np.argsort(first_names, kind="stable")
        second_ranks = np.argsort(second_names, kind="stable").argsort()
        indices_in_first = first_order[second_ranks]
        second_reasons = np.where(second_reasons >= 0, indices_in_first[second_reasons], -1)
    return (np.sort(first_reasons) != np.sort(second_reasons)).any(axis=1)
