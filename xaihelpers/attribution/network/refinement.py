"""Levenberg-Marquardt optimization of the values in a coreset's rows.

Weights alone cannot match more feature means than the coreset has rows, so a small coreset of a
wide background also needs its values adjusted. The residuals come from the exact kernel, and the
Jacobian from a normal approximation: for one unit, probe and row, each feature's Shapley value is
``slope * d + curvature * d**2``, where ``d`` is its difference, as defined in ``sine_kernel``.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, lsqr
from scipy.special import roots_sh_legendre

from xaihelpers.attribution.network.exact.explainer import NetworkExplainer

STEP_COUNT = 8
MAX_SOLVER_ITERATIONS = 40
INITIAL_DAMPING = 0.003
DAMPING_FACTOR = 3
FINITE_DIFFERENCE_STEP = 1e-5
QUADRATURE_NODE_COUNT = 6


class SlopeDerivatives(NamedTuple):
    """The slopes and their partial derivatives, each with shape (units, probes, rows).

    All include the output weight and the row's weight as factors. The distance is the squared
    Euclidean distance between the probe's terms and the row's.
    """

    slopes: np.ndarray
    by_probe_preactivation: np.ndarray
    by_row_preactivation: np.ndarray
    by_distance: np.ndarray


def refine_rows(
    coreset: NetworkExplainer,
    probes: np.ndarray,
    expected_values: np.ndarray,
    column_scales: np.ndarray,
) -> NetworkExplainer:
    """Return ``coreset`` with its rows optimized to reduce the relative error on ``probes``.

    :param expected_values: The probes' values against the background: (probes, features).
    :param column_scales: The unit in which each column's displacement is penalized.
    """
    probe_weights = 1 / (np.abs(expected_values).sum(axis=1, keepdims=True) + 1e-12)
    step_scales = column_scales / np.sqrt(coreset.background_weights)[:, None]

    def compute_residuals(explainer: NetworkExplainer) -> np.ndarray:
        # With the background's base value, enforcing additivity would cancel the rows' mean error.
        base_value = explainer.background_weights @ explainer.compute_output(explainer.background)
        values = replace(explainer, base_value=base_value).compute_shapley_values(probes)
        return (probe_weights * (expected_values - values)).ravel()

    residuals = compute_residuals(coreset)
    damping = INITIAL_DAMPING
    for _ in range(STEP_COUNT):
        jacobian = build_jacobian(coreset, probes, probe_weights, step_scales)
        step, *_ = lsqr(jacobian, residuals, damp=damping, iter_lim=MAX_SOLVER_ITERATIONS)
        updated_rows = coreset.background + step_scales * step.reshape(step_scales.shape)
        updated_coreset = replace(coreset, background=updated_rows)
        updated_residuals = compute_residuals(updated_coreset)
        if np.linalg.norm(updated_residuals) < np.linalg.norm(residuals):
            coreset = updated_coreset
            residuals = updated_residuals
            damping /= DAMPING_FACTOR
        else:
            damping *= DAMPING_FACTOR**2
    return coreset


def build_jacobian(
    coreset: NetworkExplainer,
    probes: np.ndarray,
    probe_weights: np.ndarray,
    step_scales: np.ndarray,
) -> LinearOperator:
    """Approximate the Jacobian of the values of ``probes`` with respect to ``coreset``'s rows.

    Terms have shape (units, probes or rows, features), and slopes (units, probes, rows).

    :param probe_weights: The factor of each probe's values, with shape (probes, 1).
    :param step_scales: The change of each of the rows' values for a unit step: (rows, columns).
    """
    term_matrix = _build_term_matrix(coreset)

    def compute_terms(rows: np.ndarray) -> np.ndarray:
        terms = (term_matrix @ rows.T).reshape(-1, coreset.feature_count, len(rows))
        return np.ascontiguousarray(terms.mT)

    probe_terms = compute_terms(probes)
    row_terms = compute_terms(coreset.background)
    derivatives = _differentiate_slopes(coreset, probe_terms, row_terms)
    slopes = derivatives.slopes
    # The curvatures are treated as constants, because their changes are of higher order.
    twice_curvatures = derivatives.by_row_preactivation - derivatives.by_probe_preactivation

    def multiply_jacobian(step: np.ndarray) -> np.ndarray:
        term_changes = compute_terms(step_scales * step.reshape(step_scales.shape))
        preactivation_changes = term_changes.sum(axis=2)[:, None]
        row_products = np.vecdot(row_terms, term_changes)[:, None]
        distance_changes = 2 * (row_products - probe_terms @ term_changes.mT)
        slope_changes = derivatives.by_row_preactivation * preactivation_changes
        slope_changes += derivatives.by_distance * distance_changes
        value_changes = slope_changes.sum(axis=2, keepdims=True) * probe_terms
        value_changes -= slope_changes @ row_terms + slopes @ term_changes
        value_changes += twice_curvatures @ (row_terms * term_changes)
        value_changes -= probe_terms * (twice_curvatures @ term_changes)
        return probe_weights * value_changes.sum(axis=0)

    def multiply_transposed_jacobian(residuals: np.ndarray) -> np.ndarray:
        value_gradients = probe_weights * residuals.reshape(len(probes), -1)
        probe_products = np.vecdot(probe_terms, value_gradients)[:, :, None]
        slope_gradients = probe_products - value_gradients @ row_terms.mT
        distance_gradients = 2 * derivatives.by_distance * slope_gradients
        term_gradients = distance_gradients.sum(axis=1)[:, :, None] * row_terms
        term_gradients -= distance_gradients.mT @ probe_terms + slopes.mT @ value_gradients
        preactivation_gradients = derivatives.by_row_preactivation * slope_gradients
        term_gradients += preactivation_gradients.sum(axis=1)[:, :, None]
        term_gradients += row_terms * (twice_curvatures.mT @ value_gradients)
        term_gradients -= twice_curvatures.mT @ (probe_terms * value_gradients)
        flat_gradients = term_gradients.mT.reshape(-1, len(step_scales))
        return step_scales * (term_matrix.T @ flat_gradients).T

    shape = (len(probes) * coreset.feature_count, step_scales.size)
    return LinearOperator(
        shape, matvec=multiply_jacobian, rmatvec=multiply_transposed_jacobian, dtype=float
    )


def _build_term_matrix(coreset: NetworkExplainer) -> csr_array:
    """Return the sparse matrix that maps an input row to the hidden units' terms in ``coreset``.

    The matrix has shape (units * features, columns).
    """
    units, columns = np.nonzero(coreset.weights.T)
    term_indices = units * coreset.feature_count + coreset.groups[columns]
    shape = (len(coreset.biases) * coreset.feature_count, len(coreset.groups))
    return csr_array((coreset.weights[columns, units], (term_indices, columns)), shape=shape)


def _differentiate_slopes(
    coreset: NetworkExplainer, probe_terms: np.ndarray, row_terms: np.ndarray
) -> SlopeDerivatives:
    """Compute the slope for each pair of ``probe_terms`` and ``row_terms``, and its derivatives.

    The derivatives are forward differences with the step ``FINITE_DIFFERENCE_STEP``.
    """
    biases = coreset.biases[:, None]
    probe_preactivations = (probe_terms.sum(axis=2) + biases)[:, :, None]
    row_preactivations = (row_terms.sum(axis=2) + biases)[:, None]
    probe_norms = np.vecdot(probe_terms, probe_terms)[:, :, None]
    row_norms = np.vecdot(row_terms, row_terms)[:, None]
    distances = np.maximum(probe_norms + row_norms - 2 * probe_terms @ row_terms.mT, 0)

    factors = coreset.output_weights[:, None, None] * coreset.background_weights
    slopes = factors * _compute_slopes(probe_preactivations, row_preactivations, distances)
    derivatives = []
    for probe_step, row_step, distance_step in FINITE_DIFFERENCE_STEP * np.eye(3):
        shifted_slopes = factors * _compute_slopes(
            probe_preactivations + probe_step,
            row_preactivations + row_step,
            distances + distance_step,
        )
        derivatives.append((shifted_slopes - slopes) / FINITE_DIFFERENCE_STEP)
    return SlopeDerivatives(slopes, *derivatives)


def _compute_slopes(
    probe_preactivations: np.ndarray, row_preactivations: np.ndarray, squared_distances: np.ndarray
) -> np.ndarray:
    """Return the mean derivative of tanh over all coalitions, under a normal approximation.

    ``probe_preactivations`` and ``row_preactivations`` determine the mean of a coalition's
    preactivation, and ``squared_distances`` determines its variance.

    Each feature is in a coalition with a probability that is uniform on [0, 1]. For a normal z,
    the mean of tanh(z) is about tanh(mean / sqrt(1 + π · variance / 2)).
    """
    slopes = np.zeros(squared_distances.shape)
    for probability, weight in zip(*roots_sh_legendre(QUADRATURE_NODE_COUNT), strict=True):
        means = probability * probe_preactivations + (1 - probability) * row_preactivations
        variances = probability * (1 - probability) * squared_distances
        scales = 1 / np.sqrt(1 + np.pi * variances / 2)
        slopes += weight * scales * (1 - np.tanh(scales * means) ** 2)
    return slopes
