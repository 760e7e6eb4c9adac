"""Tests that a stored explainer approximates its background and discloses none of its loans."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import xaihelpers as xh
from xaihelpers.attribution.explain import build_explainer, compute_attributions
from xaihelpers.attribution.network import refinement
from xaihelpers.attribution.network.exact.explainer import NetworkExplainer
from xaihelpers.models.network import NetworkClassifier


def make_network(rng, input_count, unit_count=3):
    """Return a classifier with random weights, which needs no training."""
    hidden_weights = rng.normal(size=(input_count, unit_count)) / np.sqrt(input_count)
    network = NetworkClassifier()
    network.layers_ = [
        (hidden_weights, rng.normal(size=unit_count) / 2, "tanh"),
        (np.ones((unit_count, 1)), np.zeros(1), "sigmoid"),
    ]
    network.classes_ = np.array([0, 1])
    network.n_features_in_ = input_count
    return network


def read_stored_rows(explainer):
    return np.array(json.loads(json.dumps(explainer.to_dict(), allow_nan=False))["references"])


def count_matching_loans(stored_rows, loans):
    return (cdist(stored_rows, loans, "chebyshev") < 1e-6).sum(axis=1)


def compute_relative_error(explainer, network, applicants, background):
    expected = compute_attributions(network, applicants, background, method="exact").values
    errors = explainer.compute_shapley_values(applicants) - expected
    return np.abs(errors).sum() / np.abs(expected).sum()


@pytest.mark.parametrize(
    ("row_count", "feature_count", "level_count"),
    [
        pytest.param(10, 6, None, id="minimum_background"),
        pytest.param(100, 6, None, id="small_background"),
        pytest.param(300, 1, None, id="one_numeric_feature"),
        pytest.param(200, 100, None, id="wide_background"),
        pytest.param(300, 3, 5, id="rare_category_combinations"),
        pytest.param(12, 2, 2, id="fewer_than_ten_distinct_rows"),
    ],
)
def test_coreset_duplicates_no_loan_and_approximates_shapley_values(
    row_count, feature_count, level_count
):
    rng = np.random.default_rng(0)
    network = make_network(rng, feature_count)
    shape = (row_count + 30, feature_count)
    loans = rng.normal(size=shape)
    if level_count:
        loans = rng.integers(level_count, size=shape) - level_count / 2
    background = loans[:row_count]

    explainer = build_explainer(network, background)

    assert not count_matching_loans(read_stored_rows(explainer), loans).any()
    assert compute_relative_error(explainer, network, loans[row_count:], background) < 0.005


def test_coreset_distance_to_background_loans_is_comparable_to_held_out_loans():
    rng = np.random.default_rng(1)
    background, other_loans = rng.normal(size=(2, 300, 12))

    stored_rows = read_stored_rows(build_explainer(make_network(rng, 12), background))

    # A coreset of slightly perturbed loans would have a ratio near 0.
    background_distance = np.median(cdist(stored_rows, background).min(axis=1))
    other_distance = np.median(cdist(stored_rows, other_loans).min(axis=1))
    assert background_distance / other_distance > 0.8


def test_coreset_of_identical_loans_equals_the_duplicated_row():
    rng = np.random.default_rng(2)
    network = make_network(rng, 4)
    background = np.tile(rng.normal(size=4), (10, 1))

    explainer = build_explainer(network, background)

    assert (count_matching_loans(read_stored_rows(explainer), background) == 10).all()
    assert compute_relative_error(explainer, network, rng.normal(size=(5, 4)), background) < 0.005


def test_explain_is_exact_for_a_small_background_that_is_stored_as_a_coreset():
    rng = np.random.default_rng(3)
    network = make_network(rng, 5)
    background = rng.normal(size=(40, 5))

    assert compute_attributions(network, background[:2], background).method == "exact"
    assert build_explainer(network, background).method == "summary"


def test_inverting_the_rank_curves_of_a_frozen_network_recovers_no_rare_value(tmp_path):
    study = xh.load_study("simulated:600")
    model_path = tmp_path / "model.json"
    xh.freeze(study, "network_monotone", baseline=False).save(model_path)
    stored = json.loads(model_path.read_text(encoding="utf-8"))
    stored_columns = iter(np.array(stored["estimator"]["references"]).T)

    inverted_count = 0
    for feature_name, encoding in stored["codings"].items():
        value_counts = study.loans.X[feature_name].value_counts()
        for input_name in encoding["inputs"]:
            stored_column = next(stored_columns)
            if input_name not in encoding.get("curves", {}):
                continue
            curve = np.array(encoding["curves"][input_name])
            order = np.argsort(curve)
            knots = np.array(encoding["knots"])[order]
            values = np.interp(stored_column, curve[order], knots, left=np.nan, right=np.nan)
            # A flat section of the curve maps many values to one input, so it has no inverse.
            flat_levels = curve[1:][np.diff(curve) == 0]
            values[np.isclose(stored_column[:, None], flat_levels).any(axis=1)] = np.nan
            rare_values = value_counts.index[value_counts < 10].to_numpy()
            assert not np.isclose(values[:, None], rare_values, rtol=1e-10, atol=0).any()
            inverted_count += np.isfinite(values).sum()
    assert inverted_count > 50


@pytest.mark.parametrize("model_kind", ["linear", "trees", "network"])
def test_build_explainer_rejects_fewer_than_ten_loans(model_kind):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(40, 3))
    y = X[:, 0] > 0
    model = {
        "linear": LogisticRegression().fit(X, y),
        "trees": RandomForestClassifier(2, random_state=0).fit(X, y),
        "network": make_network(rng, 3),
    }[model_kind]

    with pytest.raises(xh.InputError, match="is 9, expected at least 10"):
        build_explainer(model, X[:9])
    with pytest.raises(xh.InputError, match="is 1, expected at least 10"):
        build_explainer(model, X, weights=np.eye(40)[0])


def test_reference_applicants_returns_ten_loans_for_a_small_training_set():
    study = xh.load_study("simulated:600")
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    loans = study.split().train.take(slice(40))

    for cutoff in (0.0, 0.5):
        assert len(xh.reference_applicants(model, study, loans=loans, cutoff=cutoff)) == 10


def test_jacobian_approximates_kernel_differences_and_is_consistent_with_its_transpose():
    rng = np.random.default_rng(5)
    hidden_layer, (output_weights, output_bias, _) = make_network(rng, 60).layers_
    layers = [hidden_layer, (output_weights, output_bias, "linear")]
    rows, probes, step = rng.normal(size=(3, 8, 60))

    def create_explainer(background):
        return NetworkExplainer.from_layers(
            layers,
            background,
            np.full(8, 1 / 8),
            groups=np.arange(60) // 2,
            feature_count=30,
            tolerance=1e-4,
        )

    step_scales = np.full(rows.shape, 0.01)
    explainer = create_explainer(rows)
    jacobian = refinement.build_jacobian(explainer, probes, np.ones((8, 1)), step_scales)
    moved_values = create_explainer(rows + step_scales * step).compute_shapley_values(probes)
    expected = (moved_values - explainer.compute_shapley_values(probes)).ravel()

    predicted = jacobian @ step.ravel()

    assert np.linalg.norm(predicted - expected) < 0.1 * np.linalg.norm(expected)
    assert step.ravel() @ (jacobian.T @ expected) == pytest.approx(predicted @ expected)
