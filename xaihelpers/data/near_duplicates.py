"""Detection and grouping of near-duplicate loans, whose outcomes would leak across a split.

Detection runs on a sample. It correlates each loan's residual with its nearest neighbour's. Only if
they are dependent are all loans grouped, by single linkage, up to the distance at which the
dependence ends.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd

from xaihelpers.data.dependence import (
    NO_EVIDENCE,
    Dependence,
    compute_residuals,
    estimate_dependence,
    rank_column,
    rank_usable_columns,
)
from xaihelpers.data.file_columns import is_identifier, parse_if_numeric, sort_column_names

MAX_SAMPLE_SIZE = 3_000
# A column is used to split the sample only if this fraction of the rows exceeds its median.
MIN_HALF_FRACTION = 0.25
QUERY_COUNT = 400
# The minimum relative reduction of a column's distance between neighbours, against random rows.
MIN_COLUMN_AGREEMENT = 0.07
MIN_AGREEING_COLUMN_COUNT = 3
MAX_GROUP_SIZE = 50
CONTROL_NEIGHBOR_COUNT = 10
# The closest pairs are also tested alone, in case only a minority are near-duplicates.
CLOSEST_PAIR_QUANTILE = 0.2
LINKED_NEIGHBOR_COUNT = 10
PROJECTION_COUNT = 3
PROJECTION_DIMENSION = 5
# Linking ends where the links' correlation falls below this fraction of the nearest neighbours'.
MIN_LINK_CORRELATION_FRACTION = 0.5
LOG_LIKELIHOOD_TOLERANCE = 3


class NearDuplicates(NamedTuple):
    """The result of the search for near-duplicate loans."""

    correlation: float
    """The residual correlation of nearest neighbours, minus that of more distant neighbours."""
    standard_error: float
    """The standard error of ``correlation``. It is infinite if there are too few similar loans."""
    group_count: int = 0
    """The number of groups that merge two or more loans or declared borrowers."""
    loan_count: int = 0
    """The total number of loans in the ``group_count`` groups."""


def group_near_duplicates(
    table: pd.DataFrame, y: np.ndarray, sort_ranks: np.ndarray, borrowers: np.ndarray
) -> tuple[np.ndarray, NearDuplicates]:
    """Merge the ``borrowers`` of near-duplicate rows, if their residuals of ``y`` are correlated.

    :param table: The file's raw columns, without the target.
    :param sort_ranks: Each row's rank in the canonical order.
    :param borrowers: A borrower code for each row.
    :return: The lowest borrower code in each row's group, and a summary.
    """
    rows = _sample_neighborhood(table, y, sort_ranks)
    ranks = rank_usable_columns(table.iloc[rows], y[rows])
    column_weights = _compute_column_weights(ranks, borrowers[rows])
    dependence = NO_EVIDENCE
    if len(column_weights) >= MIN_AGREEING_COLUMN_COUNT:
        residuals = compute_residuals(ranks.to_numpy(), y[rows])
        points = _scale_columns(ranks, column_weights)
        dependence = _measure_neighbor_dependence(points, residuals, borrowers[rows])
    if not dependence.is_dependent:
        return borrowers, NearDuplicates(*dependence)

    order = np.argsort(sort_ranks)
    ranks = pd.DataFrame({name: rank_column(table[name])[order] for name in ranks})
    residuals = compute_residuals(ranks.to_numpy(), y[order])
    links = _find_spanning_links(_scale_columns(ranks, column_weights))
    links = links[borrowers[order[links[:, 0]]] != borrowers[order[links[:, 1]]]]
    link_count = _count_dependent_links(residuals[links], dependence.correlation)
    groups = _merge_borrowers(borrowers, borrowers[order[links[:link_count]]])

    merged_groups = np.unique(groups[groups != borrowers])
    loan_count = int(np.isin(groups, merged_groups).sum())
    return groups, NearDuplicates(*dependence, len(merged_groups), loan_count)


def _sample_neighborhood(table: pd.DataFrame, y: np.ndarray, sort_ranks: np.ndarray) -> np.ndarray:
    """Return the indices of at most ``MAX_SAMPLE_SIZE`` similar rows, ordered by ``sort_ranks``.

    A uniform sample of a large ``table`` rarely contains a near-duplicate pair, so the sample is a
    leaf of a k-d tree. The rows are split at the median of each numeric column in turn, and the
    subset in which ``y`` has the larger sum of squares is retained.
    """
    rows = np.arange(len(table))
    names = sort_column_names(table)
    unused_column_count = 0
    for name in cycle(names):
        if len(rows) <= MAX_SAMPLE_SIZE or unused_column_count == len(names):
            break
        unused_column_count += 1
        numbers = parse_if_numeric(table[name].iloc[rows])
        if numbers is None or is_identifier(numbers):
            continue
        is_high = (numbers > numbers.median()).to_numpy()
        if is_high.mean() >= MIN_HALF_FRACTION:
            halves = (rows[~is_high], rows[is_high])
            rows = max(halves, key=lambda half: len(half) * y[half].mean() * (1 - y[half].mean()))
            unused_column_count = 0
    return rows[np.argsort(sort_ranks[rows])[:MAX_SAMPLE_SIZE]]


def _compute_column_weights(ranks: pd.DataFrame, borrowers: np.ndarray) -> pd.Series:
    """Return the distance weights of the columns of ``ranks``, indexed by column name.

    The weight is 1 minus the ratio of the column's mean distance between nearest neighbours to its
    mean distance between all rows. The neighbours are determined from the other columns, and have
    different ``borrowers``. Columns with a weight below ``MIN_COLUMN_AGREEMENT``, such as IDs and
    periods, are omitted.
    """
    columns = np.ascontiguousarray(ranks.to_numpy(np.float32).T)
    query_indices = np.arange(len(ranks))[:QUERY_COUNT]

    def compute_distances(column: np.ndarray) -> np.ndarray:
        # The square root limits the influence of a few columns that disagree.
        differences = column[query_indices, np.newaxis] - column
        return np.sqrt(np.abs(differences, out=differences), out=differences)

    is_same_borrower = borrowers[query_indices, np.newaxis] == borrowers
    total_distances = np.where(is_same_borrower, np.float32(np.inf), np.float32(0))
    for column in columns:
        total_distances += compute_distances(column)

    agreements = []
    for column in columns:
        distances = compute_distances(column)
        neighbor_indices = (total_distances - distances).argmin(axis=1)
        neighbor_distance = distances[query_indices, neighbor_indices].mean()
        agreements.append(1 - neighbor_distance / distances.mean())
    weights = pd.Series(agreements, ranks.columns, dtype=float)
    return weights[weights >= MIN_COLUMN_AGREEMENT]


def _scale_columns(ranks: pd.DataFrame, column_weights: pd.Series) -> np.ndarray:
    """Return ``ranks`` multiplied by ``column_weights``, as points for the Manhattan distance."""
    weighted_ranks = ranks[column_weights.index] * column_weights.astype(np.float32)
    return np.ascontiguousarray(weighted_ranks)


def _measure_neighbor_dependence(
    points: np.ndarray, residuals: np.ndarray, borrowers: np.ndarray
) -> Dependence:
    """Measure the correlation of ``residuals`` between nearest neighbours in ``points``.

    Neighbours must have different ``borrowers``. An effect that the additive model omits correlates
    both near and distant neighbours, so the correlation with the ``CONTROL_NEIGHBOR_COUNT``
    neighbours after the nearest ``MAX_GROUP_SIZE`` is subtracted.
    """
    from scipy.spatial.distance import cdist

    distances = cdist(points, points, "cityblock")
    distances[borrowers[:, np.newaxis] == borrowers] = np.inf
    control_start = min(MAX_GROUP_SIZE, len(points) // 4)
    control_stop = control_start + CONTROL_NEIGHBOR_COUNT
    if control_stop >= len(points):
        return NO_EVIDENCE
    nearest_indices = distances.argmin(axis=1)
    neighbor_indices = np.argpartition(distances, (control_start, control_stop), axis=1)
    control_residuals = residuals[neighbor_indices[:, control_start:control_stop]].mean(axis=1)
    products = residuals * (residuals[nearest_indices] - control_residuals)

    # Two loans that are each other's nearest neighbour are one pair, as is a set of equal loans.
    row_indices = np.arange(len(points))
    nearest_distances = distances[row_indices, nearest_indices]
    is_mutual = nearest_indices[nearest_indices] == row_indices
    is_repeated = (is_mutual | (nearest_distances == 0)) & (nearest_indices < row_indices)
    products = products[~is_repeated]
    pair_distances = nearest_distances[~is_repeated]
    is_close = pair_distances <= np.quantile(pair_distances, CLOSEST_PAIR_QUANTILE, method="lower")
    overall = estimate_dependence(products)
    closest = estimate_dependence(products[is_close])
    significant = [dependence for dependence in (overall, closest) if dependence.is_dependent]
    return max(significant, key=lambda dependence: abs(dependence.correlation), default=overall)


def _find_spanning_links(points: np.ndarray) -> np.ndarray:
    """Return the edges of an approximate minimum spanning forest of ``points``, shortest first.

    Each edge is a pair of row indices. A k-d tree takes quadratic time in high dimensions, so the
    candidate edges are the nearest neighbours in ``PROJECTION_COUNT`` random projections. The RNG
    seed is fixed, so the result does not depend on the study's ``seed``.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    row_count, column_count = points.shape
    neighbor_count = LINKED_NEIGHBOR_COUNT + 1
    row_indices = np.repeat(np.arange(row_count), neighbor_count)
    forest = csr_array((row_count, row_count))
    for _ in range(PROJECTION_COUNT):
        projected = points @ rng.normal(size=(column_count, PROJECTION_DIMENSION))
        _, neighbor_indices = KDTree(projected).query(projected, k=neighbor_count)
        distances = np.column_stack(
            [np.abs(points - points[indices]).sum(axis=1) for indices in neighbor_indices.T]
        )
        # A sparse graph has no edge of length 0, so every length is offset by 1.
        edges = (distances.ravel().astype(float) + 1, (row_indices, neighbor_indices.ravel()))
        forest = minimum_spanning_tree(forest.maximum(csr_array(edges, shape=forest.shape)))
    links = forest.tocoo()
    return np.column_stack(links.coords)[np.argsort(links.data, kind="stable")]


def _count_dependent_links(link_residuals: np.ndarray, correlation: float) -> int:
    """Return the number of links before the CUSUM change point of their residual correlation.

    The result is the upper confidence limit: the largest count within ``LOG_LIKELIHOOD_TOLERANCE``
    of the maximum log-likelihood. Underestimating the count causes leakage between the training and
    test sets, whereas overestimating it only enlarges the groups.

    :param link_residuals: The residuals at both ends of each link, shortest link first.
    :param correlation: The residual correlation of nearest neighbours.
    """
    covariances = link_residuals.prod(axis=1)
    variances = (link_residuals**2).mean(axis=1)
    excess = covariances / correlation - MIN_LINK_CORRELATION_FRACTION * variances
    log_likelihoods = correlation**2 * np.cumulative_sum(excess, include_initial=True)
    is_plausible = log_likelihoods >= log_likelihoods.max() - LOG_LIKELIHOOD_TOLERANCE
    return int(np.flatnonzero(is_plausible)[-1])


def _merge_borrowers(borrowers: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Merge the ``borrowers`` in ``links``, and return the lowest code in each row's group.

    A link is skipped if its group would have more than ``MAX_GROUP_SIZE`` borrowers.
    """
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(np.unique(links).tolist())
    for first, second in links.tolist():
        if groups.subset_size(first) + groups.subset_size(second) <= MAX_GROUP_SIZE:
            groups.merge(first, second)
    group_codes = np.arange(borrowers.max() + 1)
    for members in groups.subsets():
        group_codes[list(members)] = min(members)
    return group_codes[borrowers]
