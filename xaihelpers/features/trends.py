"""The univariate trend of a numeric feature: the shape of its default rate over its bins."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from xaihelpers.data.schema import Feature
from xaihelpers.features.bins import compute_woe_and_iv, fit_numeric_bins
from xaihelpers.features.encoding import NumericBins
from xaihelpers.features.optimal_binning import MIN_BIN_FRACTIONS, BinLimits
from xaihelpers.features.weighted_target import WeightedTarget

# The bins maximise the chi-square statistic, so the false positive rate exceeds this nominal level.
TREND_SIGNIFICANCE_LEVEL = 1e-4
# The trend for each sequence of signs of the change in PD, with repeated signs merged.
TREND_BY_STEP_SIGNS: dict[tuple[int, ...], str] = {
    (1,): "higher_risk",
    (-1,): "lower_risk",
    (-1, 1): "u_shaped",
    (1, -1): "hump_shaped",
}


def fit_feature_bins(
    column: pd.Series,
    feature: Feature,
    target: WeightedTarget,
    min_bin_share: float | Sequence[float],
) -> tuple[NumericBins, np.ndarray]:
    """Return the result of :func:`fit_numeric_bins` with the settings of ``feature``."""
    return fit_numeric_bins(
        column,
        target,
        BinLimits(min_bin_share),
        special_codes=feature.special_codes,
        manual_edges=feature.edges,
        direction=feature.expected_direction,
        value_labels=feature.values,
    )


def classify_trend(interval_woe: np.ndarray) -> str | None:
    """Return the trend of ``interval_woe``, as a value of ``TREND_BY_STEP_SIGNS``.

    :return: ``None`` if the WOE is constant or has several turning points.

    >>> classify_trend(np.array([0.5, 0.1, -0.4]))
    'higher_risk'
    """
    pd_steps = -np.diff(interval_woe).round(9)
    step_signs = np.sign(pd_steps[pd_steps != 0])
    return TREND_BY_STEP_SIGNS.get(tuple(int(sign) for sign, _ in groupby(step_signs)))


def find_significant_trend(
    column: pd.Series, feature: Feature, target: WeightedTarget
) -> str | None:
    """Return the trend to which the monotone models constrain ``column``, if it is significant.

    :return: ``None`` if the chi-square test's p-value is not below ``TREND_SIGNIFICANCE_LEVEL``.
    """
    bins, counts = fit_feature_bins(column, feature, target, MIN_BIN_FRACTIONS)
    woe, _ = compute_woe_and_iv(counts)
    trend = classify_trend(woe[: bins.interval_count])
    interval_counts = counts[:, : bins.interval_count]
    interval_counts = interval_counts[:, interval_counts.any(axis=0)]
    if trend is None or not interval_counts.any(axis=1).all():
        return None
    p_value = chi2_contingency(interval_counts).pvalue
    return trend if p_value < TREND_SIGNIFICANCE_LEVEL else None
