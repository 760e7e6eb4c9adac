"""The range of each numeric feature in which a model's partial dependence is lowest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaihelpers.data.loans import Loans
from xaihelpers.data.schema import Feature
from xaihelpers.data.study import Study
from xaihelpers.models.adapter import ModelAdapter, adapt_model
from xaihelpers.serving.feature_profiles import round_significant
from xaihelpers.serving.reason_rules import LowestRiskRange, get_low_and_high_reasons
from xaihelpers.validation import MIN_DISCLOSURE_COUNT, is_regular_value

# The extremes are included, so that a flag on under 1% of the loans has both values in the grid.
GRID_LEVELS = np.r_[0, np.linspace(0.01, 0.99, 50), 1]
# A quantile is the mean of the rows nearest in rank, so a stored bound is no borrower's value.
WINDOW_OFFSETS = np.arange(MIN_DISCLOSURE_COUNT) - MIN_DISCLOSURE_COUNT // 2
GRID_SIGNIFICANT_DIGITS = 4
BACKGROUND_ROW_COUNT = 40
LOG_ODDS_TOLERANCE = 1e-9


def find_lowest_risk_ranges(model: Any, study: Study) -> dict[str, LowestRiskRange]:
    """Return the range of each feature in which the partial dependence of ``model`` is lowest.

    Only features that ``model`` uses and that have a reason for low or high values are included.
    The partial dependence is computed on ``study.development_loans``.
    """
    adapter = adapt_model(model, list(study.features))
    used_names = set(adapter.source_features)
    features = {
        name: feature
        for name, feature in study.features.items()
        if name in used_names and any(get_low_and_high_reasons(feature))
    }
    loans = study.development_loans
    grids = _build_grids(loans, features)
    if not grids:
        return {}

    # Each input depends on one feature, so all grids can be encoded in one table.
    background = loans.sample(BACKGROUND_ROW_COUNT, study.seed).X
    grid_rows = background.iloc[np.zeros(len(GRID_LEVELS), int)].reset_index(drop=True)
    for name, grid in grids.items():
        grid_rows[name] = grid
    grid_inputs = adapter.encode(grid_rows)
    background_inputs = adapter.encode(background)

    lowest_risk_ranges = {}
    for name, grid in grids.items():
        log_odds = _compute_partial_dependence(adapter, name, grid_inputs, background_inputs)
        # Averaging and rounding can turn a grid value into a special code.
        log_odds[~is_regular_value(grid, features[name].special_codes)] = np.inf
        lowest_risk_ranges[name] = _find_minimum_range(grid, log_odds)
    return lowest_risk_ranges


def _build_grids(loans: Loans, features: Mapping[str, Feature]) -> dict[str, np.ndarray]:
    """Return the rounded quantiles of each of ``features`` in ``loans``, at ``GRID_LEVELS``.

    Missing values, infinite values and special codes are excluded.
    """
    grids = {}
    for name, feature in features.items():
        values = np.sort(feature.ordinary(loans.X[name].to_numpy(float)))
        if len(values):
            centers = np.rint(GRID_LEVELS * (len(values) - 1)).astype(int)
            windows = (centers[:, None] + WINDOW_OFFSETS).clip(0, len(values) - 1)
            quantiles = values[windows].mean(axis=1)
            grids[name] = np.array(round_significant(quantiles, GRID_SIGNIFICANT_DIGITS))
    return grids


def _compute_partial_dependence(
    adapter: ModelAdapter, name: str, grid_inputs: pd.DataFrame, background_inputs: pd.DataFrame
) -> np.ndarray:
    """Return the partial dependence of the log-odds on feature ``name``.

    For each row of ``grid_inputs``, the output of ``adapter`` is averaged over
    ``background_inputs``.
    """
    shape = (len(grid_inputs), len(background_inputs))
    grid_indices, background_indices = np.indices(shape).reshape(2, -1)
    inputs = background_inputs.iloc[background_indices].reset_index(drop=True)
    for input_index, source_name in enumerate(adapter.source_features):
        if source_name == name:
            inputs.isetitem(input_index, grid_inputs.iloc[grid_indices, input_index].to_numpy())
    return adapter.predict_log_odds(inputs).reshape(shape).mean(axis=1)


def _find_minimum_range(grid: np.ndarray, log_odds: np.ndarray) -> LowestRiskRange:
    """Return the range of ``grid`` with the lowest ``log_odds``, unbounded at an end of the grid.

    A bound is clipped to the 1st or 99th percentile, as an extreme could identify a borrower.
    """
    lowest_risk_values = grid[log_odds <= log_odds.min() + LOG_ODDS_TOLERANCE]
    lower = None
    upper = None
    if lowest_risk_values[0] > grid[0]:
        lower = float(min(lowest_risk_values[0], grid[-2]))
    if lowest_risk_values[-1] < grid[-1]:
        upper = float(max(lowest_risk_values[-1], grid[1]))
    return lower, upper
