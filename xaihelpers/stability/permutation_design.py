"""Permutation SHAP as a linear design: the coalitions to evaluate, and their coefficients."""

import numpy as np


def build_permutation_design(
    feature_count: int, max_evaluations: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the permutations that ``shap.PermutationExplainer`` draws from the same ``rng``.

    Sampling all permutations in advance lets a model score their coalitions in one batch.

    :return: Boolean coalition masks of shape (coalitions, features), and the matrix of shape
        (features, coalitions) that maps coalition values to attributions.
    """
    # Each permutation has a forward pass that adds the features one at a time, and a backward
    # pass that removes them in the same order.
    forward_masks = np.tri(feature_count + 1, feature_count, k=-1, dtype=bool)
    masks = np.vstack([forward_masks, ~forward_masks[1:]])
    mask_changes = np.diff(masks.astype(float), axis=0)
    coefficients = np.pad(mask_changes, ((1, 0), (0, 0))) - np.pad(mask_changes, ((0, 1), (0, 0)))

    permutation_count = max(max_evaluations // len(masks), 1)
    permutation = np.arange(feature_count)
    mask_blocks = []
    coefficient_blocks = []
    for _ in range(permutation_count):
        rng.shuffle(permutation)
        inverse_permutation = permutation.argsort()
        mask_blocks.append(masks[:, inverse_permutation])
        coefficient_blocks.append(coefficients[:, inverse_permutation])
    return np.vstack(mask_blocks), np.vstack(coefficient_blocks).T / (2 * permutation_count)
