"""Tests of ``explain`` and ``labelled`` on the book's models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import logit
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import xaihelpers as xh

METHODS = ["exact", "deep", "kernel", "permutation", "lime"]


@pytest.fixture(scope="module")
def study():
    return xh.load_study("credit-data")


@pytest.fixture(scope="module")
def models(study):
    return xh.fit_models(study, xh.MODEL_LABELS)


@pytest.fixture(scope="module")
def applicants(study):
    """Two complete rows, followed by two rows with a missing ``Income``."""
    X = study.split().test.X
    return pd.concat([X.dropna()[:2], X[X.Income.isna()][:2]])


@pytest.fixture(scope="module")
def background(study):
    return study.split().train.X[:20]


def convert_to_scale(probabilities, scale):
    return logit(probabilities) if scale == "log-odds" else probabilities


def reconstruct_outputs(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


@pytest.mark.parametrize("model_name", xh.MODEL_LABELS)
def test_default_method_matches_brute_force_shapley_values_of_pipeline(
    brute_force_frame_shapley, models, applicants, background, model_name
):
    model = models[model_name]
    X = applicants[1:3]
    explanation = xh.explain(model, X, background=background[:2])
    assert explanation.method == "exact"
    assert explanation.scale == ("probability" if model_name == "random_forest" else "log-odds")
    assert explanation.feature_names == list(X)

    def score_rows(rows):
        return convert_to_scale(xh.risk(model, rows), explanation.scale)

    expected = brute_force_frame_shapley(score_rows, X, background[:2])
    np.testing.assert_allclose(explanation.values, expected, atol=1e-3)
    np.testing.assert_allclose(reconstruct_outputs(explanation), score_rows(X), atol=1e-5)


@pytest.mark.parametrize("model_name", ["logistic_weighted", "network_weighted", "boosted_trees"])
def test_probability_scale_values_sum_to_pd_corrected_for_class_weights(
    models, applicants, background, model_name
):
    model = models[model_name]
    explanation = xh.explain(model, applicants, background, scale="probability")
    assert explanation.method == "permutation"
    expected = xh.risk(model, applicants)
    np.testing.assert_allclose(reconstruct_outputs(explanation), expected, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_attributions_are_invariant_to_order_index_and_batch(
    models, applicants, background, method
):
    model = models["network_raw"]
    np.random.seed(0)
    expected = xh.explain(model, applicants, background, method).values
    # The global RNG state must be unchanged.
    assert np.random.random() == np.random.RandomState(0).random()

    reversed_rows = applicants.iloc[::-1, ::-1].assign(extra=1).set_axis([7, 7, 3, 3])
    reversed_explanation = xh.explain(model, reversed_rows, background, method)
    np.testing.assert_allclose(reversed_explanation.values[::-1], expected, atol=1e-12)
    assert list(reversed_explanation.index) == [7, 7, 3, 3]

    single_row_explanation = xh.explain(model, applicants.iloc[2], background, method)
    np.testing.assert_allclose(single_row_explanation.values[0], expected[2], atol=1e-12)


@pytest.mark.parametrize(
    ("method", "max_relative_error"), [("kernel", 0.03), ("permutation", 0.1), ("lime", 0.7)]
)
def test_sampling_methods_approximate_exact_values_and_depend_on_seed(
    models, applicants, background, method, max_relative_error
):
    model = models["network_raw"]
    exact_values = xh.explain(model, applicants, background).values
    seed_0_values = xh.explain(model, applicants, background, method, seed=0).values
    seed_1_values = xh.explain(model, applicants, background, method, seed=1).values
    absolute_error = np.abs(seed_0_values - exact_values).sum()
    assert absolute_error < max_relative_error * np.abs(exact_values).sum()
    assert not np.array_equal(seed_0_values, seed_1_values)


def test_kernel_shap_attributes_to_more_than_ten_features():
    X = np.random.default_rng(0).normal(size=(200, 15))
    model = LogisticRegression().fit(X, X.sum(axis=1) > 0)
    values = xh.explain(model, X[:1], X[1:9], method="kernel").values
    expected = model.coef_ * (X[:1] - X[1:9].mean(axis=0))
    np.testing.assert_allclose(values, expected, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_attribution_of_single_feature_model_matches_closed_form(method):
    X = pd.DataFrame({"income": np.arange(8.0)})
    model = LogisticRegression().fit(X, X.income > 4)
    values = xh.explain(model, X[7:], X, method).values
    np.testing.assert_allclose(values, model.coef_ * 3.5, rtol=0.1 if method == "lime" else 1e-8)


@pytest.mark.parametrize("method", [None, "permutation", "deep"])
def test_one_dimensional_background_is_treated_as_one_row(method):
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = LogisticRegression().fit(X, X.sum(axis=1) > 0)
    values = xh.explain(model, X[:2], X[5], method).values
    np.testing.assert_allclose(values, model.coef_ * (X[:2] - X[5]))


def test_background_is_subsampled_only_with_background_rows(study, models, applicants):
    train = study.split().train

    def get_background_labels(**options):
        explanation = xh.explain(models["logistic_woe"], applicants, train.X, **options)
        return list(explanation.background.index)

    assert get_background_labels() == list(train.X.index)
    sampled_labels = get_background_labels(background_rows=100)
    assert get_background_labels(background_rows=100) == sampled_labels
    assert get_background_labels(background_rows=100, seed=1) != sampled_labels
    assert len(get_background_labels(background_rows=250)) == 250


def test_explain_rejects_missing_column_unsupported_method_and_unfitted_model(
    study, models, applicants, background
):
    with pytest.raises(xh.InputError, match="Income"):
        xh.explain(models["network_woe"], applicants.drop(columns="Income"), background)
    with pytest.raises(xh.InputError, match="method='deep' is not supported"):
        xh.explain(models["boosted_trees"], applicants, background, method="deep")
    with pytest.raises(xh.InputError, match="method='exact' on the log-odds scale needs"):
        xh.explain(
            models["random_forest"], applicants, study.loans, method="exact", scale="log-odds"
        )
    with pytest.raises(xh.InputError, match="fitted"):
        xh.explain(xh.make_model("logistic_raw", study), applicants, background)


@pytest.mark.parametrize(("name", "value"), [("seed", -1), ("samples", 0), ("background_rows", 0)])
def test_explain_rejects_out_of_range_option(name, value):
    X = np.arange(8.0)[:, None]
    model = LogisticRegression().fit(X, X[:, 0] > 4)
    with pytest.raises(xh.InputError, match=f"{name} must be .*, got {value}"):
        xh.explain(model, X, X, **{name: value})


def test_metadata_is_preserved_by_labelling_pickling_and_slicing(
    study, models, applicants, background
):
    explanation = xh.explain(models["network_woe"], applicants, background)
    assert isinstance(explanation, shap.Explanation)
    unpickled = pickle.loads(pickle.dumps(xh.labelled(explanation, study)))
    last_row = unpickled[3]
    assert last_row.method == "exact"
    assert last_row.scale == "log-odds"
    assert last_row.index == applicants.index[3]
    assert last_row.display_data[list(applicants).index("Income")] == "missing"
    assert list(last_row.feature_names) == list(study.labels.values())
    assert explanation.feature_names == list(study.features)


def test_labelled_preserves_scale_and_index_of_plain_shap_explanation(study, applicants):
    explanation = shap.Explanation(
        values=np.ones(applicants.shape),
        base_values=np.zeros(len(applicants)),
        data=applicants.to_numpy(),
        feature_names=list(applicants),
    )
    explanation.scale = "probability"
    explanation.index = applicants.index
    last_row = xh.labelled(explanation, study)[3]
    assert last_row.scale == "probability"
    assert last_row.index == applicants.index[3]
    assert last_row.display_data[list(applicants).index("Income")] == "missing"


@pytest.mark.parametrize(
    ("model", "expected_scale"),
    [
        (XGBClassifier(n_estimators=20, max_depth=3), "margin"),
        (RandomForestClassifier(10, max_depth=8, random_state=0), "probability"),
    ],
)
def test_multiclass_values_sum_to_output_of_each_class(data_dir, model, expected_scale):
    table = pd.read_csv(data_dir / "page_blocks.data", sep=r"\s+", header=None)
    X = table.iloc[:, :10]
    y = table[10] - 1
    sample = X.groupby(y).head(10)
    explanation = xh.explain(model.fit(X, y), sample, background=X)
    if expected_scale == "margin":
        expected = model.predict(sample, output_margin=True)
    else:
        expected = model.predict_proba(sample)
    assert explanation.values.shape == (50, 10, 5)
    assert explanation.scale == expected_scale
    np.testing.assert_allclose(reconstruct_outputs(explanation), expected, atol=1e-5)


def test_multiclass_values_are_exact_when_feature_count_equals_class_count(brute_force_shapley):
    # Integer values coincide with XGBoost's thresholds. The background exceeds 100 rows.
    X = np.random.default_rng(0).integers(5, size=(150, 3)).astype(float)
    model = XGBClassifier(n_estimators=5).fit(X, (X[:, 0] + X[:, 1] // 3) % 3)
    values = xh.explain(model, X[:3], X, background_rows=150).values
    all_inputs = np.indices((5, 5, 5)).reshape(3, -1).T
    margins = model.predict(all_inputs, output_margin=True).astype(float)
    for class_index in range(3):

        def look_up_margins(rows, class_index=class_index):
            return margins[(rows @ [25, 5, 1]).astype(int), class_index]

        expected = brute_force_shapley(look_up_margins, X[:3], X)
        np.testing.assert_allclose(values[..., class_index], expected, atol=1e-5)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), GradientBoostingClassifier()])
def test_attributions_sum_to_output_with_threshold_between_adjacent_float32_values(model):
    X = 2.0**24 + np.array([[2], [4]])  # In float32, their midpoint rounds to the larger value.
    explanation = xh.explain(model.fit(X, [0, 1]), X, X)
    expected = convert_to_scale(model.predict_proba(X)[:, 1], explanation.scale)
    np.testing.assert_allclose(reconstruct_outputs(explanation), expected, atol=1e-4)
