"""Fixtures shared by the attribution tests."""

from math import comb

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def brute_force_shapley():
    """A brute-force Shapley function, written independently of the package's implementation."""

    def compute_shapley_values(score, inputs, background, groups=None):
        """Return shape (rows, players); ``groups`` holds the player index of each column."""
        if groups is None:
            groups = np.arange(inputs.shape[1])
        player_count = groups.max() + 1
        bitmasks = np.arange(2**player_count)[:, None]
        coalitions = ((bitmasks >> np.arange(player_count)) & 1).astype(bool)
        sizes = coalitions.sum(axis=1, keepdims=True)
        weight_by_size = np.zeros(player_count + 1)
        for size in range(player_count):
            weight_by_size[size] = 1 / (player_count * comb(player_count - 1, size))
        signed_weights = np.where(coalitions, weight_by_size[sizes - 1], -weight_by_size[sizes])

        column_masks = coalitions[:, groups]
        coalition_values = []
        for row in inputs:
            scores = [score(np.where(column_masks, row, baseline)) for baseline in background]
            coalition_values.append(np.mean(scores, axis=0))
        return np.array(coalition_values) @ signed_weights

    return compute_shapley_values


@pytest.fixture(scope="session")
def brute_force_frame_shapley(brute_force_shapley):
    """Brute-force Shapley values for a score function of DataFrames with any dtypes."""

    def compute_shapley_values(score, X, background):
        # Row indices are masked instead of values, which preserves the dtype of each column.
        table = pd.concat([X, background])
        row_indices = np.repeat(np.arange(len(table))[:, None], table.shape[1], axis=1)

        def score_row_indices(indices):
            columns = {}
            for column_index, name in enumerate(table):
                columns[name] = table[name].array[indices[:, column_index]]
            return score(pd.DataFrame(columns))

        values = brute_force_shapley(
            score_row_indices, row_indices[: len(X)], row_indices[len(X) :]
        )
        return pd.DataFrame(values, columns=table.columns)

    return compute_shapley_values
