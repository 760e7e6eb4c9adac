"""Search and pruning of feature sets whose removal changes a row's predicted class."""

import heapq
from typing import NamedTuple

import numpy as np

from xaihelpers.counterfactuals.evidence_row import EvidenceRow


class RemovalSet(NamedTuple):
    """The ``indices`` of removed active features, and the row's ``score`` without them."""

    indices: np.ndarray
    score: float


class EvidenceSearch:
    """Search algorithms for one row. Each scores all candidates of an iteration in one batch.

    ``class_sign`` is 1 if the row's original class is positive, and -1 otherwise.
    """

    def __init__(self, row: EvidenceRow, threshold: float) -> None:
        self.row = row
        self.threshold = threshold
        empty_mask = np.zeros((1, row.active_count), dtype=bool)
        self.original_score = float(row.score_removals(empty_mask)[0])
        self.class_sign = 1 if self.original_score > threshold else -1

    def search_prefixes(self, ranking: np.ndarray) -> RemovalSet | None:
        """Return the shortest prefix of ``ranking`` whose removal changes the class, if any."""
        removal_masks = np.zeros((len(ranking), self.row.active_count), dtype=bool)
        removal_masks[:, ranking] = np.tri(len(ranking), dtype=bool)
        scores = self.row.score_removals(removal_masks)
        changed_indices = np.flatnonzero(self._is_class_changed(scores))
        if len(changed_indices) == 0:
            return None
        last_index = changed_indices[0]
        return RemovalSet(ranking[: last_index + 1], scores[last_index])

    def search_best_first(self, max_size: int, max_steps: int) -> RemovalSet | None:
        """Run SEDC, a best-first search for a set of features whose removal changes the class.

        The result is ``None`` if no set of at most ``max_size`` features is found within
        ``max_steps`` expansions.
        """
        # Each entry is (signed score, size of the parent set, removed indices).
        queue: list[tuple[float, int, list[int]]] = [(0.0, 0, [])]
        visited: set[frozenset[int]] = set()
        remaining_steps = max_steps
        while queue and remaining_steps > 0:
            _, _, removed = heapq.heappop(queue)
            if frozenset(removed) in visited:
                continue
            visited.add(frozenset(removed))
            remaining_steps -= 1

            candidates = np.delete(np.arange(self.row.active_count), removed)
            scores = self._score_neighbours(np.array(removed, dtype=int), candidates)
            signed_scores = self.class_sign * scores
            order = np.argsort(signed_scores, kind="stable")
            best_index = order[0]
            if self._is_class_changed(scores[best_index]):
                return RemovalSet(np.array([*removed, candidates[best_index]]), scores[best_index])
            if len(removed) + 1 < min(max_size, self.row.active_count):
                # Lower-ranked children cannot be popped within the remaining steps.
                for index in order[:remaining_steps]:
                    child = [*removed, int(candidates[index])]
                    heapq.heappush(queue, (signed_scores[index], len(removed), child))
        return None

    def prune_set(self, removal: RemovalSet) -> RemovalSet:
        """Greedily drop features from ``removal`` while the predicted class remains changed."""
        while len(removal.indices) > 1:
            scores = self._score_neighbours(removal.indices, removal.indices)
            best_index = np.argmin(self.class_sign * scores)
            if not self._is_class_changed(scores[best_index]):
                break
            removal = RemovalSet(np.delete(removal.indices, best_index), scores[best_index])
        return removal

    def _is_class_changed(self, scores: np.ndarray) -> np.ndarray:
        """Return, elementwise, whether ``scores`` give a different class from the original."""
        return (scores > self.threshold) != (self.original_score > self.threshold)

    def _score_neighbours(
        self, removed_indices: np.ndarray, toggled_indices: np.ndarray
    ) -> np.ndarray:
        """Score each set that differs from ``removed_indices`` by one of ``toggled_indices``."""
        removal_masks = np.zeros((len(toggled_indices), self.row.active_count), dtype=bool)
        removal_masks[:, removed_indices] = True
        removal_masks[np.arange(len(toggled_indices)), toggled_indices] ^= True
        return self.row.score_removals(removal_masks)
