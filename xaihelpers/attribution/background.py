"""Sample weights, deduplication and stratified sampling of a background dataset.

The compiled kernels import this module, so it must not import scikit-learn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaihelpers.data.loans import Loans
from xaihelpers.errors import InputError
from xaihelpers.validation import validate_sample_weight

WEIGHTS_ATTRS_KEY = "weights"


@dataclass(eq=False, frozen=True)
class _AttachedWeights:
    """Sample weights stored in ``DataFrame.attrs``.

    pandas deep-copies and compares ``attrs`` in most operations. This wrapper is shared by
    reference and compared by identity, so both take constant time.
    """

    weights: pd.Series

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def attach_weights(table: pd.DataFrame, weights: ArrayLike | None) -> pd.DataFrame:
    """Return a shallow copy of ``table`` with ``weights`` in its ``attrs``, keyed by row label.

    Use it only for tables that the public API returns; :func:`group_weights` reads them back.

    :param weights: One weight for each row. ``None`` removes any attached weights.
    """
    result = table.copy(deep=False)
    result.attrs.pop(WEIGHTS_ATTRS_KEY, None)
    if weights is not None:
        labelled_weights = pd.Series(np.asarray(weights, dtype=float), index=table.index)
        result.attrs[WEIGHTS_ATTRS_KEY] = _AttachedWeights(labelled_weights)
    return result


def group_weights(
    background: Loans | pd.DataFrame | np.ndarray, weights: ArrayLike | None = None
) -> np.ndarray:
    """Return the sample weight that :func:`explain` uses for each row of a background.

    A table from :func:`reference_applicants` carries the study's sample weights, as does any
    selection of its rows that preserves their index labels. For ``Loans``, the result is their
    ``weights``. Otherwise every weight is 1.

    :param weights: Weights that override those of ``background``. A Series is aligned with a
        DataFrame by index.
    """
    if isinstance(background, Loans):
        return group_weights(background.X, background.weights if weights is None else weights)
    attached = getattr(background, "attrs", {}).get(WEIGHTS_ATTRS_KEY)
    if weights is None and isinstance(attached, _AttachedWeights):
        weights = attached.weights
    if weights is None:
        return np.ones(len(background))
    if isinstance(weights, pd.Series) and isinstance(background, pd.DataFrame):
        weights = _align_weights(weights, background.index)
    sample_weight = validate_sample_weight(weights, len(background), name="weights")
    if not sample_weight.any():
        raise InputError(
            f"weights is 0 for all {len(background):,} background rows; expected at least one "
            "positive weight."
        )
    return sample_weight


def _align_weights(weights: pd.Series, index: pd.Index) -> pd.Series:
    """Return ``weights`` in the order of the background's ``index``."""
    if weights.index.equals(index):
        return weights
    if not (weights.index.is_unique and index.isin(weights.index).all()):
        raise InputError(
            "The row labels of background do not match the index of weights, which lacks "
            f"{(~index.isin(weights.index)).sum():,} of them and has "
            f"{weights.index.duplicated().sum():,} duplicate labels; expected one weight for each "
            "label. Preserve the background's index, or pass weights as an array."
        )
    return weights.loc[index]


def hash_rows(rows: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of ``rows``, computed from its values alone."""
    table = pd.DataFrame(rows, copy=False)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def deduplicate_rows(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique ``rows`` with positive ``weights``, and their normalized total weights.

    The rows are sorted by hash, so the result does not depend on the input order.
    """
    hashes = hash_rows(rows)
    order = np.lexsort((weights, hashes))
    order = order[weights[order] > 0]
    sorted_hashes = hashes[order]
    is_first_occurrence = np.r_[True, sorted_hashes[1:] != sorted_hashes[:-1]]
    run_starts = np.flatnonzero(is_first_occurrence)
    summed_weights = np.add.reduceat(weights[order], run_starts)
    unique_rows = np.ascontiguousarray(rows[order[run_starts]])
    return unique_rows, summed_weights / summed_weights.sum()


def sample_stratified_indices(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Divide ``weights`` into strata of equal total weight, and sample one index from each.

    :param offsets: The relative position, from 0 to 1, of the sample within each stratum. The
        last axis has one entry for each stratum.
    :returns: Indices into ``weights``, with the shape of ``offsets``.
    """
    cumulative_weights = np.cumsum(weights)
    stratum_count = offsets.shape[-1]
    stratum_weight = cumulative_weights[-1] / stratum_count
    sample_points = (np.arange(stratum_count) + offsets) * stratum_weight
    indices = np.searchsorted(cumulative_weights, sample_points, side="right")
    return np.minimum(indices, len(weights) - 1)
