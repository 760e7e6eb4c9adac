"""Reference implementation of the six explainers, each through its package's documented API."""

import warnings
from collections.abc import Callable

import numpy as np
import shap
from calibrated_explanations import CalibratedExplainer
from lime.lime_tabular import LimeTabularExplainer
from sklearn.base import BaseEstimator
from venn_abers import VennAbers

from xaihelpers.stability.explainers import Task

type Predictor = Callable[[np.ndarray], np.ndarray]

# Up to this many features, shap.Explainer enumerates every coalition.
MAX_EXACT_SHAP_FEATURES = 10


def compute_reference_attributions(
    predict_pd: Predictor, task: Task, seed: int
) -> dict[str, np.ndarray]:
    """Compute one model's attributions by explainer name, sharing no work between explainers."""
    predict_proba = _ClassifierAdapter(predict_pd).predict_proba
    # The venn_abers package divides 0 by 0.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        calibrator = VennAbers().fit(
            predict_proba(task.calibration_rows), task.calibration_target, precision=4
        )

    def predict_calibrated_proba(rows: np.ndarray) -> np.ndarray:
        return calibrator.predict_proba(predict_proba(rows))[0]

    rule_explainer = build_calibrated_explainer(
        predict_pd, task.calibration_rows, task.calibration_target, task.categorical_indices, seed
    )
    attributions = {}
    for name, explain in (
        ("factual", rule_explainer.explain_factual),
        ("counterfactual", rule_explainer.explore_alternatives),
    ):
        explanations = explain(task.rows.copy())
        attributions[name] = np.array(
            [explanation.feature_weights["predict"] for explanation in explanations]
        )
    for suffix, predict in (("", predict_proba), ("_calibrated", predict_calibrated_proba)):
        attributions["prediction" + suffix] = predict(task.rows)[:, 1:]
        attributions["lime" + suffix] = _compute_lime_weights(predict, task, seed)
        attributions["shap" + suffix] = _compute_shap_values(predict, task, seed)
    return attributions


def build_calibrated_explainer(
    predict_pd: Predictor,
    X_calibration: np.ndarray,
    y_calibration: np.ndarray,
    categorical_indices: list[int],
    seed: int = 0,
) -> CalibratedExplainer:
    """Build a ``CalibratedExplainer`` for ``predict_pd``, which maps numeric rows to PDs.

    The discretizer is fitted to the observed target, as in the method's paper. The package's
    default, the predicted class, is often constant when defaults are rare.
    """
    return CalibratedExplainer(
        _ClassifierAdapter(predict_pd),
        X_calibration,
        y_calibration,
        categorical_features=categorical_indices,
        condition_source="observed",
        seed=seed,
    )


class _ClassifierAdapter(BaseEstimator):
    """A fitted scikit-learn binary classifier that wraps ``predict_pd``."""

    def __init__(self, predict_pd: Predictor) -> None:
        self.predict_pd = predict_pd
        self.classes_ = np.array([0, 1])

    def fit(self) -> None:
        """Do nothing. ``CalibratedExplainer`` requires the method to exist."""

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        probabilities = self.predict_pd(rows)
        return np.c_[1 - probabilities, probabilities]


def _compute_lime_weights(predict_proba: Predictor, task: Task, seed: int) -> np.ndarray:
    explainer = LimeTabularExplainer(
        task.calibration_rows, feature_selection="none", random_state=seed
    )
    weights = np.zeros(task.rows.shape)
    for row_index, row in enumerate(task.rows):
        # Reseeding makes each explanation independent of the row order.
        explainer.random_state.seed(seed)
        explanation = explainer.explain_instance(row, predict_proba, num_samples=task.lime_samples)
        for feature_index, weight in explanation.as_map()[1]:
            weights[row_index, feature_index] = weight
    return weights


def _compute_shap_values(predict_proba: Predictor, task: Task, seed: int) -> np.ndarray:
    masker = shap.maskers.Independent(task.calibration_rows, max_samples=task.shap_background)
    explainer = shap.Explainer(lambda rows: predict_proba(rows)[:, 1], masker, seed=seed)
    options = {}
    if task.rows.shape[1] > MAX_EXACT_SHAP_FEATURES:
        options["max_evals"] = task.shap_evaluations
    return explainer(task.rows, silent=True, **options).values
