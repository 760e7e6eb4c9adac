"""Functions on a dense network that is represented as a list of NumPy layers."""

from collections.abc import Sequence

import numpy as np

from xaihelpers.errors import InputError
from xaihelpers.models.dense_layers import Layer


def set_output_scale(layers: Sequence[Layer], scale: str) -> list[Layer]:
    """Return ``layers`` in float64, with the output activation that produces ``scale``.

    :param scale: ``"probability"`` for a sigmoid output, or ``"log-odds"`` for a linear one.
    """
    activations = [activation for _, _, activation in layers[:-1]]
    activations.append("sigmoid" if scale == "probability" else "linear")
    return [
        (np.asarray(weights, dtype=float), np.asarray(biases, dtype=float), activation)
        for (weights, biases, _), activation in zip(layers, activations, strict=True)
    ]


def validate_finite_parameters(layers: Sequence[Layer], layer_names: Sequence[str] = ()) -> None:
    """Raise ``InputError`` if a weight or bias of ``layers`` is NaN or infinite.

    :param layer_names: The names to use in the error message. The default is the layer numbers.
    """
    for index, (weights, biases, _) in enumerate(layers):
        non_finite_count = (~np.isfinite(weights)).sum() + (~np.isfinite(biases)).sum()
        if non_finite_count:
            layer_name = layer_names[index] if layer_names else index + 1
            raise InputError(
                f"Layer {layer_name} of the model has {non_finite_count:,} NaN or infinite weights "
                "or biases, expected finite numbers."
            )


def describe_unsupported_architecture(
    layers: Sequence[Layer], scale: str, layer_names: Sequence[str] = ("1", "2")
) -> str | None:
    """Return an error message if ``method="exact"`` does not support ``layers`` on ``scale``.

    The result is ``None`` for a supported network. The message identifies a layer by its entry in
    ``layer_names``.
    """
    if scale != "log-odds":
        return f"method='exact' requires scale='log-odds', got {scale!r}."
    hidden_activations = [activation for _, _, activation in layers[:-1]]
    if len(hidden_activations) > 1:
        return (
            f"method='exact' supports at most one hidden layer, but layer {layer_names[1]} is a "
            "second hidden layer."
        )
    if hidden_activations and hidden_activations[0] not in ("tanh", "sigmoid"):
        return (
            f"method='exact' requires a tanh or sigmoid activation, but layer {layer_names[0]} "
            f"has {hidden_activations[0]}."
        )
    return None
