"""A background dataset, validated and encoded for one model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xaihelpers.attribution.arrays import TableLike, align_columns
from xaihelpers.attribution.background import group_weights
from xaihelpers.data.loans import Loans
from xaihelpers.models.adapter import ModelAdapter


@dataclass(frozen=True)
class PreparedBackground:
    """Background rows as raw features (``table``) and as encoded ``inputs``, with ``weights``."""

    table: pd.DataFrame
    inputs: pd.DataFrame
    weights: np.ndarray


def prepare_background(
    adapter: ModelAdapter,
    background: Loans | TableLike,
    weights: ArrayLike | None = None,
    max_rows: int | None = None,
    seed: int = 0,
) -> PreparedBackground:
    """Align ``background`` with the model's features, resolve its weights and encode it.

    :param weights: Weights that override those attached to ``background``.
    :param max_rows: A larger background is subsampled from its rows with positive weight.
    :param seed: The random seed of that subsample.
    """
    rows = background.X if isinstance(background, Loans) else background
    table = align_columns(rows, adapter.features, "the background")
    is_single_row = np.ndim(rows) == 1
    sample_weight = group_weights(table if is_single_row else background, weights)
    if max_rows is not None and len(table) > max_rows:
        candidate_indices = pd.Series(np.flatnonzero(sample_weight))
        sample_size = min(max_rows, len(candidate_indices))
        sampled_indices = candidate_indices.sample(sample_size, random_state=seed).to_numpy()
        table = table.iloc[sampled_indices]
        sample_weight = sample_weight[sampled_indices]
    return PreparedBackground(table=table, inputs=adapter.encode(table), weights=sample_weight)
