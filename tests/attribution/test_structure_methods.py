"""Tests of linear, tree and coreset explainers against a full, weighted background."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.ensemble import RandomForestClassifier

import xaihelpers as xh
from xaihelpers.attribution import explainer_factory
from xaihelpers.attribution.explain import build_explainer, compute_attributions
from xaihelpers.attribution.explainer import deserialize_explainer
from xaihelpers.attribution.network import coreset
from xaihelpers.models.adapter import adapt_model

MODEL_NAMES = ["logistic_weighted", "network_monotone", "monotone_trees", "random_forest"]


@pytest.fixture(scope="module")
def study():
    """The credit-data study with sample weight 1 for defaults and 3 for other loans."""
    unweighted_study = xh.load_study("credit-data")
    loans = unweighted_study.loans
    weights = pd.Series(np.where(loans.y, 1.0, 3.0), index=loans.y.index)
    return unweighted_study.model_copy(update={"loans": replace(loans, weights=weights)})


@pytest.fixture(scope="module")
def models(study):
    return xh.fit_models(study, [*MODEL_NAMES, "network_raw"])


@pytest.fixture(scope="module")
def applicants(study):
    return study.split().test.X[:300]


def test_reference_applicants_selects_expected_rows_with_study_weights(study, models):
    model = models["logistic_weighted"]
    train = study.split().train
    all_applicants = xh.reference_applicants(model, study, method="all")
    np.testing.assert_array_equal(xh.group_weights(all_applicants), train.weights)

    near_cutoff = xh.reference_applicants(model, study)
    assert xh.group_weights(near_cutoff).sum() == pytest.approx(train.weights.sum() / 10, abs=3)
    probabilities = xh.risk(model, train.X)
    min_probability = probabilities[near_cutoff.index].min()
    is_in_range = probabilities.between(min_probability, xh.cutoff(model, study))
    assert set(probabilities.index[is_in_range]) == set(near_cutoff.index)

    subset = pd.concat([near_cutoff[5:9], near_cutoff[:2]])
    np.testing.assert_array_equal(xh.group_weights(subset), train.weights[subset.index])
    assert len(xh.reference_applicants(model, study, rows=7)) == 7


def test_explain_rejects_misaligned_negative_and_all_zero_weights(study, models):
    model = models["logistic_weighted"]
    background = xh.reference_applicants(model, study)
    X = background[:6]
    with pytest.raises(xh.InputError, match="row labels"):
        xh.explain(model, X, background.reset_index(drop=True))
    with pytest.raises(xh.InputError, match="finite weight"):
        xh.explain(model, X, X, weights=[1, 1, 1, 1, 1, -1])
    with pytest.raises(xh.InputError, match="at least one positive weight"):
        xh.explain(model, X, X, weights=np.zeros(6))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_attributions_equal_weighted_mean_over_single_row_backgrounds(
    study, models, applicants, model_name
):
    model = models[model_name]
    X = applicants[:3]
    background = study.split().train.take(slice(5))
    values_by_row = []
    for index in range(5):
        values_by_row.append(compute_attributions(model, X, background.X[index : index + 1]).values)

    weights = [0, 1, 2, 3, 9]
    values = compute_attributions(model, X, background.X, weights=weights).values
    expected = np.average(values_by_row, axis=0, weights=weights)
    np.testing.assert_allclose(values, expected, atol=1e-4)

    values = compute_attributions(model, X, background).values
    expected = np.average(values_by_row, axis=0, weights=background.weights)
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize("reference_method", ["cutoff", "all"])
@pytest.mark.parametrize("model_name", ["network_monotone", "network_raw"])
def test_coreset_error_is_small_and_consistent_with_reported_error(
    study, models, model_name, reference_method
):
    model = models[model_name]
    background = xh.reference_applicants(model, study, reference_method)
    X = xh.declined(model, study, 40)
    approximate = compute_attributions(model, X, background)
    exact = compute_attributions(model, X, background, method="exact")
    assert approximate.method == "summary"
    assert exact.method == "exact"
    assert exact.error == 0
    relative_error = np.abs(approximate.values - exact.values).sum() / np.abs(exact.values).sum()
    assert approximate.error / 3 < relative_error < min(3 * approximate.error, 0.005)
    assert approximate.base_value == pytest.approx(exact.base_value)


def test_coreset_is_invariant_to_seed_and_row_order(study, models, applicants):
    model = models["network_monotone"]
    background = xh.reference_applicants(model, study, method="all")
    shuffled_background = background.sample(frac=1, random_state=0)
    values = compute_attributions(model, applicants, shuffled_background, seed=5).values
    expected = compute_attributions(model, applicants, background).values
    np.testing.assert_array_equal(values, expected)


def test_coreset_is_loaded_from_disk_cache(study, models, applicants, monkeypatch, tmp_path):
    monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path))
    model = models["network_monotone"]
    background = study.split().train
    explainer_factory._explainer_cache.clear()
    expected = compute_attributions(model, applicants, background).values

    explainer_factory._explainer_cache.clear()
    monkeypatch.setattr(coreset, "build_coreset", lambda _: pytest.fail("coreset was rebuilt"))
    values = compute_attributions(model, applicants, background).values
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_deserialized_explainer_is_bitwise_identical_for_batches_and_single_rows(
    study, models, applicants, model_name
):
    model = models[model_name]
    background = study.split().train
    inputs = adapt_model(model).encode(applicants).to_numpy()
    serialized = json.dumps(build_explainer(model, background).to_dict(), allow_nan=False)
    explainer = deserialize_explainer(json.loads(serialized))

    values = explainer.compute_shapley_values(inputs)
    outputs = explainer.compute_output(inputs)
    expected = compute_attributions(model, applicants, background).values
    np.testing.assert_array_equal(values, expected)
    np.testing.assert_allclose(explainer.base_value + values.sum(axis=1), outputs, atol=1e-9)
    for index in (0, 150, 299):
        np.testing.assert_array_equal(
            explainer.compute_shapley_values(inputs[[index]])[0], values[index]
        )
        assert explainer.compute_output(inputs[[index]])[0] == outputs[index]


@pytest.mark.parametrize("key", ["rights", "columns", "ends", "groups"])
def test_deserialize_explainer_rejects_out_of_range_indices(study, models, key):
    serialized = build_explainer(models["monotone_trees"], study.split().train).to_dict()
    serialized[key][0] = 10**6
    with pytest.raises(xh.InputError, match=f"'{key}' contains the out-of-range value"):
        deserialize_explainer(serialized)


def test_explainer_modules_do_not_import_modelling_libraries():
    code = (
        "import sys;"
        "import xaihelpers.attribution.trees.ensemble;"
        "import xaihelpers.attribution.network.exact.explainer;"
        "print(*sys.modules)"
    )
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "keras", "shap", "xgboost", "scipy.optimize"} & set(imported_modules)


def test_deep_forest_matches_shap_tree_explainer_with_and_without_partitioning(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(50, size=(2000, 30)).astype(float)
    forest = RandomForestClassifier(4, random_state=0).fit(X, rng.random(2000) < 0.3)
    assert max(tree.get_depth() for tree in forest) > 22
    masker = shap.maskers.Independent(X, max_samples=len(X))
    expected = shap.TreeExplainer(forest, masker).shap_values(X[:5])[..., 1]
    for max_leaves in (10**6, 500):
        monkeypatch.setattr(explainer_factory, "MAX_LEAVES_PER_PARTITION", max_leaves)
        result = compute_attributions(forest, X[:5], X)
        assert result.method == "exact"
        np.testing.assert_allclose(result.values, expected, atol=1e-6)
