"""Stratified partitions and a canonical row order, independent of the order of the file."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Outside the range of a study's `seed`, so the shuffle is independent of every split.
SHUFFLE_SEED = 2**31
FOLD_COUNT = 5


def assign_stratified_partitions(
    y: ArrayLike, borrowers: ArrayLike | None, proportions: Sequence[float], seed: int
) -> np.ndarray:
    """Return each row's 0-based partition index, stratified by ``y`` and grouped by ``borrowers``.

    :param proportions: The relative size of each partition.
    """
    borrower_indices, has_default = index_borrowers(y, borrowers)
    rng = np.random.default_rng(seed)
    borrower_partitions = np.empty(len(has_default), np.intp)
    boundaries = np.cumsum(proportions)[:-1] / np.sum(proportions)
    for outcome in (False, True):
        shuffled = rng.permutation(np.flatnonzero(has_default == outcome))
        quantiles = (np.arange(len(shuffled)) + 0.5) / max(len(shuffled), 1)
        borrower_partitions[shuffled] = np.digitize(quantiles, boundaries)
    return borrower_partitions[borrower_indices]


def index_borrowers(y: ArrayLike, borrowers: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's 0-based index in ``borrowers``, and a mask of the defaulted borrowers.

    A borrower has defaulted if ``y`` is 1 in any of their rows. If ``borrowers`` is ``None``, each
    row is a separate borrower.
    """
    outcomes = np.asarray(y, dtype=float)
    if borrowers is None:
        borrower_indices = np.arange(len(outcomes))
    else:
        borrower_indices, _ = pd.factorize(np.asarray(borrowers))
    return borrower_indices, np.bincount(borrower_indices, weights=outcomes) > 0


def compute_sort_ranks(columns: Iterable[pd.Series], row_count: int) -> np.ndarray:
    """Return each row's rank after a lexicographic sort by ``columns`` and a fixed shuffle.

    Each column sorts only the rows that are still tied. The shuffle makes any prefix of the order
    a random sample.
    """
    order = np.arange(row_count)
    tied_indices = np.arange(row_count)
    tie_groups = np.zeros(row_count, np.int64)
    for column in columns:
        tied_rows = order[tied_indices]
        codes = pd.factorize(column.iloc[tied_rows], sort=True)[0] + 1
        keys = tie_groups * (codes.max() + 1) + codes
        permutation = np.argsort(keys)
        order[tied_indices] = tied_rows[permutation]

        is_boundary = np.diff(keys[permutation], prepend=-1, append=-1) != 0
        is_unique = is_boundary[:-1] & is_boundary[1:]
        tied_indices = tied_indices[~is_unique]
        tie_groups = np.cumsum(is_boundary[:-1])[~is_unique]
        if not len(tied_indices):
            break
    ranks = np.empty(row_count, np.int64)
    ranks[order] = np.random.default_rng(SHUFFLE_SEED).permutation(row_count)
    return ranks
