"""Explainers, which store a model and its background as NumPy arrays.

An explainer needs neither the training data nor the library that fitted the model, and can be
serialized to JSON. Its results for a row are bitwise independent of the other rows in a batch.
"""

from dataclasses import MISSING, dataclass, field, fields
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from xaihelpers.errors import InputError

# The class for each stored ``kind``. The keys are part of the frozen model's file format.
EXPLAINER_CLASSES = {
    "Linear": "xaihelpers.attribution.explainer:LinearExplainer",
    "Network": "xaihelpers.attribution.network.exact.explainer:NetworkExplainer",
    "Trees": "xaihelpers.attribution.trees.ensemble:TreeEnsembleExplainer",
}
# The stored keys whose values are strings, with their valid values. All other keys are numeric.
STRING_CHOICES = {
    "scale": ("log-odds", "probability", "margin"),
    "method": ("exact", "summary"),
}


@dataclass(eq=False, kw_only=True)
class Explainer:
    """Base class of the serializable explainers.

    Each field's metadata holds its JSON ``key``, which is part of the frozen model's file format
    and must not change, and for an array its ``dtype``. Subclasses validate every shape and index
    on construction, because the compiled kernels do no bounds checking.

    :param groups: The feature index of each input column.
    :param feature_count: The number of features.
    :param base_value: The weighted mean output over the background; a list for several outputs.
    :param scale: The scale of the output and of the Shapley values.
    :param method: As in :func:`explain`.
    :param error: As in :func:`explain`.
    """

    kind: ClassVar[str]

    groups: np.ndarray = field(metadata={"key": "groups", "dtype": np.int64})
    feature_count: int = field(metadata={"key": "features"})
    base_value: Any = field(metadata={"key": "base_value"})
    scale: str = field(default="log-odds", metadata={"key": "scale"})
    method: str = field(default="exact", metadata={"key": "method"})
    error: float = field(default=0.0, metadata={"key": "error"})

    def __post_init__(self) -> None:
        for stored_field in fields(self):
            value = getattr(self, stored_field.name)
            key = stored_field.metadata["key"]
            if "dtype" in stored_field.metadata:
                array = np.ascontiguousarray(value, dtype=stored_field.metadata["dtype"])
                setattr(self, stored_field.name, array)
            elif key in STRING_CHOICES and value not in STRING_CHOICES[key]:
                raise InputError(f"'{key}' is {value!r}, expected one of {STRING_CHOICES[key]}.")
        if not isinstance(self.feature_count, int | np.integer):
            raise InputError(f"'features' is {self.feature_count!r}, expected an integer.")
        validate_indices("groups", self.groups, stop=self.feature_count)

    def compute_output(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the model's output on ``scale`` for each row of ``inputs``."""
        raise NotImplementedError

    def compute_shapley_values(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the Shapley values of ``inputs``, with shape (rows, features)."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-serializable dict that :func:`deserialize_explainer` accepts."""
        serialized = {"kind": self.kind}
        for stored_field in fields(self):
            value = getattr(self, stored_field.name)
            serialized[stored_field.metadata["key"]] = np.asarray(value).tolist()
        return serialized

    def _validate_inputs(self, inputs: ArrayLike) -> np.ndarray:
        """Return ``inputs`` as a float array with one column for each entry of ``groups``."""
        inputs = np.asarray(inputs, dtype=float)
        if inputs.shape[1:] != self.groups.shape:
            raise InputError(
                f"`inputs` has shape {inputs.shape}, expected (rows, {len(self.groups)})."
            )
        return inputs


@dataclass(eq=False, kw_only=True)
class LinearExplainer(Explainer):
    """Explainer of a logistic regression, which depends on the background only through its mean.

    :param coefficients: The coefficient of each input column.
    :param means: The weighted background mean of each input column.
    """

    kind = "Linear"

    coefficients: np.ndarray = field(metadata={"key": "slopes", "dtype": float})
    means: np.ndarray = field(metadata={"key": "means", "dtype": float})

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_shape("slopes", self.coefficients, self.groups.shape)
        validate_shape("means", self.means, self.groups.shape)

    def compute_output(self, inputs: np.ndarray) -> np.ndarray:
        contributions = self._compute_contributions(inputs)
        # Unlike a matrix product, cumsum has a summation order independent of the row count.
        return self.base_value + contributions.cumsum(axis=1)[:, -1]

    def compute_shapley_values(self, inputs: np.ndarray) -> np.ndarray:
        contributions = self._compute_contributions(inputs)
        shapley_values = np.zeros((len(contributions), self.feature_count), order="F")
        for column, feature in enumerate(self.groups):
            shapley_values[:, feature] += contributions[:, column]
        return shapley_values

    def _compute_contributions(self, inputs: np.ndarray) -> np.ndarray:
        contributions = self._validate_inputs(inputs) - self.means
        contributions *= self.coefficients
        return contributions


def deserialize_explainer(serialized: dict[str, Any]) -> Explainer:
    """Construct an explainer from ``serialized``, a result of :meth:`Explainer.to_dict`."""
    stored_values = dict(serialized)
    kind = stored_values.pop("kind", None)
    if not isinstance(kind, str) or kind not in EXPLAINER_CLASSES:
        raise InputError(
            f"The explainer's 'kind' is {kind!r}, expected one of: {', '.join(EXPLAINER_CLASSES)}."
        )
    explainer_class = resolve_name(EXPLAINER_CLASSES[kind])
    try:
        return explainer_class(**_map_keys_to_fields(explainer_class, stored_values))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"Invalid '{kind}' explainer: {error}") from error


def _map_keys_to_fields(
    explainer_class: type[Explainer], stored_values: dict[str, Any]
) -> dict[str, Any]:
    """Convert ``stored_values``, indexed by JSON key, to arguments of ``explainer_class``."""
    field_names = {}
    for stored_field in fields(explainer_class):
        key = stored_field.metadata["key"]
        field_names[key] = stored_field.name
        if key not in stored_values and stored_field.default is MISSING:
            raise InputError(
                f"The required key '{key}' is missing from the serialized explainer, whose keys "
                f"are {list(stored_values)}."
            )

    arguments = {}
    for key, value in stored_values.items():
        if key not in field_names:
            raise InputError(f"Unknown key '{key}', expected one of: {', '.join(field_names)}.")
        if key not in STRING_CHOICES and not np.isfinite(value).all():
            raise InputError(f"'{key}' contains NaN or infinity, expected finite numbers.")
        arguments[field_names[key]] = value
    return arguments


def validate_shape(key: str, array: np.ndarray, expected_shape: tuple[int, ...]) -> None:
    """Raise ``InputError`` unless ``array``, stored under ``key``, has ``expected_shape``."""
    if array.shape != expected_shape:
        raise InputError(f"'{key}' has shape {array.shape}, expected {expected_shape}.")


def validate_indices(key: str, indices: np.ndarray, *, start: ArrayLike = 0, stop: int) -> None:
    """Raise ``InputError`` unless ``indices`` is one-dimensional and within [start, stop).

    :param key: The JSON key to name in the error message.
    :param start: The lower bound, as a scalar or one value for each index.
    """
    validate_shape(key, indices, (indices.size,))
    lower_bounds = np.broadcast_to(start, indices.shape)
    out_of_range = (indices < lower_bounds) | (indices >= stop)
    if out_of_range.any():
        first_invalid = out_of_range.argmax()
        raise InputError(
            f"'{key}' contains the out-of-range value {indices[first_invalid]}, "
            f"expected a value in [{lower_bounds[first_invalid]}, {stop})."
        )
