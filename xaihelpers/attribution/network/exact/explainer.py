"""The explainer of a network with one tanh or sigmoid hidden layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from xaihelpers.attribution.explainer import Explainer, validate_shape
from xaihelpers.attribution.network.exact.quadrature import QuadratureRules, stack_quadrature_rules
from xaihelpers.attribution.network.exact.simd import LANE_COUNT
from xaihelpers.attribution.network.exact.sine_kernel import (
    MAX_ABS_PREACTIVATION,
    BackgroundBlocks,
    HiddenUnits,
    add_shapley_values,
)
from xaihelpers.attribution.network.exact.sine_series import SeriesTable, build_series_table
from xaihelpers.compilation import compile_kernel
from xaihelpers.errors import InputError
from xaihelpers.models.dense_layers import Layer, predict_output
from xaihelpers.parallel import run_in_slices

MIN_TOLERANCE = 1e-9


@dataclass(eq=False, kw_only=True)
class NetworkExplainer(Explainer):
    """Explainer of ``intercept + tanh(inputs @ weights + biases) @ output_weights``.

    :param background: The background rows, with shape (rows, columns).
    :param background_weights: The weight of each background row. The weights sum to 1.
    :param tolerance: The maximum absolute error of each Shapley value against that background.
    """

    kind = "Network"

    weights: np.ndarray = field(metadata={"key": "weights", "dtype": float})
    biases: np.ndarray = field(metadata={"key": "biases", "dtype": float})
    output_weights: np.ndarray = field(metadata={"key": "outgoing", "dtype": float})
    intercept: float = field(metadata={"key": "intercept"})
    background: np.ndarray = field(metadata={"key": "references", "dtype": float})
    background_weights: np.ndarray = field(metadata={"key": "shares", "dtype": float})
    tolerance: float = field(metadata={"key": "tolerance"})

    @classmethod
    def from_layers(
        cls,
        layers: Sequence[Layer],
        background: np.ndarray,
        background_weights: np.ndarray,
        *,
        groups: np.ndarray,
        feature_count: int,
        tolerance: float,
    ) -> Self:
        """Build the explainer of ``layers``: a hidden layer and a linear output layer."""
        hidden_layer, output_layer = layers
        weights, biases, activation = hidden_layer
        output_weights, (output_bias,), _ = output_layer
        # Sigmoid units are converted to tanh units: sigmoid(z) = (1 + tanh(z / 2)) / 2.
        factor = 0.5 if activation == "sigmoid" else 1.0
        return cls(
            weights=factor * weights,
            biases=factor * biases,
            output_weights=factor * output_weights[:, 0],
            intercept=output_bias + (1 - factor) * output_weights.sum(),
            background=background,
            background_weights=background_weights,
            base_value=float(background_weights @ predict_output(layers, background)),
            groups=groups,
            feature_count=feature_count,
            tolerance=tolerance,
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not MIN_TOLERANCE <= self.tolerance <= 1:
            raise InputError(
                f"`tolerance` is {self.tolerance}, expected a value from {MIN_TOLERANCE} to 1."
            )
        column_count = len(self.groups)
        unit_count = len(self.biases)
        row_count = len(self.background_weights)
        validate_shape("biases", self.biases, (unit_count,))
        validate_shape("weights", self.weights, (column_count, unit_count))
        validate_shape("outgoing", self.output_weights, (unit_count,))
        validate_shape("shares", self.background_weights, (row_count,))
        validate_shape("references", self.background, (row_count, column_count))
        if not row_count:
            raise InputError("'shares' is empty, expected at least one background weight.")
        min_weight = self.background_weights.min()
        if not min_weight >= 0:
            raise InputError(f"'shares' contains {min_weight}, expected non-negative weights.")

    def compute_output(self, inputs: np.ndarray) -> np.ndarray:
        inputs = np.require(self._validate_inputs(inputs), requirements=["C", "W"])
        outputs = _predict_batch_invariant(inputs, self.weights, self.biases, self.output_weights)
        return self.intercept + outputs

    def compute_shapley_values(self, inputs: np.ndarray) -> np.ndarray:
        shapley_values = self._run_kernel(inputs, self._background_blocks, lane_count=1)[:, :, 0]
        # Distributing the additivity residual in proportion to the absolute values preserves
        # zeros and equal values.
        residuals = self.compute_output(inputs) - self.base_value - shapley_values.sum(axis=1)
        proportions = np.abs(shapley_values)
        proportions /= np.maximum(proportions.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        shapley_values += proportions * residuals[:, None]
        return shapley_values

    def compute_pairwise_values(self, inputs: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        """Compute the Shapley values of ``inputs`` against each row of ``baselines`` separately.

        :return: An array of shape (rows, features, baselines).
        """
        block_values = []
        for start in range(0, len(baselines), LANE_COUNT):
            block_rows = baselines[start : start + LANE_COUNT]
            blocks = self._build_blocks(block_rows, np.ones(len(block_rows)), sort_rows=False)
            lane_values = self._run_kernel(inputs, blocks, lane_count=LANE_COUNT)
            block_values.append(lane_values[:, :, : len(block_rows)])
        return np.concatenate(block_values, axis=2)

    def _run_kernel(
        self, inputs: np.ndarray, blocks: BackgroundBlocks, lane_count: int
    ) -> np.ndarray:
        """Return the values against ``blocks``, with shape (rows, features, ``lane_count``)."""
        inputs = self._validate_inputs(inputs)
        # Evaluate the cached properties once, before the threads start.
        units = self._hidden_units
        series_table = self._series_table
        rules = self._quadrature_rules
        max_error = self._max_unit_error
        shapley_values = np.zeros((len(inputs), self.feature_count, lane_count))

        def explain_slice(rows: slice) -> None:
            slice_inputs = np.require(inputs[rows], requirements=["C", "W"])
            is_in_range = add_shapley_values(
                slice_inputs, blocks, units, series_table, rules, max_error, shapley_values[rows]
            )
            if not is_in_range:
                raise InputError(
                    f"A hidden unit's preactivation exceeds ±{MAX_ABS_PREACTIVATION:,.0f}, the "
                    "limit for method='exact'. The largest absolute value in `inputs` is "
                    f"{np.abs(slice_inputs).max():g}; expected inputs that are scaled as they were "
                    "in training."
                )

        run_in_slices(explain_slice, len(inputs), min_rows=32, max_rows=512)
        return shapley_values

    @cached_property
    def _hidden_units(self) -> HiddenUnits:
        uses_feature = np.zeros((len(self.biases), self.feature_count), dtype=bool)
        columns, units = np.nonzero(self.weights * self.output_weights)
        uses_feature[units, self.groups[columns]] = True
        feature_slots = np.maximum(uses_feature.cumsum(axis=1) - 1, 0)
        active_weights = self.weights * (self.output_weights != 0)
        return HiddenUnits(
            weights=np.ascontiguousarray(active_weights.T),
            column_slots=feature_slots[:, self.groups].copy(),
            slot_features=np.argsort(~uses_feature, axis=1, kind="stable"),
            slot_counts=uses_feature.sum(axis=1),
            biases=self.biases,
            output_weights=self.output_weights,
        )

    @cached_property
    def _max_unit_error(self) -> float:
        # A Shapley value is a difference, so it includes the series error twice. Quadrature adds
        # the same error once, and rounding adds less. Enforcing additivity can double the total,
        # which gives the factor 8.
        max_error = self.tolerance / 8 / max(np.abs(self.output_weights).sum(), 1.0)
        # Rounding down to a power of √2 lets similar networks share a cached series table.
        return 2 ** (np.floor(2 * np.log2(max_error)) / 2)

    @cached_property
    def _series_table(self) -> SeriesTable:
        return build_series_table(self._max_unit_error)

    @cached_property
    def _quadrature_rules(self) -> QuadratureRules:
        return stack_quadrature_rules(self._hidden_units.slot_counts)

    @cached_property
    def _background_blocks(self) -> BackgroundBlocks:
        return self._build_blocks(self.background, self.background_weights, sort_rows=True)

    def _build_blocks(
        self, rows: np.ndarray, row_weights: np.ndarray, sort_rows: bool
    ) -> BackgroundBlocks:
        """Compute each hidden unit's terms for ``rows``, in blocks of ``LANE_COUNT`` rows.

        :param sort_rows: Whether to put rows with similar preactivation ranges in the same block.
            This is faster, because a block's most extreme row determines its series length.
        """
        units = self._hidden_units
        unit_count = len(units.biases)
        row_count = len(rows)
        padded_count = ceil(row_count / LANE_COUNT) * LANE_COUNT
        terms = np.zeros((unit_count, padded_count, self.feature_count))
        lane_weights = np.zeros((unit_count, padded_count))
        for unit in range(unit_count):
            unit_terms = terms[unit, :row_count]
            np.add.at(unit_terms.T, units.column_slots[unit], (rows * units.weights[unit]).T)
            order = np.arange(row_count)
            if sort_rows:
                median_terms = np.median(unit_terms, axis=0)
                total_range = np.abs(unit_terms - median_terms).sum(axis=1)
                twice_midpoint = 2 * units.biases[unit] + (unit_terms + median_terms).sum(axis=1)
                order = np.argsort(total_range + np.abs(twice_midpoint), kind="stable")
            unit_terms[:] = unit_terms[order]
            lane_weights[unit, :row_count] = row_weights[order]

        block_terms = terms.reshape(unit_count, -1, LANE_COUNT, self.feature_count)
        block_weights = lane_weights.reshape(unit_count, -1, LANE_COUNT)
        return BackgroundBlocks(
            terms=block_terms.transpose(0, 1, 3, 2).copy(),
            weights=block_weights,
            masks=(block_weights > 0).astype(float),
        )


# This duplicates predict_output deliberately. BLAS chooses its summation order by matrix shape, so
# with predict_output the last bit of an applicant's frozen PD would depend on the batch size.
@compile_kernel
def _predict_batch_invariant(
    inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, output_weights: np.ndarray
) -> np.ndarray:
    """Compute ``tanh(inputs @ weights + biases) @ output_weights`` in a fixed summation order."""
    outputs = np.zeros(len(inputs))
    weighted_sums = np.empty(len(biases))
    for row in range(len(inputs)):
        weighted_sums[:] = 0.0
        for column in range(inputs.shape[1]):
            for unit in range(len(biases)):
                weighted_sums[unit] += inputs[row, column] * weights[column, unit]
        for unit in range(len(biases)):
            outputs[row] += np.tanh(weighted_sums[unit] + biases[unit]) * output_weights[unit]
    return outputs
