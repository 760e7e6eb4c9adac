import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

import xaihelpers as xh
from xaihelpers.features.weighted_target import WeightedTarget
from xaihelpers.models.logistic import compute_class_weight_ratio

HMEQ_STUDY_PATH = Path(__file__).parents[2] / "book/studies/hmeq.yml"
CLASS_WEIGHTED_MODELS = {"logistic_weighted", "network_weighted"}


@pytest.fixture(scope="module")
def study():
    return xh.load_study("credit-data")


@pytest.fixture(scope="module", params=list(xh.MODEL_LABELS))
def model_name(request):
    return request.param


@pytest.fixture(scope="module")
def model(model_name, study):
    train = study.split().train
    return xh.make_model(model_name, study).fit(train.X, train.y)


def test_make_model_rejects_unknown_name(study):
    with pytest.raises(xh.InputError, match=r"Unknown model 'monotone'.*logistic_raw"):
        xh.make_model("monotone", study)


def test_unpickled_and_refitted_models_give_identical_predictions(model_name, model, study):
    train, _, test = study.split()
    expected = xh.risk(model, test.X)
    unpickled_model = pickle.loads(pickle.dumps(model))
    refitted_model = xh.fit(xh.make_model(model_name, study), train)
    pd.testing.assert_series_equal(xh.risk(unpickled_model, test.X), expected, check_exact=True)
    pd.testing.assert_series_equal(xh.risk(refitted_model, test.X), expected, check_exact=True)


def test_predictions_are_invariant_to_order_index_and_batch(model, study):
    X = study.split().test.X.head(50)
    expected = xh.risk(model, X).to_numpy()
    X_reversed = X.iloc[::-1, ::-1].assign(extra="x").set_axis([7] * len(X))
    reversed_predictions = xh.risk(model, X_reversed)
    assert reversed_predictions.index.equals(X_reversed.index)
    np.testing.assert_allclose(reversed_predictions[::-1], expected, atol=1e-12)
    single_row = pd.DataFrame([X.iloc[3].to_dict()])
    assert xh.risk(model, single_row).iloc[0] == pytest.approx(expected[3], abs=1e-12)


def test_risk_rejects_input_with_missing_column(model, study):
    X = study.split().test.X.drop(columns="Income")
    with pytest.raises(xh.InputError, match="'Income'"):
        xh.risk(model, X)


def test_non_finite_values_and_unknown_category_give_valid_probabilities(model, study):
    X = study.split().test.X.head(3).assign(Amount=[np.inf, -np.inf, np.nan], Job="astronaut")
    assert xh.risk(model, X).between(0, 1).all()


def test_mean_pd_matches_default_rate_with_and_without_class_weights(model_name, model, study):
    train = study.split().train
    default_rate = train.y.mean()
    assert xh.risk(model, train.X).mean() == pytest.approx(default_rate, abs=0.015)
    is_score_inflated = model.predict_proba(train.X)[:, 1].mean() > default_rate + 0.1
    assert is_score_inflated == (model_name in CLASS_WEIGHTED_MODELS)


def test_permuting_feature_changes_only_its_encoded_inputs(model, study):
    X = study.split().test.X
    X_permuted = X.assign(Income=X.Income.to_numpy()[::-1])
    is_changed = (model[:-1].transform(X) != model[:-1].transform(X_permuted)).any()
    assert set(np.array(xh.input_features(model))[is_changed]) == {"Income"}


def test_balanced_class_weights_match_case_study():
    y = np.repeat([0, 1], [102_739, 17_261])
    ratio = compute_class_weight_ratio("balanced", WeightedTarget(y))
    assert round(ratio, 2) == 5.95 == round(3.476 / 0.584, 2)
    network = xh.make_model("network_weighted", xh.load_study("simulated:1000"))[-1]
    weights = compute_sample_weight(network.class_weight, y)
    assert weights[[0, -1]].round(3).tolist() == [0.584, 3.476]


def test_to_keras_reproduces_network_predictions(study):
    train = study.split().train
    model = xh.fit(xh.make_model("network_raw", study), train)
    inputs = model[:-1].transform(train.X).to_numpy()
    keras_outputs = model[-1].to_keras()(inputs)
    np.testing.assert_allclose(np.ravel(keras_outputs), xh.risk(model, train.X), atol=1e-5)


@pytest.mark.parametrize(("source", "margin"), [("taiwan", -0.005), (HMEQ_STUDY_PATH, 0.02)])
def test_scorecard_auc_is_not_inferior_to_optbinning(source, margin, data_dir):
    from optbinning import BinningProcess

    study = xh.load_study(source)
    train, _, test = study.split()
    scorecard = xh.fit(xh.make_model("logistic_woe", study), train)
    object_dtypes = dict.fromkeys(train.X.select_dtypes("category"), object)
    baseline = make_pipeline(BinningProcess(list(train.X)), LogisticRegression(max_iter=1000))
    baseline.fit(train.X.astype(object_dtypes), train.y)
    baseline_pd = baseline.predict_proba(test.X.astype(object_dtypes))[:, 1]
    assert xh.difference(test.y, xh.risk(scorecard, test.X), baseline_pd).value >= margin
