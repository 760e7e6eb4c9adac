"""Synthetic applicants, aggregated from groups of similar borrowers for disclosure control."""

import math

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.pipeline import Pipeline

from xaihelpers.data.loans import Loans
from xaihelpers.data.schema import Feature
from xaihelpers.data.study import Study
from xaihelpers.features.microaggregation import microaggregate
from xaihelpers.models.scoring import risk
from xaihelpers.validation import MIN_DISCLOSURE_COUNT

MAX_GROUP_COUNT = 100
MAX_SAMPLE_ROWS = 5_000
# The alternatives to a rounded value, in rounding steps and in order of preference.
ROUNDING_OFFSETS = np.array([0, 1, -1, 2, -2, 3, -3, 0.5, 0.05])


def synthesize_applicants(study: Study, scorecard: Pipeline, cutoff: float) -> pd.DataFrame:
    """Return synthetic applicants, each aggregated from ten similar borrowers of ``study``.

    The borrowers are selected by comparing their PD under ``scorecard`` with ``cutoff``.

    No returned value occurs for exactly one borrower, and no returned category for fewer than ten.
    A row that equals the loans of one to nine borrowers is dropped. If that applies to every row,
    the rows that match the most borrowers are returned.
    """
    loans = study.loans
    borrowers = _get_borrowers(loans)
    groups = _find_similar_groups(loans.sample(MAX_SAMPLE_ROWS, study.seed), scorecard, cutoff)
    columns = {}
    for name, feature in study.features.items():
        values = loans.X[name]
        borrower_counts = _count_borrowers_by_value(values, borrowers)
        grouped_values = [group[name] for group in groups]
        if feature.kind == "numeric":
            columns[name] = _aggregate_numbers(grouped_values, borrower_counts, feature)
        else:
            categories = _aggregate_categories(grouped_values, borrower_counts)
            columns[name] = pd.Series(categories, dtype=values.dtype)
    applicants = pd.DataFrame(columns)

    loan_hashes = _hash_rows(loans.X[list(applicants)].astype(applicants.dtypes))
    counts_by_hash = _count_borrowers_by_value(loan_hashes, borrowers)
    match_counts = counts_by_hash.reindex(_hash_rows(applicants), fill_value=0).to_numpy()
    is_publishable = (match_counts == 0) | (match_counts >= MIN_DISCLOSURE_COUNT)
    if is_publishable.any():
        return applicants[is_publishable]
    return applicants[match_counts == match_counts.max()]


def _get_borrowers(loans: Loans) -> np.ndarray:
    """Return the borrower code of each row, or the row index if ``loans.borrowers`` is None."""
    return np.arange(len(loans)) if loans.borrowers is None else loans.borrowers.to_numpy()


def _hash_rows(X: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(X, index=False)


def _count_borrowers_by_value(values: pd.Series, borrowers: np.ndarray) -> pd.Series:
    """Count the distinct ``borrowers`` for each of ``values``, including NaN, sorted by value."""
    pairs = pd.DataFrame({"value": values, "borrower": borrowers}).drop_duplicates()
    return pairs["value"].value_counts(dropna=False).sort_index()


def _find_similar_groups(loans: Loans, scorecard: Pipeline, cutoff: float) -> list[pd.DataFrame]:
    """Return groups of ten nearest-neighbour borrowers in the WOE inputs of ``scorecard``.

    The borrowers are those with a PD above ``cutoff``, or the 20 with the highest PD if fewer
    than 20 exceed it.
    """
    X = loans.X[~pd.Index(_get_borrowers(loans)).duplicated()]
    sorted_pd = risk(scorecard, X).round(9).sort_values(ascending=False, kind="stable")
    pool_size = max((sorted_pd > cutoff).sum(), 2 * MIN_DISCLOSURE_COUNT)
    pool = X.loc[sorted_pd.index[:pool_size]]
    woe = scorecard[:-1].transform(pool).to_numpy()
    centers = woe[:: math.ceil(len(pool) / MAX_GROUP_COUNT)]
    # Rounding removes the floating-point error, which depends on the order of the features.
    distances = cdist(centers, woe).round(9)
    neighbour_indices = distances.argsort(axis=1, kind="stable")[:, :MIN_DISCLOSURE_COUNT]
    return [pool.iloc[indices] for indices in neighbour_indices]


def _aggregate_categories(groups: list[pd.Series], borrower_counts: pd.Series) -> list[object]:
    """Return the mode of each of ``groups``, excluding rare categories.

    A category is rare if its entry in ``borrower_counts`` is below ``MIN_DISCLOSURE_COUNT``. If all
    categories are rare, every result is NaN.
    """
    frequent_counts = borrower_counts[borrower_counts >= MIN_DISCLOSURE_COUNT]
    if frequent_counts.empty:
        return [np.nan] * len(groups)
    # Ties are resolved by the category's frequency in the portfolio.
    categories = frequent_counts.sort_values(ascending=False, kind="stable").index
    return [
        group.value_counts(dropna=False).reindex(categories, fill_value=0).idxmax()
        for group in groups
    ]


def _aggregate_numbers(
    groups: list[pd.Series], borrower_counts: pd.Series, feature: Feature
) -> np.ndarray:
    """Return the median of each of ``groups``, coarsened if it is a rare value.

    A value is rare if its entry in ``borrower_counts`` is below ``MIN_DISCLOSURE_COUNT``.

    A missing value or special code replaces the median if it occurs in more than half of the
    group, and for at least ``MIN_DISCLOSURE_COUNT`` borrowers in the portfolio.
    """
    distinct_values = borrower_counts.index.to_numpy(float)
    sorted_values = feature.ordinary(distinct_values.repeat(borrower_counts))
    if len(sorted_values) < MIN_DISCLOSURE_COUNT:
        return np.array(_aggregate_categories(groups, borrower_counts), dtype=float)

    medians = np.empty(len(groups))
    for group_index, group in enumerate(groups):
        regular_values = feature.ordinary(group.to_numpy(float))
        source_values = regular_values if len(regular_values) else sorted_values
        medians[group_index] = np.quantile(source_values, 0.5, method="lower")
    aggregates, is_rare = microaggregate(medians, sorted_values)
    excluded_values = np.r_[distinct_values[borrower_counts == 1], list(feature.special_codes)]
    aggregates[is_rare] = _round_values(aggregates[is_rare], sorted_values, excluded_values)

    for value in distinct_values[borrower_counts >= MIN_DISCLOSURE_COUNT]:
        if np.isnan(value) or value in feature.special_codes:
            is_majority = [group.isin([value]).mean() > 0.5 for group in groups]
            aggregates[is_majority] = value
    return aggregates


def _round_values(
    values: np.ndarray, sorted_values: np.ndarray, excluded_values: np.ndarray
) -> np.ndarray:
    """Round ``values`` to two significant digits of the interdecile range of ``sorted_values``.

    A result is within the range of ``sorted_values`` and not in ``excluded_values``. It is NaN if
    no candidate in ``ROUNDING_OFFSETS`` satisfies both conditions.
    """
    spread = np.ptp(np.quantile(sorted_values, [0.1, 0.9])) or np.ptp(sorted_values) or 1
    decimals = 1 - math.floor(math.log10(spread))
    if not (sorted_values % 1).any():
        decimals = min(decimals, 0)
    offsets = ROUNDING_OFFSETS * 10.0**-decimals
    # Adding 0.0 converts -0.0 to 0.0.
    options = (values.round(decimals)[:, None] + offsets).round(decimals + 2) + 0.0
    is_in_range = (options >= sorted_values[0]) & (options <= sorted_values[-1])
    is_allowed = is_in_range & ~np.isin(options, excluded_values)
    first_options = options[np.arange(len(values)), is_allowed.argmax(axis=1)]
    return np.where(is_allowed.any(axis=1), first_options, np.nan)
