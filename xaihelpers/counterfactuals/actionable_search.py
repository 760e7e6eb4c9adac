"""A batched search for the lowest-cost feature changes that reduce each PD to a target.

A candidate is an assignment of values to one applicant's actionable features. For each feature in
turn, every candidate is expanded with each grid value, and is discarded if another has no higher
PD and no higher cost. For an additive model, this is the dynamic programming algorithm for the
multiple-choice knapsack problem.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from xaihelpers.counterfactuals.actionable_features import ActionableFeature

MAX_FRONTIER_SIZE = 48
RANDOM_CANDIDATE_COUNT = 300
LINE_SEARCH_POINTS = 17
MAX_LINE_SEARCH_ITERATIONS = 10  # Each iteration divides the interval by 16.
MAX_REFINEMENT_PASSES = 4


class RecourseSearch:
    """The Pareto frontier of cost and PD for each applicant in a batch.

    ``applicant_indices``, ``values``, ``costs`` and ``probabilities`` have one entry for each
    candidate, sorted by applicant and then by increasing cost.

    :param score: Returns the PD of each row of a DataFrame.
    :param target: A candidate is a solution if its PD is at most this.
    """

    def __init__(
        self,
        score: Callable[[pd.DataFrame], np.ndarray],
        applicants: pd.DataFrame,
        features: Sequence[ActionableFeature],
        target: float,
    ) -> None:
        self.score = score
        self.applicants = applicants
        self.features = features
        self.target = target
        self.original_values = applicants[[feature.name for feature in features]].to_numpy(float)
        self.applicant_indices = np.arange(len(applicants))
        self.values = self.original_values.copy()
        self.costs = np.zeros(len(applicants))
        self.probabilities = self._predict_probabilities(self.applicant_indices, self.values)

    def find_solutions(self, seed: int) -> np.ndarray:
        """Return each applicant's lowest-cost solution, or the original values if none is found.

        ``seed`` is the random seed of the random candidates.
        """
        self._expand_on_coarse_grids()
        # If features interact, a solution may need changes that do not help individually.
        self._add_random_candidates(np.random.default_rng(seed))
        self._descend_on_fine_grids()
        self._descend_on_fine_grids()
        self._expand_on_coarse_grids()

        is_solution = self.probabilities <= self.target
        solutions = self.original_values.copy()
        solutions[self.applicant_indices[is_solution]] = self.values[is_solution]
        for _ in range(MAX_REFINEMENT_PASSES):
            previous_solutions = solutions.copy()
            for feature_index in range(len(self.features)):
                self._minimize_change(solutions, feature_index)
            if np.array_equal(solutions, previous_solutions, equal_nan=True):
                break
        return solutions

    def _expand_on_coarse_grids(self) -> None:
        """Expand every candidate with the coarse ``grid`` values of each feature, sequentially."""
        for feature_index, feature in enumerate(self.features):
            self._expand_candidates(np.arange(len(self.values)), feature_index, feature.grid)

    def _descend_on_fine_grids(self) -> None:
        """Run one coordinate descent pass from each unsolved applicant's lowest-PD candidate.

        The fine grids have about the resolution of a tree model's splits.
        """
        for feature_index, feature in enumerate(self.features):
            # An applicant's last candidate has the lowest PD.
            last_indices = np.flatnonzero(np.diff(self.applicant_indices, append=-1))
            unsolved_indices = last_indices[self.probabilities[last_indices] > self.target]
            self._expand_candidates(unsolved_indices, feature_index, feature.fine_grid)

    def _expand_candidates(
        self, candidate_indices: np.ndarray, feature_index: int, grid: Sequence[float]
    ) -> None:
        """Add a copy of each of ``candidate_indices`` for each allowed value in ``grid``.

        The value is assigned to the feature at ``feature_index``.
        """
        grid_values = np.asarray(grid)
        applicant_indices = self.applicant_indices[candidate_indices]
        old_values = self.original_values[applicant_indices, feature_index, None]
        is_allowed = self.features[feature_index].is_allowed_change(old_values, grid_values)
        parent_indices, grid_indices = np.nonzero(is_allowed)
        values = self.values[candidate_indices[parent_indices]]
        values[:, feature_index] = grid_values[grid_indices]
        self._add_candidates(applicant_indices[parent_indices], values)

    def _add_random_candidates(self, rng: np.random.Generator) -> None:
        """Add ``RANDOM_CANDIDATE_COUNT`` candidates from ``rng`` for each unsolved applicant.

        All applicants use the same draws, so a result does not depend on the rest of the batch.
        """
        unsolved_indices = np.flatnonzero(np.isinf(self._compute_min_solution_costs()))
        values = np.repeat(
            self.original_values[unsolved_indices, None], RANDOM_CANDIDATE_COUNT, axis=1
        )
        for feature_index, feature in enumerate(self.features):
            old_values = values[..., feature_index]
            new_values = rng.choice(feature.fine_grid, RANDOM_CANDIDATE_COUNT)
            is_allowed = feature.is_allowed_change(old_values, new_values)
            values[..., feature_index] = np.where(is_allowed, new_values, old_values)
        self._add_candidates(
            unsolved_indices.repeat(RANDOM_CANDIDATE_COUNT), values.reshape(-1, len(self.features))
        )

    def _compute_min_solution_costs(self) -> np.ndarray:
        """Return each applicant's minimum solution cost, or infinity if there is no solution."""
        is_solution = self.probabilities <= self.target
        min_costs = np.full(len(self.original_values), np.inf)
        np.minimum.at(min_costs, self.applicant_indices[is_solution], self.costs[is_solution])
        return min_costs

    def _add_candidates(self, applicant_indices: np.ndarray, values: np.ndarray) -> None:
        """Score the candidate ``values`` of ``applicant_indices``, and update the Pareto frontier.

        A candidate is skipped unless it costs less than its applicant's lowest-cost solution.
        """
        costs = compute_change_costs(self.original_values[applicant_indices], values, self.features)
        can_improve = costs < self._compute_min_solution_costs()[applicant_indices]
        applicant_indices = applicant_indices[can_improve]
        values = values[can_improve]
        probabilities = self._predict_probabilities(applicant_indices, values)

        all_applicant_indices = np.r_[self.applicant_indices, applicant_indices]
        all_costs = np.r_[self.costs, costs[can_improve]]
        all_probabilities = np.r_[self.probabilities, probabilities]
        # Clipping makes all PDs below the target equal, so only the lowest-cost solution remains.
        clipped_probabilities = np.maximum(all_probabilities, self.target)
        frontier = _select_pareto_frontier(all_applicant_indices, all_costs, clipped_probabilities)
        self.applicant_indices = all_applicant_indices[frontier]
        self.costs = all_costs[frontier]
        self.probabilities = all_probabilities[frontier]
        self.values = np.vstack([self.values, values])[frontier]

    def _minimize_change(self, solutions: np.ndarray, feature_index: int) -> None:
        """Minimize the change at ``feature_index`` by line search, updating ``solutions`` in place.

        The search interval is between a value whose PD exceeds ``target`` and the current solution.
        """
        feature = self.features[feature_index]
        original_values = self.original_values[:, feature_index]
        is_changed = feature.is_allowed_change(original_values, solutions[:, feature_index])
        active_indices = np.flatnonzero(is_changed)
        interval_starts = original_values[active_indices]
        for _ in range(MAX_LINE_SEARCH_ITERATIONS):
            if len(active_indices) == 0:
                return
            interval_ends = solutions[active_indices, feature_index]
            points = np.linspace(interval_starts, interval_ends, LINE_SEARCH_POINTS, axis=1)
            points = points.round(feature.decimals) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
            points[:, 0] = interval_starts

            old_values = original_values[active_indices, None]
            is_allowed = feature.is_allowed_change(old_values, points) | (points == old_values)
            applicant_indices = active_indices[is_allowed.nonzero()[0]]
            values = solutions[applicant_indices]
            values[:, feature_index] = points[is_allowed]
            probabilities = self._predict_probabilities(applicant_indices, values)
            is_solution = np.zeros_like(is_allowed)
            is_solution[is_allowed] = probabilities <= self.target
            is_solution[:, -1] = True

            row_indices = np.arange(len(active_indices))
            first_solution_indices = is_solution.argmax(axis=1)
            interval_ends = points[row_indices, first_solution_indices]
            interval_starts = points[row_indices, np.maximum(first_solution_indices - 1, 0)]
            solutions[active_indices, feature_index] = interval_ends

            interval_widths = np.abs(interval_ends - interval_starts)
            has_interior_points = interval_widths > 1.5 * 10.0**-feature.decimals
            active_indices = active_indices[has_interior_points]
            interval_starts = interval_starts[has_interior_points]

    def _predict_probabilities(
        self, applicant_indices: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the PD of each applicant with the actionable features set to ``values``."""
        rows = self.applicants.iloc[applicant_indices]
        return self.score(assign_feature_values(rows, values, self.features))


def assign_feature_values(
    applicants: pd.DataFrame, values: np.ndarray, features: Sequence[ActionableFeature]
) -> pd.DataFrame:
    """Return a copy of ``applicants`` with the columns of ``features`` set to ``values``."""
    result = applicants.copy()
    result[[feature.name for feature in features]] = values
    return result


def compute_change_costs(
    old_values: np.ndarray, new_values: np.ndarray, features: Sequence[ActionableFeature]
) -> np.ndarray:
    """Return each row's L1 distance from ``old_values`` to ``new_values``, scaled by ``spread``."""
    changes = np.subtract(
        new_values, old_values, out=np.zeros_like(new_values), where=np.isfinite(old_values)
    )
    spreads = [feature.spread for feature in features]
    return (np.abs(changes) / spreads).sum(axis=1)


def _select_pareto_frontier(
    applicant_indices: np.ndarray, costs: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Return the indices of the non-dominated candidates, sorted by applicant and cost.

    Each applicant's frontier is subsampled uniformly to ``MAX_FRONTIER_SIZE`` candidates, always
    including those with the lowest cost and the lowest PD.
    """
    order = np.lexsort((probabilities, costs, applicant_indices))
    sorted_applicants = applicant_indices[order]
    running_minima = pd.Series(probabilities[order]).groupby(sorted_applicants).cummin().to_numpy()
    is_first_candidate = np.diff(sorted_applicants, prepend=-1) > 0
    is_new_minimum = np.diff(running_minima, prepend=np.inf) < 0
    frontier = order[is_first_candidate | is_new_minimum]
    _, starts, sizes = np.unique(applicant_indices[frontier], return_index=True, return_counts=True)
    sampled_indices = np.linspace(starts, starts + sizes - 1, MAX_FRONTIER_SIZE).round().astype(int)
    return frontier[np.unique(sampled_indices)]
