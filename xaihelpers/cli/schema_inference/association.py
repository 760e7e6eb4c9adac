"""Measures of association that detect an approximate functional dependency between columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# The threshold on Goodman and Kruskal's tau, and on the absolute value of Somers' D.
MIN_ASSOCIATION = 0.95
# A column with fewer rows for each value, such as an ID, determines every other column.
MIN_ROWS_PER_VALUE = 10
MAX_NUMERIC_CODE_COUNT = 100
# With fewer rows outside the mode, a high association can result from sampling error.
MIN_NON_MODAL_ROW_COUNT = 10


class ColumnSample(NamedTuple):
    """The integer-encoded values of a parsed column in a sample of the rows."""

    codes: np.ndarray
    """The index of each value among the sorted distinct values, or -1 if it is missing."""
    is_numeric: bool


def sample_column(values: pd.Series, rows: np.ndarray) -> ColumnSample:
    """Return the sample of the parsed column ``values`` at the indices ``rows``."""
    codes, _ = pd.factorize(values.iloc[rows], sort=True)
    return ColumnSample(codes, is_numeric=values.dtype == float)


def is_functionally_related(first: ColumnSample, second: ColumnSample) -> bool:
    """Return whether the association of ``first`` and ``second`` is at least ``MIN_ASSOCIATION``.

    The measure is Goodman and Kruskal's tau, or Somers' D for two numeric columns. Rows with a
    missing value are excluded, because unrelated columns can be missing in the same rows.
    """
    has_both = (first.codes >= 0) & (second.codes >= 0)
    if not has_both.any():
        return False
    first_codes = first.codes[has_both]
    second_codes = second.codes[has_both]
    max_modal_count = max(np.bincount(first_codes).max(), np.bincount(second_codes).max())
    if len(first_codes) - max_modal_count < MIN_NON_MODAL_ROW_COUNT:
        return False

    associations = [0.0]
    if _is_discrete(first_codes, first.is_numeric):
        associations.append(_compute_goodman_kruskal_tau(first_codes, second_codes))
    if _is_discrete(second_codes, second.is_numeric):
        associations.append(_compute_goodman_kruskal_tau(second_codes, first_codes))
    if first.is_numeric and second.is_numeric:
        from scipy.stats import kendalltau

        # Somers' D is Kendall's tau-b without the pairs that are tied in the coarser column.
        tau_b = kendalltau(first_codes, second_codes, method="asymptotic").statistic
        untied_counts = [_count_untied_pairs(first_codes), _count_untied_pairs(second_codes)]
        associations.append(abs(tau_b) * np.sqrt(max(untied_counts) / min(untied_counts)))
    return max(associations) >= MIN_ASSOCIATION


def _is_discrete(codes: np.ndarray, is_numeric: bool) -> bool:
    """Return whether ``codes`` has at least ``MIN_ROWS_PER_VALUE`` rows per distinct value.

    If ``is_numeric``, it must also have at most ``MAX_NUMERIC_CODE_COUNT`` distinct values.
    """
    distinct_count = np.count_nonzero(np.bincount(codes))
    if is_numeric and distinct_count > MAX_NUMERIC_CODE_COUNT:
        return False
    return bool(distinct_count * MIN_ROWS_PER_VALUE <= len(codes))


def _compute_goodman_kruskal_tau(predictor_codes: np.ndarray, response_codes: np.ndarray) -> float:
    """Return the relative decrease in Gini impurity of ``response_codes`` given the predictor."""
    row_count = len(response_codes)
    response_value_count = response_codes.max() + 1
    joint_codes, _ = pd.factorize(predictor_codes * response_value_count + response_codes)
    joint_counts = np.bincount(joint_codes)[joint_codes]
    predictor_counts = np.bincount(predictor_codes)[predictor_codes]
    conditional_impurity = 1 - (joint_counts / predictor_counts).mean()
    marginal_impurity = 1 - ((np.bincount(response_codes) / row_count) ** 2).sum()
    return 1 - conditional_impurity / marginal_impurity


def _count_untied_pairs(codes: np.ndarray) -> int:
    return (len(codes) ** 2 - int((np.bincount(codes) ** 2).sum())) // 2
