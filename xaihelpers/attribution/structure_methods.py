"""Shapley values from a model's coefficients, trees or network coreset, without sampling."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from xaihelpers.attribution.arrays import Attributions
from xaihelpers.attribution.explainer import Explainer, LinearExplainer
from xaihelpers.attribution.explainer_factory import build_explainers
from xaihelpers.attribution.model_structure import ModelStructure, matches_probabilities
from xaihelpers.attribution.prepared_background import PreparedBackground
from xaihelpers.models.keras_adapter import is_keras_model
from xaihelpers.parallel import run_in_slices

ROWS_PER_CHUNK = 100_000
MAX_VALIDATION_ROWS = 2000


def compute_structure_attributions(
    structure: ModelStructure, background: PreparedBackground, X: pd.DataFrame, tolerance: float
) -> Attributions | None:
    """Compute the Shapley values of ``X`` on the native scale of ``structure``.

    :returns: ``None`` if the structure is unsupported, or if it does not reproduce the model's
        predictions on ``X`` and on a sample of the background.
    """
    validation_stride = len(background.inputs) // MAX_VALIDATION_ROWS + 1
    validation_inputs = background.inputs.iloc[::validation_stride]
    validation_outputs = np.zeros(())
    result = None
    for explainer in build_explainers(structure, background, tolerance):
        validation_array = structure.to_input_array(validation_inputs, "the background")
        validation_outputs = validation_outputs + explainer.compute_output(validation_array)
        values, probabilities = _compute_values_and_probabilities(structure, explainer, X)
        base_value = np.asarray(explainer.base_value)[()]  # A scalar unless multiclass.
        if result is not None:
            values = values + result.values
            base_value = base_value + result.base_value
        result = Attributions(
            values, base_value, explainer.method, explainer.scale, error=explainer.error
        )
    if result is None:
        return None
    if not structure.matches_predictions(validation_outputs, result.scale, validation_inputs):
        return None
    if not _has_local_accuracy(result, probabilities):
        return None
    return result


def _compute_values_and_probabilities(
    structure: ModelStructure, explainer: Explainer, X: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Shapley values from ``explainer`` and the predicted probabilities for ``X``.

    ``X`` is encoded in chunks of ``ROWS_PER_CHUNK`` rows.
    """
    class_shape = np.shape(explainer.base_value)
    values = np.empty((len(X), explainer.feature_count, *class_shape), order="F")
    probabilities = np.empty((len(X), *class_shape))

    def process_chunk(chunk: slice) -> None:
        inputs = structure.adapter.encode(X.iloc[chunk])
        values[chunk] = explainer.compute_shapley_values(structure.to_input_array(inputs, "X"))
        probabilities[chunk] = structure.predict_probabilities(
            inputs, is_multiclass=bool(class_shape)
        )

    if isinstance(explainer, LinearExplainer) and not is_keras_model(structure.adapter.estimator):
        # BLAS threads would contend with the worker threads.
        with threadpool_limits(1, "blas") if len(X) > ROWS_PER_CHUNK else nullcontext():
            run_in_slices(process_chunk, len(X), ROWS_PER_CHUNK, ROWS_PER_CHUNK)
    else:
        # The other explainers and Keras are multithreaded internally.
        for start in range(0, len(X), ROWS_PER_CHUNK):
            process_chunk(slice(start, start + ROWS_PER_CHUNK))
    return values, probabilities


def _has_local_accuracy(result: Attributions, probabilities: np.ndarray) -> bool:
    """Return whether each row of ``result``, plus the base value, reproduces ``probabilities``."""
    chunk_matches = []

    def check_chunk(chunk: slice) -> None:
        outputs = result.base_value + result.values[chunk].sum(axis=1)
        chunk_matches.append(matches_probabilities(outputs, result.scale, probabilities[chunk]))

    chunk_size = ROWS_PER_CHUNK // 4
    run_in_slices(check_chunk, len(probabilities), chunk_size, chunk_size)
    return all(chunk_matches)
