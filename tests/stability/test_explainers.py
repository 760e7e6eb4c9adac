from dataclasses import replace

import numpy as np
import pytest
from reference_explainers import compute_reference_attributions
from scipy.special import expit

from xaihelpers.stability.datasets import load_dataset
from xaihelpers.stability.explainers import Task, run_explainers
from xaihelpers.stability.protocol import ExperimentProtocol, prepare_dataset
from xaihelpers.stability.scorers import Scorer

SMALL_PROTOCOL = ExperimentProtocol(
    rows_per_class=2, trees=15, lime_samples=300, shap_background=20
)


def assert_matches_reference_packages(scorers, task):
    attributions = run_explainers(scorers, task, seed=3)
    for model_name, scorer in scorers.items():
        reference_attributions = compute_reference_attributions(scorer, task, seed=3)
        assert len(reference_attributions) == 8
        for quantity, expected in reference_attributions.items():
            assert np.abs(expected).max() > 1e-3
            np.testing.assert_allclose(
                attributions[model_name, quantity], expected, rtol=0, atol=1e-9, err_msg=quantity
            )


@pytest.mark.parametrize("feature_count", [5, 12], ids=["exact", "permutation"])
def test_attributions_match_reference_packages(make_data, feature_count):
    X, y = make_data(feature_count)
    assert_matches_reference_packages(*prepare_dataset(X, y, SMALL_PROTOCOL, seed=1))


def test_attributions_match_reference_packages_with_default_sample_sizes(data_dir):
    X, y = load_dataset("heartC")
    protocol = ExperimentProtocol(rows_per_class=1)
    assert_matches_reference_packages(*prepare_dataset(X, y, protocol, seed=0))


@pytest.mark.parametrize("explainer", ["lime_calibrated", "shap_calibrated", "factual"])
def test_calibrated_explainer_attributes_only_to_feature_used_by_model(explainer):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 4))
    y = (rng.random(900) < expit(2 * X[:, 2] + 2 * X[:, 3])).astype(int)
    scorers = {
        2: Scorer(lambda rows: expit(rows[:, 2])),
        3: Scorer(lambda rows: expit(rows[:, 3])),
    }
    attributions = run_explainers(scorers, Task(np.full((1, 4), 1.5), X, y, []), seed=0)
    for feature_index in scorers:
        values = attributions[feature_index, explainer]
        assert values[0, feature_index] > 0.2
        assert np.abs(np.delete(values, feature_index)).max() < 0.03


def test_calibration_increases_attributions_of_underconfident_model(make_data):
    X, y = make_data(5, rows=600)
    scorers = {"underconfident": Scorer(lambda rows: expit(rows[:, 0] / 20))}
    attributions = run_explainers(scorers, Task(X[:5], X, y, []), seed=0)
    for explainer in ("lime", "shap"):
        uncalibrated_norm = np.abs(attributions["underconfident", explainer]).sum()
        calibrated_norm = np.abs(attributions["underconfident", f"{explainer}_calibrated"]).sum()
        assert calibrated_norm > 5 * uncalibrated_norm


def test_only_sampling_explainers_depend_on_seed(make_data):
    protocol = replace(SMALL_PROTOCOL, shap_evaluations=50)
    scorers, task = prepare_dataset(*make_data(12), protocol, seed=0)
    first_run = run_explainers(scorers, task, seed=0)
    second_run = run_explainers(scorers, task, seed=1)
    seed_dependent_explainers = {
        explainer
        for (model_name, explainer), values in first_run.items()
        if (values != second_run[model_name, explainer]).any()
    }
    assert seed_dependent_explainers == {"lime", "lime_calibrated", "shap", "shap_calibrated"}
