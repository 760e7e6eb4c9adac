"""Integration tests of third-party classifiers with every public function that takes a model."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import xaihelpers as xh
from xaihelpers.attribution import dispatch

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: bad
bad: 1
cutoff: 0.4
features:
  debt load: {direction: higher_risk, change: {direction: down}}
  arrears: {direction: higher_risk}
  income: {direction: lower_risk, change: {direction: up}}
  job: {kind: categorical}
"""
ALL_COLUMNS = ["debt load", "arrears", "income", "job"]
NUMERIC_COLUMNS = ["income", "debt load", "arrears"]
XGBOOST_PARAMS = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
LIGHTGBM_PARAMS = {"n_estimators": 15, "num_leaves": 6, "verbose": -1, "n_jobs": 1}


class NonlinearLogisticRegression(LogisticRegression):
    """A subclass whose ``predict_proba`` is inconsistent with its linear coefficients."""

    def predict_proba(self, X):
        return expit(np.outer(np.tanh(self.decision_function(X)), [-2, 2]))


def build_pipeline(*steps, **transformer_options):
    """Return ``steps`` preceded by one-hot encoding, imputation and scaling."""
    numeric_pipeline = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    transformer = make_column_transformer(
        (OneHotEncoder(), ["job"]), (numeric_pipeline, NUMERIC_COLUMNS), **transformer_options
    )
    return make_pipeline(transformer, *steps)


# Each value is an estimator and the columns to fit it on.
EXTERNAL_MODELS = {
    "logistic_pipeline": (build_pipeline(LogisticRegression()), ALL_COLUMNS),
    "sparse_xgboost_pipeline": (
        build_pipeline(XGBClassifier(**XGBOOST_PARAMS), sparse_threshold=1),
        ALL_COLUMNS,
    ),
    "boosting_pipeline": (build_pipeline(GradientBoostingClassifier(n_estimators=15)), ALL_COLUMNS),
    "polynomial_features": (
        build_pipeline(PolynomialFeatures(), LogisticRegression()),
        ALL_COLUMNS,
    ),
    "overridden_predict_proba": (build_pipeline(NonlinearLogisticRegression()), ALL_COLUMNS),
    "naive_bayes": (build_pipeline(GaussianNB()), ALL_COLUMNS),
    "calibrated_svm": (CalibratedClassifierCV(build_pipeline(LinearSVC()), cv=2), ALL_COLUMNS),
    "grid_search": (GridSearchCV(build_pipeline(LogisticRegression()), {}, cv=2), ALL_COLUMNS),
    "frozen_estimator": (build_pipeline(LogisticRegression()), ALL_COLUMNS),
    "hist_boosting_categorical": (HistGradientBoostingClassifier(max_iter=15), ALL_COLUMNS),
    "hist_boosting_missing": (HistGradientBoostingClassifier(max_iter=15), NUMERIC_COLUMNS),
    "lightgbm_categorical": (LGBMClassifier(**LIGHTGBM_PARAMS), ALL_COLUMNS),
    "lightgbm_missing": (LGBMClassifier(**LIGHTGBM_PARAMS), NUMERIC_COLUMNS),
    "xgboost_categorical": (XGBClassifier(**XGBOOST_PARAMS, enable_categorical=True), ALL_COLUMNS),
    "xgboost_dart": (XGBClassifier(**XGBOOST_PARAMS, rate_drop=0.3), NUMERIC_COLUMNS),
    "xgboost_zero_as_missing": (
        XGBClassifier(**XGBOOST_PARAMS, missing=0),
        ["debt load", "arrears"],
    ),
    "extra_trees_missing": (
        ExtraTreesClassifier(5, min_samples_leaf=9, random_state=0),
        NUMERIC_COLUMNS,
    ),
}


def create_study(directory, loans, study_yaml=STUDY_YAML):
    loans.to_csv(directory / "loans.csv", index=False)
    (directory / "study.yml").write_text(study_yaml)
    return xh.load_study(directory / "study.yml")


@pytest.fixture(scope="module")
def synthetic_loans():
    rng = np.random.default_rng(0)
    row_count = 1000
    loans = pd.DataFrame(
        {
            "debt load": rng.random(row_count).round(2),
            "arrears": rng.poisson(1, row_count),
            "income": rng.normal(size=row_count).round(1),
            "job": rng.choice(list("abc"), row_count),
        }
    )
    job_effect = np.where(loans.job == "b", 2, 0)
    log_odds = 4 * loans["debt load"] + 0.7 * loans.arrears - loans.income + job_effect - 4
    loans["income"] = loans.income.mask(rng.random(row_count) < 0.1)
    loans["bad"] = (rng.random(row_count) < expit(log_odds)).astype(int)
    return loans


@pytest.fixture(scope="module")
def study(synthetic_loans, tmp_path_factory):
    return create_study(tmp_path_factory.mktemp("external_models"), synthetic_loans)


def check_public_functions(model, predict_pd, study, brute_force_frame_shapley):
    """Check scoring, attributions, reason codes, monotonicity and recourse for ``model``.

    :param predict_pd: Returns the model's PD for a DataFrame without using the package.
    """
    X = xh.declined(model, study, 3)
    np.testing.assert_allclose(xh.risk(model, X), predict_pd(X), atol=1e-6)
    assert (predict_pd(X) > xh.cutoff(model, study)).all()

    background = xh.reference_applicants(model, study)
    explanation = xh.explain(model, X, background)

    def score_rows(rows):
        probabilities = predict_pd(rows)
        return logit(probabilities) if explanation.scale == "log-odds" else probabilities

    outputs = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(outputs, score_rows(X), atol=1e-4)

    expected = brute_force_frame_shapley(score_rows, X[:1], background[:2])
    for method, tolerance in [(None, 1e-4), ("permutation", 0.05)]:
        values = xh.explain(model, X[:1], background[:2], method).to_frame()
        np.testing.assert_allclose(values, expected[values.columns], atol=tolerance)

    top_features = explanation.to_frame().idxmax(axis=1)
    first_reasons = xh.adverse_reasons(explanation, X, study).reason_1
    for reason, feature_name in zip(first_reasons, top_features, strict=True):
        assert reason.startswith(study.labels[feature_name])

    verdicts = xh.direction_audit(model, study, applicants=20).verdict
    assert verdicts["debt load"] in ("agrees", "mixed")
    if "job" in explanation.feature_names:
        assert verdicts["job"] == "no expectation"

    changes = xh.actionable_changes(model, study, X)
    is_accepted = changes.summary.accepted
    assert is_accepted.any()
    assert (predict_pd(changes.after[is_accepted]) <= study.cutoff).all()


@pytest.mark.parametrize("model_name", EXTERNAL_MODELS)
def test_public_functions_support_external_model(study, brute_force_frame_shapley, model_name):
    model, columns = EXTERNAL_MODELS[model_name]
    train = study.split().train
    model.fit(train.X[columns], train.y)
    if model_name == "frozen_estimator":
        model = FrozenEstimator(model)

    def predict_pd(X):
        return model.predict_proba(X[columns])[:, 1].astype(float)

    check_public_functions(model, predict_pd, study, brute_force_frame_shapley)


@pytest.mark.parametrize("has_only_dense_layers", [True, False])
def test_public_functions_support_multilayer_keras_model(
    synthetic_loans, tmp_path, brute_force_frame_shapley, has_only_dense_layers
):
    import keras

    numeric_study_yaml = STUDY_YAML.replace("  job: {kind: categorical}\n", "")
    study = create_study(tmp_path, synthetic_loans.dropna(), numeric_study_yaml)
    inputs = keras.Input((3,))
    first_layer = keras.layers.Dense(3, "relu")
    second_layer = keras.layers.Dense(3, "elu")
    output_layer = keras.layers.Dense(1)
    logits = output_layer(second_layer(first_layer(inputs)))
    model = keras.Model(inputs, logits if has_only_dense_layers else keras.ops.sigmoid(logits))
    first_layer.set_weights([np.array([[4, 0, 1], [0.7, 1, 0], [-1, 0, 0]]), np.zeros(3)])
    second_layer.set_weights([np.eye(3) + 0.1, -np.ones(3)])
    output_layer.set_weights([np.array([[1], [0.1], [0.3]]), np.array([-2.5])])

    def predict_pd(X):
        outputs = np.asarray(model(X.to_numpy("float32")), float)[:, 0]
        return expit(outputs) if has_only_dense_layers else outputs

    check_public_functions(model, predict_pd, study, brute_force_frame_shapley)


@pytest.mark.parametrize(
    "model_name",
    [
        "logistic_pipeline",
        "frozen_estimator",
        "boosting_pipeline",
        "hist_boosting_missing",
        "lightgbm_missing",
        "xgboost_dart",
        "extra_trees_missing",
    ],
)
def test_linear_and_tree_models_do_not_use_model_agnostic_methods(study, model_name, monkeypatch):
    model, columns = EXTERNAL_MODELS[model_name]
    train = study.split().train
    model.fit(train.X[columns], train.y)
    monkeypatch.delattr(dispatch, "compute_model_agnostic_attributions")
    assert xh.explain(model, train.X[:2], train).method == "exact"


def test_lightgbm_values_are_exact_for_nan_absent_from_training_data(study, monkeypatch):
    train = study.split().train
    # LightGBM treats NaN as 0 if training had none, so the shift puts splits on both sides of 0.
    X = train.X[["debt load", "arrears"]] - 0.5
    model = LGBMClassifier(**LIGHTGBM_PARAMS).fit(X, train.y)
    applicants = X[:20].assign(**{"debt load": np.nan})
    monkeypatch.delattr(dispatch, "compute_model_agnostic_attributions")
    explanation = xh.explain(model, applicants, X)
    outputs = explanation.base_values + explanation.values.sum(axis=1)
    assert explanation.method == "exact"
    np.testing.assert_allclose(outputs, model.predict(applicants, raw_score=True), atol=1e-9)


def test_risk_and_explain_reject_incompatible_models(study):
    train = study.split().train
    X = train.X[["arrears"]]
    for model, expected_message in [
        (LinearSVC().fit(X, train.y), "LinearSVC has no predict_proba"),
        (LogisticRegression(), "Expected a fitted classifier"),
        (LogisticRegression().fit(X, train.y.map({0: "good", 1: "bad"})), "1 for a default"),
        (LogisticRegression().fit(X.to_numpy(), train.y), "1 unnamed columns, not 4"),
        (LogisticRegression().fit(X.add_suffix("_"), train.y), "absent .* 'arrears_'"),
    ]:
        with pytest.raises(xh.InputError, match=expected_message):
            xh.risk(model, train.X)
        with pytest.raises(xh.InputError, match=expected_message):
            xh.explain(model, train.X, train.X)
