"""A test of whether related loans have correlated outcomes, beyond what their columns predict."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaihelpers.data.file_columns import (
    MAX_DISCRETE_VALUE_COUNT,
    is_identifier,
    parse_untyped_column,
    sort_column_names,
)

# A residual correlation must exceed this by MIN_Z_SCORE standard errors.
MIN_CORRELATION = 0.05
MIN_Z_SCORE = 3
MIN_PAIR_COUNT = 50
MAX_COLUMN_COUNT = 40
MAX_GROUPED_ROWS = 20_000
BIN_COUNT = 8
RIDGE_PENALTY = 100
BACKFITTING_PASS_COUNT = 5
CALIBRATION_BIN_SIZE = 100
# A column whose bins explain more than this fraction of the target's variance has target leakage.
MAX_EXPLAINED_VARIANCE = 0.5
# The corresponding threshold for the difference of two correlated columns.
MAX_PAIR_EXPLAINED_VARIANCE = 0.25
MIN_PAIRED_COLUMN_CORRELATION = 0.5
MISSING_RANK = -0.25


class Dependence(NamedTuple):
    """The correlation of the residuals of related loans, and its standard error."""

    correlation: float
    standard_error: float

    @property
    def is_dependent(self) -> bool:
        """Whether ``abs(correlation)`` is significantly greater than ``MIN_CORRELATION``.

        The required margin is ``MIN_Z_SCORE`` times ``standard_error``.
        """
        return abs(self.correlation) > MIN_CORRELATION + MIN_Z_SCORE * self.standard_error


NO_EVIDENCE = Dependence(correlation=0.0, standard_error=np.inf)


def measure_group_dependence(table: pd.DataFrame, y: pd.Series, groups: ArrayLike) -> Dependence:
    """Measure the residual correlation of ``y`` between rows with the same value of ``groups``.

    Grouping by a feature that is constant within each borrower also gives a positive correlation,
    but a smaller one than grouping by the borrower ID.

    :param table: The file's raw columns. It can include the target and the column of ``groups``.
    :param groups: A group ID for each row. A row with a missing ID is in no group.
    """
    group_codes, _ = pd.factorize(pd.Series(groups), sort=True)
    rows = _sample_grouped_rows(group_codes)
    group_codes = group_codes[rows]
    if len(np.unique(group_codes)) < MIN_PAIR_COUNT:
        return NO_EVIDENCE
    outcomes = y.to_numpy(float)[rows]
    ranks = rank_usable_columns(table.iloc[rows], outcomes)
    residuals = compute_residuals(ranks.to_numpy(), outcomes)

    groups_of_residuals = pd.Series(residuals).groupby(group_codes)
    sizes = groups_of_residuals.size().to_numpy()
    sums = groups_of_residuals.sum().to_numpy()
    sums_of_squares = pd.Series(residuals**2).groupby(group_codes).sum().to_numpy()
    mean_products = (sums**2 - sums_of_squares) / (sizes * (sizes - 1))
    return estimate_dependence(mean_products)


def estimate_dependence(residual_products: np.ndarray) -> Dependence:
    """Return the mean of ``residual_products`` and its standard error.

    ``residual_products`` has one product of standardized residuals for each independent pair or
    group. With fewer than ``MIN_PAIR_COUNT`` products, the result is ``NO_EVIDENCE``.
    """
    if len(residual_products) < MIN_PAIR_COUNT:
        return NO_EVIDENCE
    standard_error = residual_products.std(ddof=1) / np.sqrt(len(residual_products))
    return Dependence(float(residual_products.mean().clip(-1, 1)), float(standard_error))


def rank_usable_columns(table: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Return the percentile ranks of the first ``MAX_COLUMN_COUNT`` usable columns of ``table``.

    Columns are sorted by name. Constant columns, IDs, dates, free text and columns with target
    leakage of ``y`` are excluded.
    """
    columns = ((name, rank_column(table[name])) for name in sort_column_names(table))
    usable_columns = (
        (name, ranks)
        for name, ranks in columns
        if np.ptp(ranks) and _compute_explained_variance(ranks, y) <= MAX_EXPLAINED_VARIANCE
    )
    ranks = pd.DataFrame(dict(islice(usable_columns, MAX_COLUMN_COUNT)), index=range(len(y)))
    return ranks.drop(columns=_find_leaking_pairs(ranks, y))


def rank_column(column: pd.Series) -> np.ndarray:
    """Return the percentile ranks of the raw ``column``, with ``MISSING_RANK`` for missing values.

    In a column of IDs, dates or free text, every rank is ``MISSING_RANK``.
    """
    values = parse_untyped_column(column)
    if values.dtype == "category" and len(values.cat.categories) <= MAX_DISCRETE_VALUE_COUNT:
        values = values.cat.codes.where(values.notna()).astype(float)
    if values.dtype != float or is_identifier(values):
        return np.full(len(column), MISSING_RANK, np.float32)
    return values.rank(pct=True).fillna(MISSING_RANK).to_numpy(np.float32)


def compute_residuals(ranks: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the residuals of an additive model of ``y``, standardized to unit variance.

    The model is a ridge regression on the binned columns of ``ranks``, with a binned calibration.
    It has too few parameters to overfit individual groups of rows.
    """
    bin_indices = [_bin_ranks(column) for column in ranks.T]
    effects = np.zeros((len(bin_indices), BIN_COUNT + 1))
    scores = np.full(len(y), y.mean())
    for _ in range(BACKFITTING_PASS_COUNT):
        for column_effects, bins in zip(effects, bin_indices, strict=True):
            counts = np.bincount(bins, minlength=BIN_COUNT + 1)
            residual_sums = np.bincount(bins, weights=y - scores, minlength=BIN_COUNT + 1)
            steps = (residual_sums - RIDGE_PENALTY * column_effects) / (counts + RIDGE_PENALTY)
            column_effects += steps
            scores += steps[bins]

    # Rounding keeps equal scores tied, whatever the order of the summation.
    score_ranks = pd.Series(scores.round(9)).rank(pct=True).to_numpy()
    score_bins = np.ceil(score_ranks * np.clip(len(y) // CALIBRATION_BIN_SIZE, 1, 20))
    residuals = y - _compute_bin_means(y, score_bins.astype(np.intp))
    return residuals / (residuals.std() or 1)


def _bin_ranks(ranks: np.ndarray) -> np.ndarray:
    """Return the bin index of each of ``ranks``: 1 to ``BIN_COUNT``, or 0 for a missing value."""
    return np.ceil(ranks.clip(min=0) * BIN_COUNT).astype(np.uint8)


def _compute_bin_means(y: np.ndarray, bin_indices: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean of ``y`` over the rows with the same ``bin_indices``."""
    return np.bincount(bin_indices, weights=y)[bin_indices] / np.bincount(bin_indices)[bin_indices]


def _compute_explained_variance(ranks: np.ndarray, y: np.ndarray) -> float:
    """Return the proportion of the variance of ``y`` that the binned ``ranks`` explain."""
    bin_means = _compute_bin_means(y, _bin_ranks(ranks))
    return float(bin_means.var() / (y.var() or 1))


def _find_leaking_pairs(ranks: pd.DataFrame, y: np.ndarray) -> list[str]:
    """Return the names of correlated column pairs in ``ranks`` that have target leakage.

    The difference of such a pair, for example the amounts lent and repaid, explains more than
    ``MAX_PAIR_EXPLAINED_VARIANCE`` of the variance of ``y``.
    """
    names = []
    is_correlated = np.triu(ranks.corr() > MIN_PAIRED_COLUMN_CORRELATION, k=1)
    for pair_indices in np.argwhere(is_correlated):
        first_name, second_name = ranks.columns[pair_indices]
        difference_ranks = (ranks[first_name] - ranks[second_name]).rank(pct=True).to_numpy()
        if _compute_explained_variance(difference_ranks, y) > MAX_PAIR_EXPLAINED_VARIANCE:
            names += [first_name, second_name]
    return names


def _sample_grouped_rows(group_codes: np.ndarray) -> np.ndarray:
    """Sample complete groups from ``group_codes``, and return their row indices.

    Groups of one row are excluded. The expected sample size is at most ``MAX_GROUPED_ROWS``.
    """
    sizes = np.bincount(group_codes[group_codes >= 0], minlength=1)
    is_repeated = sizes > 1
    sample_fraction = MAX_GROUPED_ROWS / max(int(sizes[is_repeated].sum()), 1)
    is_sampled = is_repeated & (np.random.default_rng(0).random(len(sizes)) < sample_fraction)
    return np.flatnonzero((group_codes >= 0) & is_sampled[group_codes])
