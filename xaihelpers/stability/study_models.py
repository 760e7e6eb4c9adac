"""Conversion of a study's loans and models to the numeric inputs of the protocol's explainers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xaihelpers.data.loans import Loans
from xaihelpers.models.adapter import adapt_model
from xaihelpers.stability.explainers import Task
from xaihelpers.stability.protocol import find_categorical_columns
from xaihelpers.stability.scorers import Scorer, create_scorer
from xaihelpers.validation import select_columns


def build_numeric_task(
    models: Mapping[str, Any], X: pd.DataFrame, calibration: Loans, **budgets: int
) -> tuple[dict[str, Scorer], Task]:
    """Encode the applicants ``X`` as numeric rows, and wrap each model as a function of such rows.

    Each feature becomes one column. A numeric value is unchanged, a missing numeric value is
    placed just below the minimum, and a category becomes an integer code. A value that an
    explainer generates is replaced by the nearest value in ``X`` or ``calibration``.

    :param budgets: The explainers' sample sizes, which are fields of :class:`.Task`:
        ``lime_samples``, ``shap_background`` and ``shap_evaluations``.
    """
    applicants = select_columns(X, list(calibration.X))
    raw_rows = pd.concat([applicants, calibration.X], ignore_index=True)
    numeric_rows = np.column_stack([_encode_column(column) for _, column in raw_rows.items()])
    is_numeric = raw_rows.dtypes.map(pd.api.types.is_numeric_dtype)
    non_numeric_indices = np.flatnonzero(~is_numeric).tolist()
    categorical_indices = sorted({*non_numeric_indices, *find_categorical_columns(numeric_rows)})
    applicant_rows, calibration_rows = np.split(numeric_rows, [len(X)])
    task = Task(
        rows=applicant_rows,
        calibration_rows=calibration_rows,
        calibration_target=calibration.y.to_numpy(int),
        categorical_indices=categorical_indices,
        loans=calibration,
        **budgets,
    )
    scorers: dict[str, Scorer] = {
        name: _ModelScorer(model, raw_rows, numeric_rows) for name, model in models.items()
    }
    return scorers, task


def _encode_column(column: pd.Series) -> np.ndarray:
    """Encode ``column`` as finite floats.

    Categories become integer codes. NaN and negative infinity map to values below the finite
    minimum, and positive infinity maps to a value above the finite maximum.
    """
    if not pd.api.types.is_numeric_dtype(column):
        category_codes, _ = pd.factorize(column, sort=True)
        return category_codes.astype(float)
    values = column.to_numpy(float)
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        finite_values = np.zeros(1)
    min_value = finite_values.min()
    max_value = finite_values.max()
    offset = (max_value - min_value) / 100 or 1.0
    return np.nan_to_num(
        values, nan=min_value - offset, neginf=min_value - 2 * offset, posinf=max_value + offset
    )


class _ModelScorer(Scorer):
    """A scorer that replaces a model's preprocessing steps with one lookup table per feature.

    Each model input depends on one feature, so the preprocessing steps run once, on ``raw_rows``.
    """

    def __init__(self, model: Any, raw_rows: pd.DataFrame, numeric_rows: np.ndarray) -> None:
        super().__init__(lambda rows: self._estimator_scorer(self._look_up_inputs(rows)))
        adapter = adapt_model(model, raw_rows.columns)
        # For each model input, the index of the column of `raw_rows` that it depends on.
        self._feature_indices = raw_rows.columns.get_indexer(adapter.features)[
            adapter.feature_indices
        ]
        encoded_rows = adapter.encode(raw_rows)
        if adapter.steps:
            inputs = encoded_rows.to_numpy(float)
            self._estimator_scorer = create_scorer(
                adapter.estimator, adapter.predict_default_probability, inputs
            )
        else:
            # Raw columns may be non-numeric, so each input is the index of a row with its value.
            inputs = np.indices(encoded_rows.shape)[0].astype(float)
            self._estimator_scorer = Scorer(
                lambda row_indices: adapter.predict_default_probability(
                    _gather_values(encoded_rows, row_indices)
                )
            )
        self._lookup_tables = {}
        for feature_index in np.unique(self._feature_indices):
            values, first_indices = np.unique(numeric_rows[:, feature_index], return_index=True)
            midpoints = (values[:-1] + values[1:]) / 2
            feature_inputs = inputs[:, self._feature_indices == feature_index]
            self._lookup_tables[feature_index] = (midpoints, feature_inputs[first_indices].T)

    def score_coalitions(
        self, x: np.ndarray, background: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        inputs = self._look_up_inputs(np.vstack([x, background]))
        input_masks = masks[:, self._feature_indices]
        return self._estimator_scorer.score_coalitions(inputs[0], inputs[1:], input_masks)

    def _look_up_inputs(self, rows: np.ndarray) -> np.ndarray:
        """Return the model inputs for numeric ``rows``, using each feature's nearest value."""
        # The array is transposed so that each input is written contiguously.
        inputs = np.empty((len(self._feature_indices), len(rows)))
        for feature_index, (midpoints, table) in self._lookup_tables.items():
            nearest_indices = np.searchsorted(midpoints, rows[:, feature_index])
            inputs[self._feature_indices == feature_index] = table.take(nearest_indices, axis=1)
        return inputs.T


def _gather_values(table: pd.DataFrame, row_indices: np.ndarray) -> pd.DataFrame:
    """Return the table whose element (i, j) is ``table.iloc[row_indices[i, j], j]``."""
    indices_by_column = row_indices.T.astype(int)
    columns = {}
    for (name, column), indices in zip(table.items(), indices_by_column, strict=True):
        columns[name] = column.array.take(indices)
    return pd.DataFrame(columns)
