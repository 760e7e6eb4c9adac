"""The protocol's six explainers, which share their perturbations and model calls.

Each attribution is a linear combination of scores on perturbed rows, and neither the rows nor the
coefficients depend on the model. The rows are therefore sampled once and scored once per model,
and each calibrated variant needs only a table lookup. Tests compare the attributions with those of
the reference packages.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from lime.lime_tabular import LimeTabularExplainer
from scipy.special import comb
from sklearn.utils import shuffle

from xaihelpers.calibration.alternatives import Alternatives, find_alternatives
from xaihelpers.calibration.venn_abers import VennAbers
from xaihelpers.data.loans import Loans
from xaihelpers.stability.permutation_design import build_permutation_design
from xaihelpers.stability.scorers import Scorer

# The keys are stored in experiment directories, as array names and as CSV columns.
EXPLAINERS = {
    "factual": "Factual rules",
    "counterfactual": "Counterfactual rules",
    "lime_calibrated": "LIME, calibrated",
    "shap_calibrated": "SHAP, calibrated",
    "lime": "LIME",
    "shap": "SHAP",
}
# `shap.Explainer` enumerates all coalitions for up to this number of features.
MAX_EXACT_SHAP_FEATURES = 10

# Keyed by (model name, explainer name).
Attributions = dict[tuple[str, str], np.ndarray]


@dataclass(frozen=True)
class Task:
    """The numeric rows to explain, the calibration set, and the explainers' sample sizes.

    The default sample sizes are those of the ``lime`` and ``shap`` packages.
    """

    rows: np.ndarray
    calibration_rows: np.ndarray
    calibration_target: np.ndarray
    """The binary target of the calibration rows."""
    categorical_indices: list[int]
    """The column indices of the categorical features."""
    lime_samples: int = 5000
    shap_background: int = 100
    shap_evaluations: int = 500
    loans: Loans | None = None
    """The calibration rows as :class:`Loans`, to supply sample weights and borrowers."""

    @property
    def sample_weight(self) -> np.ndarray | None:
        """The sample weights of the calibration rows, or ``None`` if they are unweighted."""
        if self.loans is None or self.loans.weights is None:
            return None
        return self.loans.sample_weight

    @cached_property
    def population(self) -> np.ndarray:
        """The calibration rows, resampled by weight because LIME and shap accept no weights."""
        weights = self.sample_weight
        if weights is None:
            return self.calibration_rows
        rng = np.random.default_rng(0)
        return rng.choice(self.calibration_rows, size=len(weights), p=weights / weights.sum())

    @cached_property
    def rule_perturbations(self) -> dict[str, Alternatives]:
        """The perturbed rows of the factual and counterfactual rules, which are deterministic."""
        factual, counterfactual = find_alternatives(
            self.rows,
            self.calibration_rows,
            self.calibration_target,
            self.categorical_indices,
            self.sample_weight,
        )
        return {"factual": factual, "counterfactual": counterfactual}


def run_explainers(scorers: Mapping[str, Scorer], task: Task, seed: int) -> Attributions:
    """Run every explainer on ``task`` for each model in ``scorers``, with the random ``seed``.

    :return: Attributions of shape (rows, features), keyed by ``(model, explainer)``. The keys
        ``(model, "prediction")`` and ``(model, "prediction_calibrated")`` have one column.
    """
    rule_perturbations = task.rule_perturbations
    lime_neighbours, lime_projections = _build_lime_design(task, seed)
    background = task.population
    if len(background) > task.shap_background:
        # shap subsamples its background with a fixed random state, independently of `seed`.
        background = shuffle(background, n_samples=task.shap_background, random_state=0)
    shap_designs = list(_generate_shap_designs(task, background, seed))

    rule_rows = [perturbations.rows for perturbations in rule_perturbations.values()]
    row_blocks = [task.calibration_rows, task.rows, lime_neighbours, *rule_rows]
    batch = np.vstack(row_blocks)
    block_offsets = np.cumsum([len(block) for block in row_blocks[:-1]])

    attributions = {}
    for model_name, scorer in scorers.items():
        score_blocks = np.split(scorer(batch), block_offsets)
        calibration_scores, row_scores, neighbour_scores, *rule_scores = score_blocks
        # As in the reference packages, only the calibration scores are rounded.
        calibrator = VennAbers(
            calibration_scores.round(4), task.loans or task.calibration_target, None
        )
        calibrate = calibrator.probability
        for rule_type, scores in zip(rule_perturbations, rule_scores, strict=True):
            attributions[model_name, rule_type] = rule_perturbations[rule_type].compute_weights(
                calibrate(row_scores), calibrate(scores)
            )

        coalition_scores = [
            scorer.score_coalitions(row, background, masks)
            for row, (masks, _) in zip(task.rows, shap_designs, strict=True)
        ]
        for suffix, link in (("", np.asarray), ("_calibrated", calibrate)):
            predictions = link(row_scores)[:, None]
            attributions[model_name, f"prediction{suffix}"] = predictions

            row_term = lime_projections[:, :, 0] * predictions
            neighbour_term = lime_projections[:, :, 1:] @ link(neighbour_scores)
            attributions[model_name, f"lime{suffix}"] = row_term + neighbour_term

            shap_values = []
            for (_, coefficients), scores in zip(shap_designs, coalition_scores, strict=True):
                coalition_values = link(scores).mean(axis=0)
                shap_values.append(coefficients @ coalition_values)
            attributions[model_name, f"shap{suffix}"] = np.array(shap_values)
    return attributions


def _build_lime_design(task: Task, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample LIME's neighbours, and compute the linear maps from scores to ridge coefficients.

    LIME samples neighbours from the quartile bins of the calibration rows, independently of the
    explained row. The seed is reset for each row, so all rows have the same neighbours.

    :return: The neighbours, and the maps, of shape (rows, features, ``task.lime_samples``).
        Sample 0 is the explained row.
    """
    explainer = LimeTabularExplainer(task.population, random_state=seed)
    feature_count = task.rows.shape[1]
    sampled_bins = np.array(
        [
            explainer.random_state.choice(
                explainer.feature_values[feature_index],
                size=task.lime_samples,
                p=explainer.feature_frequencies[feature_index],
            )
            for feature_index in range(feature_count)
        ]
    )
    neighbours = explainer.discretizer.undiscretize(sampled_bins.T[1:])

    projections = np.empty((len(task.rows), feature_count, task.lime_samples))
    discretized_rows = explainer.discretizer.discretize(task.rows)
    for row_bins, projection in zip(discretized_rows, projections, strict=True):
        # An indicator is 1 where a sample is in the same bin as the explained row.
        indicators = (sampled_bins == row_bins[:, None]).astype(float)
        indicators[:, 0] = 1
        distances = np.sqrt(feature_count - indicators.sum(axis=0))
        kernel_weights = explainer.base.kernel_fn(distances)
        indicators -= (indicators @ kernel_weights / kernel_weights.sum())[:, None]
        weighted_indicators = indicators * kernel_weights
        ridge_gram = weighted_indicators @ indicators.T + np.eye(feature_count)
        np.matmul(np.linalg.inv(ridge_gram), weighted_indicators, out=projection)
    return neighbours, projections


def _generate_shap_designs(
    task: Task, background: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the coalition masks and the SHAP coefficient matrix for each of ``task.rows``."""
    rng = np.random.RandomState(seed)
    feature_count = task.rows.shape[1]
    for row in task.rows:
        varying_features = np.flatnonzero(~np.isclose(row, background).all(axis=0))
        varying_count = len(varying_features)
        if feature_count <= MAX_EXACT_SHAP_FEATURES or varying_count == 0:
            varying_masks, varying_coefficients = _build_exact_design(varying_count)
        else:
            varying_masks, varying_coefficients = build_permutation_design(
                varying_count, task.shap_evaluations, rng
            )
        coalition_count = len(varying_masks)
        masks = np.zeros((coalition_count, feature_count), dtype=bool)
        masks[:, varying_features] = varying_masks
        coefficients = np.zeros((feature_count, coalition_count))
        coefficients[varying_features] = varying_coefficients
        yield masks, coefficients


def _build_exact_design(feature_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all ``2**feature_count`` coalition masks and their Shapley coefficient matrix."""
    coalition_ids = np.arange(2**feature_count)
    masks = ((coalition_ids[:, None] >> np.arange(feature_count)) & 1).astype(bool)
    other_member_counts = masks.sum(axis=1, keepdims=True) - masks
    signs = np.where(masks, 1, -1)
    coefficients = signs / (feature_count * comb(feature_count - 1, other_member_counts))
    return masks, coefficients.T
