"""The effective sample size of weighted rows, with each borrower as one observation."""

import numpy as np
import pandas as pd


def sum_by_borrower(values: np.ndarray, borrowers: np.ndarray | None) -> np.ndarray:
    """Sum ``values`` by ``borrowers``, or return them unchanged if ``borrowers`` is ``None``."""
    if borrowers is None:
        return values
    borrower_codes, _ = pd.factorize(borrowers, use_na_sentinel=False)
    return np.bincount(borrower_codes, weights=values)


def compute_effective_sample_size(weights: np.ndarray, borrowers: np.ndarray | None) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw², of ``weights`` summed by ``borrowers``.

    >>> compute_effective_sample_size(np.array([1.0, 1.0, 2.0]), np.array([7, 7, 8]))
    2.0
    """
    totals = sum_by_borrower(weights, borrowers)
    return float(totals.sum() ** 2 / (totals @ totals))
