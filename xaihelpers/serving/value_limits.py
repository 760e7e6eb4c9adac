"""Estimation of the bounds of a numeric feature's valid and plausible values.

Every bound is rounded outwards to a fixed logarithmic grid, so it discloses no training value.
"""

import numpy as np

MAX_FLOAT = float(np.finfo(float).max)
GRID_POINTS_PER_DECADE = 20
LIMIT_MARGIN_FACTOR = 3  # Margin between the training range and the limits, in range widths.
# The expected proportion of valid rows with an implausible magnitude, over all used features.
IMPLAUSIBLE_ROW_PROPORTION = 0.004
MIN_TAIL_ROWS = 20
# The minimum ratio between the start of a tail and an implausible magnitude. The upper one is
# larger, because amounts tend to grow over time.
MIN_LOWER_MARGIN_FACTOR = 1.5
MIN_UPPER_MARGIN_FACTOR = 2


def compute_limits(sorted_values: np.ndarray) -> tuple[float, float]:
    """Compute the lower and upper bounds of a valid value from the training ``sorted_values``.

    The training range is extended on each side by ``LIMIT_MARGIN_FACTOR`` times its width. The
    lower bound of a non-negative feature is at least 0.
    """
    minimum = float(sorted_values[0])
    maximum = float(sorted_values[-1])
    margin = LIMIT_MARGIN_FACTOR * ((maximum - minimum) or abs(maximum) or 1)
    lower = minimum - margin
    if minimum >= 0:
        lower = max(lower, _compute_nonnegative_lower_limit(sorted_values))
    return _round_to_grid(lower, upwards=False), _round_to_grid(maximum + margin, upwards=True)


def compute_plausible_magnitudes(
    values: np.ndarray, expected_outlier_count: float, *, is_count: bool
) -> tuple[float, float] | None:
    """Estimate the lower and upper bounds of the non-zero absolute ``values``.

    :param expected_outlier_count: The number of training rows expected beyond each bound. It is
        usually below 1, so the bounds are extrapolated.
    :param is_count: Whether the feature is a count or a code. Counts rarely have unit errors,
        so their upper bound is that of :func:`compute_limits`.
    :return: ``None`` if ``values`` has fewer than ``2 * MIN_TAIL_ROWS`` non-zero elements.
    """
    log_magnitudes = np.sort(np.log(np.abs(values[values != 0])))
    if len(log_magnitudes) < 2 * MIN_TAIL_ROWS:
        return None
    log_lower = _extrapolate_lower_tail(
        log_magnitudes, expected_outlier_count, MIN_LOWER_MARGIN_FACTOR
    )
    log_upper = -_extrapolate_lower_tail(
        -log_magnitudes[::-1], expected_outlier_count, MIN_UPPER_MARGIN_FACTOR
    )
    with np.errstate(over="ignore"):
        lower, upper = np.exp([log_lower, log_upper])
    if is_count:
        upper = max(map(abs, compute_limits(np.sort(values))))
    return _round_to_grid(lower, upwards=False), _round_to_grid(upper, upwards=True)


def _extrapolate_lower_tail(
    sorted_logs: np.ndarray, expected_outlier_count: float, min_margin_factor: float
) -> float:
    """Estimate an extreme lower quantile of ``sorted_logs`` with the Hill estimator.

    ``expected_outlier_count`` rows are expected below the result, which is at least
    ``log(min_margin_factor)`` below the tail threshold.
    """
    tail_count = max(MIN_TAIL_ROWS, int(3 * expected_outlier_count))
    tail_count = min(tail_count, len(sorted_logs) // 2)
    tail_start = sorted_logs[tail_count]
    mean_excess = (tail_start - sorted_logs[:tail_count]).mean()
    distance = mean_excess * np.log(tail_count / expected_outlier_count)
    return tail_start - max(distance, np.log(min_margin_factor))


def _compute_nonnegative_lower_limit(sorted_values: np.ndarray) -> float:
    """Return 10% of the minimum of ``sorted_values``, or 0 if it is at most 1% of their median."""
    minimum = float(sorted_values[0])
    median = sorted_values[(len(sorted_values) - 1) // 2]
    if minimum <= median / 100:
        return 0
    is_integer = (sorted_values == np.rint(sorted_values)).all()
    return minimum // 10 if is_integer else minimum / 10


def _round_to_grid(number: float, *, upwards: bool) -> float:
    """Round ``number`` to a logarithmic grid with ``GRID_POINTS_PER_DECADE`` points per decade.

    Rounding is towards positive infinity if ``upwards``, and towards negative infinity otherwise.
    """
    if number == 0:
        return 0.0
    round_exponent = np.ceil if upwards == (number > 0) else np.floor
    grid_index = round_exponent(GRID_POINTS_PER_DECADE * np.log10(abs(number)))
    with np.errstate(over="ignore"):
        magnitude = 10 ** (grid_index / GRID_POINTS_PER_DECADE)
    return float(np.sign(number)) * min(float(f"{magnitude:.5g}"), MAX_FLOAT)
