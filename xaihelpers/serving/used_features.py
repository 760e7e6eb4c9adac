"""Detection of the features on which a frozen model's output depends."""

from collections.abc import Mapping

import numpy as np

from xaihelpers.attribution.explainer import Explainer
from xaihelpers.features.encoding import FeatureEncoding


def find_used_features(encodings: Mapping[str, FeatureEncoding], estimator: Explainer) -> set[str]:
    """Return the features in ``encodings`` with a non-constant input that ``estimator`` uses."""
    feature_inputs = [
        (name, encoding, input_name)
        for name, encoding in encodings.items()
        for input_name in encoding.inputs
    ]
    used_features = set()
    for input_index in _find_effective_inputs(estimator):
        name, encoding, input_name = feature_inputs[input_index]
        values = np.r_[encoding.inputs[input_name], encoding.curves.get(input_name, [])]
        if values.min() < values.max():
            used_features.add(name)
    return used_features


def _find_effective_inputs(estimator: Explainer) -> np.ndarray:
    """Return the indices of the inputs of ``estimator`` with a non-zero weight or a tree split."""
    arrays = vars(estimator)
    match estimator.kind:
        case "Linear":
            return np.flatnonzero(arrays["coefficients"])
        case "Network":
            is_active_unit = arrays["output_weights"] != 0
            return np.flatnonzero(arrays["weights"][:, is_active_unit].any(axis=1))
        case _:
            return np.unique(arrays["columns"][arrays["columns"] >= 0])
