"""Optimal cut points for one ordered feature, computed from class counts instead of rows.

``counts`` always has shape ``(2, bins)``: good loans, then defaults. Cut index ``i`` is the
boundary between bins ``i`` and ``i + 1``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

# The candidate values of `min_bin_share` in the registered models.
MIN_BIN_FRACTIONS = (0.05, 0.01)
MIN_BIN_ROWS = 5
MIN_EXPECTED_DEFAULTS = 5
# The chi-square penalty for a peak or valley in a feature that has no declared direction.
TURNING_POINT_PENALTY = 6.0
# The chi-square penalty for each cut, when choosing among minimum bin sizes.
CUT_PENALTY = 10.0

# The states of the dynamic programme: the shape of the default rate over the bins so far.
INCREASING, DECREASING, PEAK, VALLEY = range(4)
# For each state, the two states that can precede it, and the sign of its latest step.
PREDECESSOR_STATES = np.array(
    [[INCREASING, INCREASING], [DECREASING, DECREASING], [INCREASING, PEAK], [DECREASING, VALLEY]]
)
STEP_SIGNS = np.array([1, -1, -1, 1])
# For each direction, the penalty for ending in each state.
FINAL_STATE_PENALTIES = {
    "higher_risk": [0, np.inf, np.inf, np.inf],
    "lower_risk": [np.inf, 0, np.inf, np.inf],
    "u_shaped": [0, 0, np.inf, 0],
    None: [0, 0, TURNING_POINT_PENALTY, TURNING_POINT_PENALTY],
}


class BinLimits(NamedTuple):
    """The minimum fraction of rows in a bin (or several candidates), and the maximum bin count."""

    min_fraction: float | Sequence[float] = 0.05
    max_bins: int = 20


def compute_rounded_edges(points: np.ndarray) -> np.ndarray:
    """Return a rounded edge between each pair of consecutive finite values in ``points``.

    ``points`` must be sorted and distinct.
    """
    points = points[np.isfinite(points)]
    lower = points[:-1]
    upper = points[1:]
    with np.errstate(all="ignore"):
        decimals = -np.floor(np.log10(upper - lower))
        significands = np.ceil(lower * 10**decimals - 1e-9)
        rounded = np.where(decimals > 0, significands / 10**decimals, significands * 10**-decimals)
    is_between = (lower <= rounded) & (rounded < upper)
    return np.where(is_between, rounded, lower) + 0.0  # Adding 0.0 converts -0.0 to 0.0.


def find_optimal_cuts(
    counts: np.ndarray, direction: str | None, limits: BinLimits, sample_size: float
) -> np.ndarray:
    """Return the cut indices that merge the ordered pre-bins of ``counts`` into the final bins.

    A decision tree generates candidate cuts, and :func:`merge_bins` selects among them. If
    ``limits`` has several minimum bin sizes, the selected one maximises the chi-square statistic
    minus ``CUT_PENALTY`` for each cut.

    :param sample_size: The effective size of the whole sample, which ``limits`` refers to.
    """
    counts = counts.round(6)  # Rounding error in the weights must not break ties.
    bin_sizes = counts.sum(axis=0)
    minority_count = counts.sum(axis=1).min()
    if len(bin_sizes) < 2 or not minority_count:
        return np.array([], dtype=int)

    total_size = bin_sizes.sum()
    min_sizes = np.multiply(limits.min_fraction, sample_size)
    # In a small sample, a minimum fraction alone allows bins dominated by sampling error.
    min_sizes = np.maximum(min_sizes, MIN_EXPECTED_DEFAULTS * total_size / minority_count)
    # If nearly all rows have one value, the remaining rows must still be able to form a bin.
    min_sizes = np.minimum(min_sizes, (total_size - bin_sizes.max()) / 2)
    min_sizes = np.maximum(min_sizes, MIN_BIN_ROWS) - 1e-3

    scores = []
    candidate_cuts = []
    for min_size in np.unique(min_sizes)[::-1]:
        proposed_cuts = _propose_cuts(counts, min_size / total_size, limits.max_bins)
        proposed_counts = np.add.reduceat(counts, np.r_[0, proposed_cuts + 1], axis=1)
        selected_indices, chi_square = merge_bins(proposed_counts, direction)
        scores.append(round(chi_square - CUT_PENALTY * max(len(selected_indices), 1), 3))
        candidate_cuts.append(proposed_cuts[selected_indices])
    return candidate_cuts[np.argmax(scores)]


def _propose_cuts(counts: np.ndarray, min_fraction: float, max_bins: int) -> np.ndarray:
    if min_fraction > 0.5:
        return np.array([], dtype=int)
    bin_sizes = counts.sum(axis=0)
    default_rates = counts[1] / np.maximum(bin_sizes, 1e-9)
    # Squared error on the pre-bins' default rates gives the splits of Gini impurity on the rows.
    tree = DecisionTreeRegressor(
        max_leaf_nodes=max_bins,
        min_weight_fraction_leaf=min_fraction,
        min_impurity_decrease=1e-12,
        random_state=0,
    )
    bin_indices = np.arange(len(bin_sizes), dtype=np.float32)[:, None]
    with config_context(assume_finite=True, skip_parameter_validation=True):
        tree.fit(bin_indices, default_rates, sample_weight=bin_sizes, check_input=False)
    is_split_node = tree.tree_.feature == 0
    return np.sort(tree.tree_.threshold[is_split_node]).astype(int)


def merge_bins(counts: np.ndarray, direction: str | None) -> tuple[np.ndarray, float]:
    """Merge adjacent bins of ``counts`` to maximise the IV, under the constraint ``direction``.

    Dynamic programming finds the exact optimum.

    :return: The remaining cut indices, and the objective on the chi-square scale, which is
        approximately ``IV * goods * defaults / loans``.
    """
    bin_count = counts.shape[1]
    log_odds, chi_squares = _compute_segment_statistics(counts)

    # objective[state, i, j] is the maximum over bins 0 to j - 1 if the last segment starts at i.
    objective = np.full((4, bin_count + 1, bin_count + 1), -np.inf)
    objective[[INCREASING, DECREASING], 0] = chi_squares[0]
    backpointers = np.zeros(objective.shape, dtype=int)
    for start in range(1, bin_count):
        ends = slice(start + 1, None)
        steps = log_odds[start, ends] - log_odds[:start, start, None]
        is_allowed = STEP_SIGNS[:, None, None] * steps > 1e-9
        previous_objective = objective[PREDECESSOR_STATES, :start, start, None]
        candidates = np.where(is_allowed[:, None], previous_objective, -np.inf)
        candidates = candidates.reshape(4, 2 * start, -1)
        backpointers[:, start, ends] = candidates.argmax(axis=1)
        objective[:, start, ends] = candidates.max(axis=1) + chi_squares[start, ends]

    penalties = np.array(FINAL_STATE_PENALTIES[direction])
    final_objective = objective[:, :bin_count, bin_count] - penalties[:, None]
    state, start = divmod(int(final_objective.argmax()), bin_count)
    end = bin_count
    cuts = []
    while start:
        cuts.append(start - 1)
        predecessor_index, previous_start = divmod(backpointers[state, start, end], start)
        state = PREDECESSOR_STATES[state, predecessor_index]
        end = start
        start = previous_start
    return np.array(cuts[::-1], dtype=int), float(final_objective.max())


def _compute_segment_statistics(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the negated WOE and the chi-square term of each range of bins in ``counts``.

    Element ``[i, j]`` of each matrix describes bins ``i`` to ``j - 1``.
    """
    class_totals = counts.sum(axis=1)
    cumulative_counts = np.c_[[0, 0], counts.cumsum(axis=1)]
    segment_counts = cumulative_counts[:, None, :] - cumulative_counts[:, :, None]
    # A class that is absent from a segment gets a pseudo-count of 0.5.
    good_counts, bad_counts = np.maximum(segment_counts, 0.5)
    good_fractions = good_counts / class_totals[0]
    bad_fractions = bad_counts / class_totals[1]
    log_odds = np.log(bad_fractions / good_fractions)
    information_values = (bad_fractions - good_fractions) * log_odds
    # The 1e-6 breaks ties in favour of fewer segments.
    return log_odds, information_values * class_totals.prod() / class_totals.sum() - 1e-6
