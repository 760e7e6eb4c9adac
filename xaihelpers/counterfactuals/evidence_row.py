"""Masking and scoring of a dense, sparse or pandas row, indexed by its non-zero features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from xaihelpers.errors import InputError

type RowLike = ArrayLike | pd.Series | pd.DataFrame | sparse.sparray | sparse.spmatrix
type RowBatch = np.ndarray | pd.DataFrame | sparse.csr_array | sparse.csr_matrix

MAX_ACTIVE_FEATURES = 5_000
MAX_BATCH_ELEMENTS = 2_000_000


class EvidenceRow:
    """A row ``x`` whose active (non-zero) features can be set to zero and scored in batches.

    ``score`` receives batches in the format of ``x``. ``column_indices`` holds the column index of
    each of the ``active_count`` active features.
    """

    def __init__(self, score: Callable[[Any], ArrayLike], x: RowLike) -> None:
        self._score = score
        self._is_sparse = sparse.issparse(x)
        self._csr_class = sparse.csr_matrix if sparse.isspmatrix(x) else sparse.csr_array
        self._column_labels = x.axes[-1] if isinstance(x, pd.Series | pd.DataFrame) else None
        row = _convert_to_csr_row(x)
        if row.nnz > MAX_ACTIVE_FEATURES:
            raise InputError(
                f"`x` has {row.nnz:,} non-zero features, expected at most {MAX_ACTIVE_FEATURES:,}."
            )
        self._column_count = row.shape[1]
        self._active_values = row.data
        # scikit-learn's trees and support vector machines reject 64-bit indices.
        index_dtype = sparse.get_index_dtype(maxval=self._column_count)
        self.column_indices = row.indices.astype(index_dtype)
        self.active_count = row.nnz

    def get_column_labels(self, active_indices: np.ndarray) -> list:
        """Return the column labels of ``active_indices``, or their column indices if unlabelled."""
        column_indices = self.column_indices[active_indices]
        if self._column_labels is None:
            return column_indices.tolist()
        return self._column_labels[column_indices].tolist()

    def score_removals(self, removal_masks: np.ndarray) -> np.ndarray:
        """Return the row's score under each of ``removal_masks``.

        :param removal_masks: Boolean, shape (masks, active features). True sets a feature to zero.
        """
        elements_per_row = self.active_count if self._is_sparse else self._column_count
        batch_size = max(1, MAX_BATCH_ELEMENTS // max(1, elements_per_row))
        batch_scores = []
        for start in range(0, len(removal_masks), batch_size):
            inclusion_masks = ~removal_masks[start : start + batch_size]
            batch_scores.append(self._score_batch(self._build_batch(inclusion_masks)))
        return np.concatenate(batch_scores)

    def _build_batch(self, inclusion_masks: np.ndarray) -> RowBatch:
        """Return a copy of the row for each of ``inclusion_masks``, with other features zeroed."""
        row_count = len(inclusion_masks)
        shape = (row_count, self._column_count)
        if self._is_sparse:
            flat_indices = np.flatnonzero(inclusion_masks)
            data = np.tile(self._active_values, row_count)[flat_indices]
            indices = np.tile(self.column_indices, row_count)[flat_indices]
            row_offsets = np.arange(row_count + 1) * self.active_count
            indptr = np.searchsorted(flat_indices, row_offsets).astype(indices.dtype)
            return self._csr_class((data, indices, indptr), shape=shape)
        rows = np.zeros(shape, dtype=self._active_values.dtype)
        rows[:, self.column_indices] = np.where(inclusion_masks, self._active_values, 0)
        if self._column_labels is None:
            return rows
        return pd.DataFrame(rows, columns=self._column_labels)

    def _score_batch(self, rows: RowBatch) -> np.ndarray:
        """Call ``score`` on ``rows``, validate its output, and return one float for each row."""
        scores = np.asarray(self._score(rows))
        row_count = rows.shape[0]
        if scores.shape not in [(row_count,), (row_count, 1), (row_count, 2)]:
            raise InputError(
                f"`score` returned shape {scores.shape} for {row_count} rows; expected one number "
                "or two class probabilities for each row."
            )
        if scores.dtype.kind not in "biuf":
            raise InputError(f"`score` returned dtype {scores.dtype}; expected finite numbers.")
        if not np.isfinite(scores).all():
            invalid_score = scores[~np.isfinite(scores)][0]
            raise InputError(f"`score` returned {invalid_score}; expected finite numbers.")
        return scores.reshape(row_count, -1)[:, -1].astype(float)


def _convert_to_csr_row(x: RowLike) -> sparse.csr_array:
    """Copy ``x`` to a floating-point CSR array with one row and no explicit zeros."""
    array: Any = x if sparse.issparse(x) else _convert_to_float_array(x)
    if array.ndim == 0 or array.shape[:-1] not in [(), (1,)]:
        raise InputError(f"`x` must be one row, got shape {array.shape}.")
    dtype = np.result_type(array.dtype, np.float32)
    row = sparse.csr_array(array.reshape(1, -1), dtype=dtype, copy=True)
    row.sum_duplicates()
    row.eliminate_zeros()
    return row


def _convert_to_float_array(x: RowLike) -> np.ndarray:
    """Convert a dense ``x`` to a floating-point array, with NaN for missing values."""
    try:
        if isinstance(x, pd.Series | pd.DataFrame):
            return x.astype("Float64").to_numpy(float, na_value=np.nan)
        values = np.asarray(x)
        return values if values.dtype.kind == "f" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`x` must be numeric, with 0 for an absent feature. Float conversion failed: {error}"
        ) from error
