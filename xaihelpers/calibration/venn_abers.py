"""Venn-Abers calibration: a lower bound, an upper bound and a probability for each score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xaihelpers.data.effective_size import sum_by_borrower
from xaihelpers.data.loans import Loans
from xaihelpers.errors import InputError
from xaihelpers.validation import validate_sample_weight

# Weights are scaled to integers with this sum, so that the convex hull is computed exactly.
TOTAL_WEIGHT = 2**50

Point = tuple[int, int]


class ScoreHistogram(NamedTuple):
    """Integer weights of the calibration rows, aggregated by distinct score."""

    scores: np.ndarray
    """The distinct scores, in ascending order."""
    total_weights: np.ndarray
    default_weights: np.ndarray
    negative_test_weight: int
    """The weight of a test applicant with the hypothetical label 0."""
    positive_test_weight: int
    """The weight of a test applicant with the hypothetical label 1."""


class VennAbers:
    """A Venn-Abers calibrator, fitted on the ``scores`` and targets ``y`` of held-out rows.

    The lower (upper) bound is the isotonic regression of the target on the score, fitted on the
    calibration rows plus the test applicant with the label 0 (1). Both bounds are step functions
    of the score, so they are precomputed with the linear-time algorithm of Vovk, Petej and
    Fedorova (2015).

    :param y: Binary targets, or :class:`Loans`, whose weights and borrowers are then used. The test
        applicant has the mean weight of a borrower with the hypothetical label, so neither scaling
        the weights nor duplicating a borrower's loan narrows the bounds.
    :param decimals: Every score is rounded to this many decimals; ``None`` disables rounding. The
        ``venn-abers`` package rounds only the calibration scores, which breaks ties between an
        applicant and the calibration rows with the same score.

    >>> VennAbers([0.1, 0.2, 0.3, 0.4], [0, 0, 1, 1]).bounds([0.25])
    (array([0.]), array([1.]))
    """

    def __init__(
        self,
        scores: ArrayLike,
        y: ArrayLike | Loans,
        decimals: int | None = 4,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        self._decimals = decimals
        histogram = _build_histogram(self._prepare_scores(scores), y, sample_weight)
        lower_bounds, upper_bounds = _compute_bounds(histogram)

        # The lower bound steps at a calibration score, and the upper bound at the next float.
        lower_steps = histogram.scores[np.diff(lower_bounds) != 0]
        upper_steps = np.nextafter(histogram.scores[np.diff(upper_bounds) != 0], np.inf)
        self._breakpoints = np.union1d(lower_steps, upper_steps)
        interval_starts = np.r_[-np.inf, self._breakpoints]
        self._lower = lower_bounds[np.searchsorted(histogram.scores, interval_starts, side="right")]
        self._upper = upper_bounds[np.searchsorted(histogram.scores, interval_starts, side="left")]

    def bounds(self, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper probability bounds, p0 and p1, for each of ``scores``."""
        interval_indices = self._find_intervals(scores)
        return self._lower[interval_indices], self._upper[interval_indices]

    def probability(self, scores: ArrayLike) -> np.ndarray:
        """Return the calibrated probability, p1 / (1 - p0 + p1), for each of ``scores``."""
        interval_probabilities = self._upper / (1 - self._lower + self._upper)
        return interval_probabilities[self._find_intervals(scores)]

    def _find_intervals(self, scores: ArrayLike) -> np.ndarray:
        return np.searchsorted(self._breakpoints, self._prepare_scores(scores), side="right")

    def _prepare_scores(self, scores: ArrayLike) -> np.ndarray:
        """Validate that ``scores`` are finite, and round them to ``decimals``."""
        values = np.asarray(scores, dtype=float)
        # searchsorted orders NaN last, which would give it the highest probability.
        if not np.isfinite(values).all():
            index = np.flatnonzero(~np.isfinite(values))[0]
            raise InputError(
                f"`scores` has the value {values.flat[index]} at index {index}, "
                "expected a finite number."
            )
        return values if self._decimals is None else values.round(self._decimals)


def _build_histogram(
    scores: np.ndarray, y: ArrayLike | Loans, sample_weight: ArrayLike | None
) -> ScoreHistogram:
    """Validate ``scores``, ``y`` and ``sample_weight``, and sum the weights by distinct score."""
    borrowers = None
    if isinstance(y, Loans):
        if sample_weight is None:
            sample_weight = y.sample_weight
        if y.borrowers is not None:
            borrowers = y.borrowers.to_numpy()
        y = y.y
    targets = np.asarray(y)
    if scores.ndim != 1 or not len(scores):
        raise InputError(f"`scores` has shape {scores.shape}, expected a non-empty 1-D array.")
    if targets.shape != scores.shape:
        raise InputError(
            f"`y` has shape {targets.shape}, expected {scores.shape} (the shape of `scores`)."
        )
    is_default = targets == 1
    is_binary = is_default | (targets == 0)
    if not is_binary.all():
        raise InputError(f"`y` contains the value {targets[~is_binary][0]}, expected 0 or 1.")
    weights = validate_sample_weight(sample_weight, len(scores))
    if borrowers is None and (weights == 1).all():
        return _count_rows_by_score(scores, is_default)
    return _sum_weights_by_score(scores, is_default, weights, borrowers)


def _count_rows_by_score(scores: np.ndarray, is_default: np.ndarray) -> ScoreHistogram:
    distinct_scores, row_counts = np.unique(scores, return_counts=True)
    default_scores, nonzero_default_counts = np.unique(scores[is_default], return_counts=True)
    default_counts = np.zeros_like(row_counts)
    default_counts[np.searchsorted(distinct_scores, default_scores)] = nonzero_default_counts
    return ScoreHistogram(
        distinct_scores, row_counts, default_counts, negative_test_weight=1, positive_test_weight=1
    )


def _sum_weights_by_score(
    scores: np.ndarray, is_default: np.ndarray, weights: np.ndarray, borrowers: np.ndarray | None
) -> ScoreHistogram:
    has_weight = weights > 0
    if not has_weight.any():
        raise InputError(
            f"`sample_weight` is 0 in all {len(weights):,} rows, expected a positive weight."
        )
    scores = scores[has_weight]
    is_default = is_default[has_weight]
    weights = weights[has_weight]
    if borrowers is not None:
        borrowers = borrowers[has_weight]
    integer_weights = np.ceil(weights / weights.sum() * TOTAL_WEIGHT)
    distinct_scores, score_indices = np.unique(scores, return_inverse=True)

    def compute_mean_borrower_weight(class_mask: np.ndarray) -> int:
        if not class_mask.any():  # An empty class takes the mean weight of the other class.
            class_mask = ~class_mask
        borrower_weights = sum_by_borrower(integer_weights * class_mask, borrowers)
        return int(borrower_weights[borrower_weights > 0].mean())

    return ScoreHistogram(
        scores=distinct_scores,
        total_weights=np.bincount(score_indices, integer_weights).astype(np.int64),
        default_weights=np.bincount(score_indices, integer_weights * is_default).astype(np.int64),
        negative_test_weight=compute_mean_borrower_weight(~is_default),
        positive_test_weight=compute_mean_borrower_weight(is_default),
    )


def _compute_bounds(histogram: ScoreHistogram) -> tuple[np.ndarray, np.ndarray]:
    """Compute p0 and p1 for a test score in each interval between ``histogram.scores``."""
    numerators, denominators = _compute_hull_slopes(
        histogram.total_weights, histogram.default_weights, histogram.positive_test_weight
    )
    upper_bounds = numerators / denominators
    # The lower bound is the symmetric problem, with the scores reversed and the labels swapped.
    non_default_weights = histogram.total_weights - histogram.default_weights
    numerators, denominators = _compute_hull_slopes(
        histogram.total_weights[::-1], non_default_weights[::-1], histogram.negative_test_weight
    )
    lower_bounds = ((denominators - numerators) / denominators)[::-1]
    return lower_bounds, upper_bounds


def _compute_hull_slopes(
    total_weights: np.ndarray, positive_weights: np.ndarray, test_weight: int
) -> np.ndarray:
    """Compute the isotonic fit of a positive test row of ``test_weight`` at each insertion index.

    The fit is the slope of the lower convex hull of the cumulative (total weight, positive weight)
    curve. Moving the test row past a score translates one point of that curve by
    ``(-test_weight, -test_weight)``.

    :returns: The integer numerators and denominators of the slopes, of shape (2, scores + 1).
    """
    cumulative_totals = [0, *total_weights.cumsum().tolist()]
    cumulative_positives = [0, *positive_weights.cumsum().tolist()]
    curve = list(zip(cumulative_totals, cumulative_positives, strict=True))
    hull: list[Point] = []  # A stack of vertices, with the leftmost on top.

    def compute_cross_product(point: Point) -> int:
        """Return a value that is positive if ``point`` is above the hull's leftmost edge."""
        x, y = point
        x1, y1 = hull[-1]
        x2, y2 = hull[-2]
        return (y - y1) * (x2 - x1) - (y2 - y1) * (x - x1)

    def push_vertex(point: Point) -> None:
        while len(hull) > 1 and compute_cross_product(point) <= 0:
            hull.pop()
        hull.append(point)

    for point in [*reversed(curve), (-test_weight, -test_weight)]:
        push_vertex(point)
    slopes = []
    for x, y in curve:
        translated_point = (x - test_weight, y - test_weight)
        if compute_cross_product(translated_point) < 0:
            hull.pop()
            push_vertex(translated_point)
        left_x, left_y = hull[-1]
        right_x, right_y = hull[-2]
        slopes.append((right_y - left_y, right_x - left_x))
    return np.array(slopes).T
