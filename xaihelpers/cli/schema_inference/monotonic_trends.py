"""Inference of monotonic constraints (``direction``) from a draft study's training rows."""

import numpy as np
import pandas as pd

from xaihelpers.cli.schema_inference.draft import StudyDraft
from xaihelpers.data.effective_size import compute_effective_sample_size
from xaihelpers.data.loans import Loans
from xaihelpers.data.study import Study

# A two-sided significance level of 0.001.
MIN_TREND_Z_SCORE = 3.3
BIN_COUNT = 10
MAX_TRAIN_ROWS = 100_000
MIN_EXPECTED_COUNT = 3


def assign_directions(draft: StudyDraft, study: Study) -> None:
    """Set ``direction`` in ``draft`` for the numeric features with a trend in ``study``."""
    train = study.split().train.sample(MAX_TRAIN_ROWS)
    if train.borrowers is not None:
        # A borrower's loans are not independent observations, so only the first is used.
        train = train.take(~train.borrowers.duplicated().to_numpy())
    y = train.y.to_numpy()
    weights = _rescale_weights_by_class(train)
    for name, feature in study.features.items():
        if feature.kind != "numeric":
            continue
        values = feature.ordinary(train.X[name].reset_index(drop=True))
        direction = detect_monotonic_trend(values, y[values.index], weights[values.index])
        if direction:
            draft.features[name].options |= {"direction": direction, "direction_from_data": True}


def detect_monotonic_trend(values: pd.Series, y: np.ndarray, weights: np.ndarray) -> str | None:
    """Return "higher_risk" or "lower_risk" if ``y`` is monotonic in ``values``, otherwise ``None``.

    The absolute z-score of a Cochran-Armitage test on the deciles of ``values``, with the sample
    weights ``weights``, must be at least ``MIN_TREND_Z_SCORE``. An isotonic regression on the
    deciles' default rates must also pass a chi-squared goodness-of-fit test.
    """
    from scipy.optimize import isotonic_regression

    if values.nunique() < 2 or y.min() == y.max():
        return None
    # Binning by mid-rank gives a rare flag or count a separate bin.
    bin_indices, _ = pd.factorize(np.ceil(values.rank(pct=True) * BIN_COUNT), sort=True)
    bin_weights = np.bincount(bin_indices, weights=weights)
    default_rates = np.bincount(bin_indices, weights=weights * y) / bin_weights
    overall_rate = np.average(y, weights=weights)

    # The normal approximation is invalid if very few rows are outside the largest bin.
    non_modal_weight = bin_weights.sum() - bin_weights.max()
    if non_modal_weight * min(overall_rate, 1 - overall_rate) < MIN_EXPECTED_COUNT:
        return None

    precisions = bin_weights / (overall_rate * (1 - overall_rate))
    centered_ranks = np.cumsum(bin_weights) - bin_weights / 2 - bin_weights.sum() / 2
    trend_statistic = precisions @ (centered_ranks * (default_rates - overall_rate))
    z_score = trend_statistic / np.sqrt(precisions @ centered_ranks**2)

    fitted_rates = isotonic_regression(default_rates, weights=bin_weights, increasing=z_score > 0).x
    explained_chi2 = precisions @ (fitted_rates - overall_rate) ** 2
    residual_chi2 = precisions @ (default_rates - fitted_rates) ** 2
    if abs(z_score) < MIN_TREND_Z_SCORE or residual_chi2 > len(bin_weights) + explained_chi2 / 20:
        return None
    return "higher_risk" if z_score > 0 else "lower_risk"


def _rescale_weights_by_class(loans: Loans) -> np.ndarray:
    """Rescale the sample weights of ``loans`` to sum to each class's Kish effective sample size.

    This prevents the weights of an undersampled class from inflating the test statistic.
    """
    weights = loans.sample_weight.astype(float)
    for label in np.unique(loans.y):
        is_in_class = loans.y.to_numpy() == label
        class_weights = weights[is_in_class]
        effective_size = compute_effective_sample_size(class_weights, None)
        weights[is_in_class] *= effective_size / class_weights.sum()
    return weights
