"""Exact Shapley values and Deep SHAP values of dense layers, using the full background."""

import pandas as pd

from xaihelpers.attribution.arrays import Attributions
from xaihelpers.attribution.background import deduplicate_rows
from xaihelpers.attribution.model_structure import ModelStructure
from xaihelpers.attribution.network.keras_layers import read_layers
from xaihelpers.attribution.network.layers import describe_unsupported_architecture
from xaihelpers.attribution.network.network_shap import compute_network_attributions
from xaihelpers.attribution.prepared_background import PreparedBackground
from xaihelpers.errors import InputError
from xaihelpers.models.keras_adapter import is_keras_model


def supports_exact_network_kernel(structure: ModelStructure, scale: str) -> bool:
    """Return whether ``structure`` has one hidden layer that the kernel supports on ``scale``."""
    if len(structure.layers) != 2:
        return False
    return not describe_unsupported_architecture(structure.layers, scale)


def compute_layer_attributions(
    structure: ModelStructure,
    background: PreparedBackground,
    X: pd.DataFrame,
    method: str,
    scale: str,
    tolerance: float,
) -> Attributions:
    """Compute attributions from the model's layers; ``method`` is ``"exact"`` or ``"deep"``.

    :raises InputError: If the model has no dense layers that reproduce its predictions.
    """
    adapter = structure.adapter
    if not structure.layers and is_keras_model(adapter.estimator):
        read_layers(adapter.estimator)  # Raises an InputError that names the unsupported layer.
    inputs = adapter.encode(X)
    if not structure.has_valid_layers(inputs, background.inputs):
        raise InputError(
            f"method='{method}' is not supported for this {structure.estimator_name}: it requires "
            "dense layers that reproduce the model's predictions. Use method='permutation'."
        )
    background_array = structure.to_input_array(background.inputs, "the background")
    unique_rows, normalized_weights = deduplicate_rows(background_array, background.weights)
    result = compute_network_attributions(
        structure.layers,
        structure.to_input_array(inputs, "X"),
        unique_rows,
        structure.player_by_column,
        method,
        scale,
        tolerance,
        background_weights=normalized_weights,
    )
    return result._replace(values=structure.to_feature_values(result.values))
