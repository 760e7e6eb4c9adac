"""Kernel SHAP and LIME attributions of a row's active features, against an all-zero baseline.

Both are weighted regressions of the score on the feature masks. The shap and lime packages draw
masks one at a time in Python, which takes longer than scoring them; this module vectorizes it.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import comb

from xaihelpers.attribution.coalitions import enumerate_coalitions

# Maps removal masks of shape (samples, features) to scores of shape (samples, scales).
type MaskScoreFunction = Callable[[np.ndarray], np.ndarray]

LIME_KERNEL_WIDTH = 0.25  # The lime package's kernel width for text, on the cosine distance.
LIME_L2_PENALTY = 1.0
SHAP_L2_PENALTY = 1e-10  # The centred design matrix is singular.


def compute_shap_weights(
    score: MaskScoreFunction, feature_count: int, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Compute Kernel SHAP values of ``score``, of shape (features, scales), for all features.

    The values are exact if ``sample_count`` covers every coalition.
    """
    coalitions, kernel_weights = _sample_shapley_coalitions(feature_count, sample_count, rng)
    grand_coalition = np.ones(feature_count, dtype=bool)
    empty_coalition = np.zeros(feature_count, dtype=bool)
    scores = score(~np.vstack([grand_coalition, empty_coalition, coalitions]))
    total_effect = scores[0] - scores[1]
    coalition_effects = scores[2:] - scores[1]
    # Fitting zero-sum deviations from an equal split makes the values sum exactly to the total.
    included_fractions = coalitions.mean(axis=1, keepdims=True)
    deviations = _fit_ridge(
        design=coalitions - included_fractions,
        target=coalition_effects - total_effect * included_fractions,
        weights=kernel_weights,
        l2_penalty=SHAP_L2_PENALTY,
    )
    return total_effect / feature_count + deviations - deviations.mean(axis=0)


def compute_lime_weights(
    score: MaskScoreFunction, feature_count: int, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Compute LIME coefficients of ``score``, of shape (features, scales), with the text kernel.

    Each sample removes a random number of features, and is weighted by its similarity to the row.
    """
    sizes = np.append(feature_count, rng.integers(0, feature_count, sample_count - 1))
    subsets = _sample_subsets(feature_count, sizes, rng)
    cosine_distances = 1 - np.sqrt(sizes / feature_count)
    kernel_weights = np.exp(-0.5 * (cosine_distances / LIME_KERNEL_WIDTH) ** 2)
    centred_subsets = subsets - kernel_weights @ subsets / kernel_weights.sum()
    return _fit_ridge(
        design=centred_subsets,
        target=score(~subsets),
        weights=kernel_weights,
        l2_penalty=LIME_L2_PENALTY,
    )


def _sample_shapley_coalitions(
    feature_count: int, sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return about ``sample_count`` coalition masks, and their Shapley kernel weights.

    The empty coalition and the coalition of all ``feature_count`` features are excluded.
    """
    if feature_count <= 3 or 2**feature_count - 2 <= sample_count:
        coalitions = enumerate_coalitions(feature_count)[1:-1]
        sizes = coalitions.sum(axis=1)
        return coalitions, 1 / (comb(feature_count, sizes) * sizes * (feature_count - sizes))

    # Singletons have the highest kernel weight, so all are included.
    singletons = np.eye(feature_count, dtype=bool)
    singleton_weight = 1 / (feature_count * (feature_count - 1))
    sizes = np.arange(2, feature_count - 1)
    size_weights = 1 / (sizes * (feature_count - sizes))
    draw_count = max(1, sample_count // 2 - feature_count)
    sampled_sizes = rng.choice(sizes, draw_count, p=size_weights / size_weights.sum())
    sampled_coalitions = _sample_subsets(feature_count, sampled_sizes, rng)
    sampled_weight = size_weights.sum() / (2 * draw_count)

    coalitions = np.vstack([singletons, sampled_coalitions])
    weights = np.repeat([singleton_weight, sampled_weight], [feature_count, draw_count])
    # Pairing each coalition with its complement reduces the variance.
    return np.vstack([coalitions, ~coalitions]), np.tile(weights, 2)


def _sample_subsets(feature_count: int, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return one Boolean mask of a uniformly random feature subset for each of ``sizes``."""
    # Selecting the features with the lowest random keys is faster than shuffling.
    keys = rng.integers(2**32, size=(len(sizes), feature_count), dtype=np.uint32)
    threshold_ranks = np.minimum(sizes, feature_count - 1)[:, None]
    min_excluded_keys = np.take_along_axis(np.sort(keys), threshold_ranks, axis=1)
    is_full_set = (sizes == feature_count)[:, None]
    return (keys < min_excluded_keys) | is_full_set


def _fit_ridge(
    design: np.ndarray, target: np.ndarray, weights: np.ndarray, l2_penalty: float
) -> np.ndarray:
    """Return the coefficients of a weighted ridge regression without an intercept.

    ``design`` is scaled in place, to save memory.
    """
    sqrt_weights = np.sqrt(weights)[:, None]
    design *= sqrt_weights
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += l2_penalty
    return np.linalg.solve(gram, design.T @ (sqrt_weights * target))
