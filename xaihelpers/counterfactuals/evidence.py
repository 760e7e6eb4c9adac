"""Evidence counterfactuals: small sets of non-zero features whose removal changes a row's class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from xaihelpers.counterfactuals.evidence_ranking import compute_lime_weights, compute_shap_weights
from xaihelpers.counterfactuals.evidence_row import EvidenceRow, RowLike
from xaihelpers.counterfactuals.evidence_search import EvidenceSearch
from xaihelpers.errors import InputError

RANKING_FUNCTIONS = {"shap": compute_shap_weights, "lime": compute_lime_weights}
PROBABILITY_EPSILON = np.finfo(float).epsneg  # Clipping by this keeps all log-odds finite.
SAMPLES_PER_FEATURE = 40
MIN_DEFAULT_SAMPLES = 500
MAX_DEFAULT_SAMPLES = 5_000


@dataclass(frozen=True)
class EvidenceCounterfactual:
    """An irreducible set of features whose removal changes a row's predicted class."""

    features: list
    """Column labels for a pandas row, otherwise column indices, in order of selection."""
    score_before: float
    """The score of the original row."""
    score_after: float
    """The score with ``features`` set to zero."""


def evidence_counterfactual(
    score: Callable[[Any], ArrayLike],
    x: RowLike,
    threshold: float,
    method: str = "shap",
    *,
    max_size: int = 30,
    samples: int | None = None,
    max_steps: int = 50,
    seed: int = 0,
    log_odds: bool = True,
) -> EvidenceCounterfactual | None:
    """Find a small set of non-zero features of ``x`` whose removal changes its predicted class.

    A row is positive if its score is above ``threshold``; either class can be explained. Removing
    a feature sets it to zero. The set is pruned until restoring any one feature restores the
    original class. The limits count iterations and not time, so the result is deterministic.

    :param score: Takes a batch of rows in the format of ``x`` (a 2-D array, a DataFrame or CSR)
        and returns one number for each, or two class probabilities, of which the second is used.
        Pass log-odds if probabilities round to exactly 0 or 1, because tied scores cannot rank
        features.
    :param x: One row: a list, an array, a Series, a DataFrame, or a SciPy sparse matrix or array,
        which is not densified. It may have any number of columns, and up to 5,000 non-zero
        features. NaN counts as non-zero.
    :param threshold: The decision threshold on the score.
    :param method: ``"shap"`` (SHAP-C) and ``"lime"`` (LIME-C) remove features in the order of
        their attributions. ``"sedc"`` is a best-first search, which finds a set of minimum size
        for a linear model.
    :param max_size: The maximum number of features in the result.
    :param samples: The number of perturbed rows that SHAP-C and LIME-C score to rank the
        features. The default is 40 for each non-zero feature, clipped to between 500 and 5,000.
    :param max_steps: The maximum number of sets that SEDC expands. Each step adds one feature.
    :param seed: The random seed for the perturbed rows.
    :param log_odds: If the scores are probabilities, SHAP-C and LIME-C also rank the features on
        the log-odds, which do not saturate near 0 and 1, and return the smaller set. ``False``
        ranks on the scores only, as the published methods do.
    :returns: The counterfactual, or ``None`` if none was found within the limits. ``None`` does
        not prove that no counterfactual exists.
    """
    if method not in [*RANKING_FUNCTIONS, "sedc"]:
        raise InputError(f"`method` must be 'shap', 'lime' or 'sedc', got {method!r}.")
    if not np.isfinite(threshold):
        raise InputError(f"`threshold` must be a finite number, got {threshold}.")
    row = EvidenceRow(score, x)
    if samples is None:
        samples = SAMPLES_PER_FEATURE * row.active_count
        samples = min(max(samples, MIN_DEFAULT_SAMPLES), MAX_DEFAULT_SAMPLES)
    for name, limit in {"max_size": max_size, "samples": samples, "max_steps": max_steps}.items():
        if not isinstance(limit, int | np.integer) or limit < 1:
            raise InputError(f"`{name}` must be a positive integer, got {limit!r}.")

    search = EvidenceSearch(row, threshold)
    if row.active_count == 0:
        return None
    if method == "sedc":
        candidates = [search.search_best_first(max_size, max_steps)]
    else:
        include_log_odds = log_odds and 0 < threshold < 1
        compute_scores = partial(_compute_scores_by_scale, row, include_log_odds)
        rng = np.random.default_rng(seed)
        weights = RANKING_FUNCTIONS[method](compute_scores, row.active_count, samples, rng)
        rankings = np.argsort(-search.class_sign * weights.T, kind="stable")
        # A prefix that is longer than max_size may satisfy the limit after pruning.
        candidates = [search.search_prefixes(ranking[: 2 * max_size]) for ranking in rankings]

    pruned_sets = [search.prune_set(candidate) for candidate in candidates if candidate is not None]
    smallest_set = min(pruned_sets, key=lambda removal: len(removal.indices), default=None)
    if smallest_set is None or len(smallest_set.indices) > max_size:
        return None
    return EvidenceCounterfactual(
        features=row.get_column_labels(smallest_set.indices),
        score_before=search.original_score,
        score_after=float(smallest_set.score),
    )


def _compute_scores_by_scale(
    row: EvidenceRow, include_log_odds: bool, removal_masks: np.ndarray
) -> np.ndarray:
    """Return the scores of ``row`` under ``removal_masks``, with one column for each scale.

    The second column is the log-odds. It is present only if ``include_log_odds`` is true and all
    scores are in [0, 1].
    """
    scores = row.score_removals(removal_masks)
    if include_log_odds and scores.min() >= 0 and scores.max() <= 1:
        clipped_scores = scores.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
        return np.column_stack([scores, logit(clipped_scores)])
    return scores[:, None]
