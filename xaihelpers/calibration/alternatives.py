"""The perturbed feature values on which calibrated rules are evaluated.

They match those of the ``calibrated-explanations`` package, which does not support sample weights.
"""

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from xaihelpers.validation import validate_sample_weight

Interval = tuple[float, float]
QUARTILES = (0.25, 0.5, 0.75)


class Alternative(NamedTuple):
    """Replacement values for one element of the applicant matrix.

    ``values`` is one other category, or the quartiles of the calibration values in ``interval``,
    which lies beyond a threshold adjacent to the applicant's value.
    """

    row_index: int
    column_index: int
    values: list[float]
    interval: Interval | None = None


class Alternatives:
    """A list of alternatives, ``entries``, and the perturbed rows that evaluate them.

    ``rows`` has one perturbed copy of an applicant's row for each value of each alternative.
    """

    def __init__(self, applicant_rows: np.ndarray, entries: list[Alternative]) -> None:
        self.entries = entries
        self._shape = applicant_rows.shape
        self._row_indices = np.array([entry.row_index for entry in entries], int)
        self._column_indices = np.array([entry.column_index for entry in entries], int)
        self._value_counts = np.array([len(entry.values) for entry in entries], int)
        # For each perturbed row, the index of its alternative and of its applicant.
        self._entry_indices = np.arange(len(entries)).repeat(self._value_counts)
        self._applicant_indices = self._row_indices[self._entry_indices]

        self.rows = applicant_rows[self._applicant_indices]
        perturbed_columns = self._column_indices[self._entry_indices]
        replacement_values = [value for entry in entries for value in entry.values]
        self.rows[np.arange(len(self.rows)), perturbed_columns] = replacement_values

    def average_by_alternative(self, row_values: np.ndarray) -> np.ndarray:
        """Average ``row_values``, which is aligned with ``rows``, within each alternative."""
        totals = np.bincount(self._entry_indices, row_values, len(self.entries))
        return totals / self._value_counts

    def compute_weights(
        self, original_probabilities: np.ndarray, perturbed_probabilities: np.ndarray
    ) -> np.ndarray:
        """Compute the mean decrease in probability over the alternatives of each (row, column).

        :param original_probabilities: One for each applicant.
        :param perturbed_probabilities: One for each of ``rows``.
        :returns: An array of shape (applicants, columns).
        """
        decreases = original_probabilities[self._applicant_indices] - perturbed_probabilities
        element_indices = (self._row_indices, self._column_indices)
        totals = np.zeros(self._shape)
        counts = np.zeros(self._shape)
        np.add.at(totals, element_indices, self.average_by_alternative(decreases))
        np.add.at(counts, element_indices, 1)
        return totals / np.maximum(counts, 1)


def find_alternatives(
    rows: np.ndarray,
    calibration: np.ndarray,
    outcomes: np.ndarray,
    categorical: Collection[int],
    sample_weight: np.ndarray | None = None,
) -> tuple[Alternatives, Alternatives]:
    """Return the alternatives of the factual rules and of the counterfactual rules.

    A numeric column is discretized by a decision tree: of depth 1 for factual rules, and of depth 3
    for counterfactual rules.

    :param rows: The applicant matrix.
    :param calibration: The calibration matrix, with the targets ``outcomes``.
    :param categorical: The indices of the categorical columns.
    """
    if sample_weight is not None:
        sample_weight = validate_sample_weight(sample_weight, len(calibration))
    factual: list[Alternative] = []
    counterfactual: list[Alternative] = []
    for column_index, column in enumerate(calibration.T):
        distinct_values = np.unique(column).tolist()
        if len(distinct_values) == 1:
            continue
        if column_index in categorical:
            category_alternatives = _find_category_alternatives(rows, column_index, distinct_values)
            factual += category_alternatives
            counterfactual += category_alternatives
            continue
        thresholds = _fit_thresholds(column, outcomes, sample_weight)
        get_quartiles = cache(partial(_compute_quartiles, column, sample_weight))
        # The only split of a tree of depth 1 is the root split of the deeper tree.
        factual += _find_interval_alternatives(rows, column_index, thresholds[:1], get_quartiles)
        counterfactual += _find_interval_alternatives(
            rows, column_index, sorted(thresholds), get_quartiles
        )
    return Alternatives(rows, factual), Alternatives(rows, counterfactual)


def _find_category_alternatives(
    rows: np.ndarray, column_index: int, categories: list[float]
) -> list[Alternative]:
    alternatives = []
    for row_index, applicant_category in enumerate(rows[:, column_index].tolist()):
        for category in categories:
            if category != applicant_category:
                alternatives.append(Alternative(row_index, column_index, [category]))
    return alternatives


def _find_interval_alternatives(
    rows: np.ndarray,
    column_index: int,
    thresholds: list[float],
    get_quartiles: Callable[[Interval], list[float]],
) -> list[Alternative]:
    """Return the alternatives for column ``column_index`` of ``rows``, binned by ``thresholds``.

    Each row has one alternative for the interval below its bin and one for the interval above it.
    An interval without calibration values is omitted.
    """
    alternatives = []
    bin_indices = np.searchsorted(thresholds, rows[:, column_index])
    for row_index, bin_index in enumerate(bin_indices.tolist()):
        intervals = []
        if bin_index > 0:
            intervals.append((-np.inf, thresholds[bin_index - 1]))
        if bin_index < len(thresholds):
            intervals.append((thresholds[bin_index], np.inf))
        for interval in intervals:
            quartiles = get_quartiles(interval)
            if quartiles:
                alternatives.append(Alternative(row_index, column_index, quartiles, interval))
    return alternatives


def _fit_thresholds(
    column: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None
) -> list[float]:
    """Fit a decision tree of ``y`` on ``column``, and return its thresholds in preorder.

    If the tree has no split, the only threshold is the median of ``column``.
    """
    classifier = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)
    tree = classifier.fit(column[:, None], y, sample_weight).tree_
    is_split_node = tree.children_left >= 0
    return tree.threshold[is_split_node].tolist() or [np.median(column)]


def _compute_quartiles(
    column: np.ndarray, sample_weight: np.ndarray | None, interval: Interval
) -> list[float]:
    """Return the sorted distinct quartiles of the values of ``column`` in the open ``interval``."""
    lower, upper = interval
    is_inside = (column > lower) & (column < upper)
    if not is_inside.any():
        return []
    if sample_weight is None:
        quartiles = np.quantile(column[is_inside], QUARTILES)
    else:
        quartiles = np.quantile(
            column[is_inside], QUARTILES, weights=sample_weight[is_inside], method="inverted_cdf"
        )
    return sorted(set(quartiles.tolist()))
