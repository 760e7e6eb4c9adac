"""Selection of the attribution method for a model and a set of options."""

from typing import Any

import numpy as np

from xaihelpers.attribution.arrays import Attributions, TableLike, align_columns, to_dataframe
from xaihelpers.attribution.background import attach_weights
from xaihelpers.attribution.layer_methods import (
    compute_layer_attributions,
    supports_exact_network_kernel,
)
from xaihelpers.attribution.model_agnostic_methods import compute_model_agnostic_attributions
from xaihelpers.attribution.model_structure import extract_model_structure
from xaihelpers.attribution.options import AttributionOptions
from xaihelpers.attribution.prepared_background import prepare_background
from xaihelpers.attribution.structure_methods import compute_structure_attributions
from xaihelpers.data.loans import Loans
from xaihelpers.models.adapter import adapt_model


def dispatch_attribution_method(
    model: Any, X: TableLike, background: Loans | TableLike, options: AttributionOptions
) -> Attributions:
    """Compute attributions with the fastest implementation that satisfies ``options``."""
    adapter = adapt_model(model, to_dataframe(X).columns)
    prepared = prepare_background(
        adapter,
        background,
        weights=options.weights,
        max_rows=options.background_rows,
        seed=options.seed,
    )
    structure = extract_model_structure(adapter, prepared.inputs)
    X = align_columns(X, adapter.features, "X")
    method = options.method
    scale = options.scale or structure.native_scale

    result = None
    if method == "deep" or (method == "exact" and supports_exact_network_kernel(structure, scale)):
        result = compute_layer_attributions(
            structure, prepared, X, method, scale, options.tolerance
        )
    elif method in (None, "exact") and scale == structure.native_scale:
        result = compute_structure_attributions(structure, prepared, X, options.tolerance)
    if result is None:
        result = compute_model_agnostic_attributions(structure, prepared, X, scale, options)

    # The result's background is public, and `group_weights` must be able to read its weights.
    non_uniform_weights = prepared.weights if np.ptp(prepared.weights) > 0 else None
    return result._replace(background=attach_weights(prepared.table, non_uniform_weights))
