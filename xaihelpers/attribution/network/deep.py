"""Deep SHAP for dense networks: DeepLIFT's rescale rule, averaged over a background."""

import numpy as np

from xaihelpers.models.dense_layers import ACTIVATIONS, Layer, LayerOutput, compute_layer_outputs

ELEMENTS_PER_CHUNK = 2**16  # Small enough to fit in the CPU cache.
# For preactivations closer than this, a central difference replaces the secant slope.
MIN_SECANT_WIDTH = 1e-6


def compute_deep_shap(
    layers: list[Layer], inputs: np.ndarray, background: np.ndarray, background_weights: np.ndarray
) -> np.ndarray:
    """Return the Deep SHAP attributions of ``inputs``, with shape (rows, columns).

    They sum to the output minus its background mean, but are not Shapley values.
    """
    input_weights, _, _ = layers[0]
    background_outputs = compute_layer_outputs(layers, background)
    # Each background row's contribution to each first-layer unit through each input column.
    weighted_background = background_weights[:, None] * background
    background_terms = input_weights.T[:, None, :] * weighted_background
    background_terms = background_terms.reshape(-1, len(input_weights))
    max_unit_count = max(len(biases) for _, biases, _ in layers)
    chunk_size = max(1, ELEMENTS_PER_CHUNK // (max_unit_count * len(background)))

    attributions = np.empty(inputs.shape)
    for start in range(0, len(inputs), chunk_size):
        chunk = inputs[start : start + chunk_size]
        chunk_outputs = compute_layer_outputs(layers, chunk)
        multipliers = _compute_multipliers(layers, chunk_outputs, background_outputs)
        input_part = chunk * (multipliers @ background_weights @ input_weights.T)
        background_part = multipliers.reshape(len(chunk), -1) @ background_terms
        attributions[start : start + chunk_size] = input_part - background_part
    return attributions


def _compute_multipliers(
    layers: list[Layer], row_outputs: list[LayerOutput], background_outputs: list[LayerOutput]
) -> np.ndarray:
    """Compute DeepLIFT's multipliers for the preactivations of the first of ``layers``.

    Backpropagation uses the secant slopes between ``row_outputs`` and ``background_outputs`` as
    derivatives.

    :return: An array of shape (rows, first-layer units, background rows).
    """
    multipliers = np.ones((1, 1, 1))
    for depth in reversed(range(len(layers))):
        weights, _, activation = layers[depth]
        if activation != "linear":
            slopes = _compute_secant_slopes(
                activation, row_outputs[depth], background_outputs[depth]
            )
            multipliers = np.multiply(slopes, multipliers, out=slopes)
        if depth > 0:
            has_one_unit = weights.shape[1] == 1
            multipliers = weights * multipliers if has_one_unit else weights @ multipliers
    row_count, unit_count = row_outputs[0].preactivations.shape
    background_count = len(background_outputs[0].preactivations)
    return np.broadcast_to(multipliers, (row_count, unit_count, background_count))


def _compute_secant_slopes(
    activation: str, row_output: LayerOutput, background_output: LayerOutput
) -> np.ndarray:
    """Return the secant slopes of ``activation``, with shape (rows, units, background rows)."""
    preactivations = row_output.preactivations[:, :, None]
    widths = preactivations - background_output.preactivations.T.copy()
    slopes = row_output.activations[:, :, None] - background_output.activations.T.copy()
    is_close = np.abs(widths) < MIN_SECANT_WIDTH
    if is_close.any():
        activation_function = ACTIVATIONS[activation]
        centers = np.broadcast_to(preactivations, widths.shape)[is_close]
        upper_values = activation_function(centers + MIN_SECANT_WIDTH)
        lower_values = activation_function(centers - MIN_SECANT_WIDTH)
        slopes[is_close] = upper_values - lower_values
        widths[is_close] = 2 * MIN_SECANT_WIDTH
    slopes /= widths
    return slopes
