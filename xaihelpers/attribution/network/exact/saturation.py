"""Rescaling of outliers within the saturated range of tanh, to shorten the sine series."""

import numpy as np
from numba.extending import register_jitable

SATURATION_THRESHOLD = 16.0  # Beyond this preactivation, tanh is within 3e-14 of ±1.
MAX_OUTLIERS = 12


@register_jitable
def rescale_outliers(
    row_terms: np.ndarray, background_terms: np.ndarray, bias: float, differences: np.ndarray
) -> float:
    """Rescale outlying terms to reduce the preactivation range, preserving the Shapley values.

    A coalition's preactivation is the midpoint plus or minus half of each feature's difference.
    If every non-empty subset of the largest terms saturates tanh regardless of the other
    features, those terms can be scaled by a common factor without changing any coalition value.

    :param row_terms: Each feature's contribution to the preactivation, for the explained row.
    :param background_terms: The same for the background row.
    :param differences: Output array that receives each feature's rescaled difference.
    :return: The rescaled midpoint.
    """
    feature_count = len(differences)
    smaller_terms = np.empty(feature_count)
    excess = np.empty(feature_count)
    for feature in range(feature_count):
        if abs(row_terms[feature]) > abs(background_terms[feature]):
            smaller_terms[feature] = background_terms[feature]
            excess[feature] = row_terms[feature] - background_terms[feature]
        else:
            smaller_terms[feature] = row_terms[feature]
            excess[feature] = background_terms[feature] - row_terms[feature]
    base_preactivation = bias + smaller_terms.sum()

    is_outlier = np.zeros(feature_count, np.bool_)
    subset_sums = np.empty(2 ** min(feature_count, MAX_OUTLIERS))
    subset_sums[0] = 0.0
    for outlier_count in range(min(feature_count, MAX_OUTLIERS)):
        next_outlier = _find_largest_unselected(excess, is_outlier)
        is_outlier[next_outlier] = True
        min_saturating_sum = abs(base_preactivation) + SATURATION_THRESHOLD
        for feature in range(feature_count):
            min_saturating_sum += 0.0 if is_outlier[feature] else abs(excess[feature])
        if abs(excess[next_outlier]) < SATURATION_THRESHOLD:
            break
        subset_count = 2**outlier_count
        for subset in range(subset_count):
            subset_sums[subset_count + subset] = subset_sums[subset] + excess[next_outlier]
        min_abs_sum = np.inf
        for subset in range(1, 2 * subset_count):
            min_abs_sum = min(min_abs_sum, abs(subset_sums[subset]))
        # The factor 2 keeps the rescaled terms well above the next largest term.
        scale = min(1.0, 2 * min_saturating_sum / min_abs_sum) if min_abs_sum else 1.0
        for subset in range(2 * subset_count):
            subset_sums[subset] *= scale
        for feature in range(feature_count):
            excess[feature] *= scale if is_outlier[feature] else 1.0

    midpoint = base_preactivation + excess.sum() / 2
    half_range = 0.0
    for feature in range(feature_count):
        half_range += abs(excess[feature]) / 2
    always_saturated = abs(midpoint) - half_range > SATURATION_THRESHOLD
    for feature in range(feature_count):
        sign = 1.0 if abs(row_terms[feature]) > abs(background_terms[feature]) else -1.0
        differences[feature] = 0.0 if always_saturated else sign * excess[feature]
    return 0.0 if always_saturated else midpoint


@register_jitable
def _find_largest_unselected(values: np.ndarray, is_selected: np.ndarray) -> int:
    """Return the index of the largest absolute value for which ``is_selected`` is false."""
    best_index = -1
    for index in range(len(values)):
        if is_selected[index]:
            continue
        if best_index < 0 or abs(values[index]) > abs(values[best_index]):
            best_index = index
    return best_index
