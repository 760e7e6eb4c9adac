from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import xaihelpers as xh
from xaihelpers.stability.explainers import run_explainers
from xaihelpers.stability.study_models import build_numeric_task

BUILT_IN_MODELS = ["logistic_raw", "network_weighted", "network_monotone", "boosted_trees"]


def make_numeric_pipeline(estimator):
    numeric_columns = make_column_selector(dtype_include="number")
    return make_pipeline(make_column_transformer((SimpleImputer(), numeric_columns)), estimator)


EXTERNAL_MODELS = {
    "native categories": HistGradientBoostingClassifier(max_iter=5),
    "dart": make_numeric_pipeline(XGBClassifier(n_estimators=5, rate_drop=0.3, n_jobs=1)),
    "zero as missing": make_numeric_pipeline(XGBClassifier(n_estimators=5, missing=0, n_jobs=1)),
}


@pytest.fixture(scope="module")
def study():
    """A study with missing values and categorical features."""
    return xh.load_study("credit-data")


@pytest.mark.parametrize("name", [*BUILT_IN_MODELS, *EXTERNAL_MODELS])
def test_numeric_task_preserves_predictions_and_shap_additivity(study, name):
    train, validation, test = study.split()
    estimator = xh.make_model(name, study) if name in BUILT_IN_MODELS else EXTERNAL_MODELS[name]
    model = xh.fit(estimator, train)
    X = test.X[test.X.isna().any(axis=1)].head(4)
    calibration = validation.sample(40)
    scorers, task = build_numeric_task(
        {name: model}, X.iloc[:, ::-1], calibration, lime_samples=200, shap_evaluations=50
    )
    attributions = run_explainers(scorers, task, seed=0)

    expected_pd = xh.risk(model, X).to_numpy()
    np.testing.assert_allclose(attributions[name, "prediction"][:, 0], expected_pd, atol=1e-6)
    shap_values = attributions[name, "shap"]
    assert shap_values.shape == (4, len(study.features))
    base_value = xh.risk(model, calibration.X).mean()
    np.testing.assert_allclose(shap_values.sum(axis=1), expected_pd - base_value, atol=1e-6)


def test_shap_background_and_calibration_use_sample_weights(study):
    train, validation, test = study.split()
    model = xh.fit(xh.make_model("logistic_woe", study), train)
    calibration = replace(validation, weights=1 + 99.0 * validation.y)
    scorers, task = build_numeric_task(
        {"model": model}, test.X.head(1), calibration, shap_background=len(validation)
    )
    attributions = run_explainers(scorers, task, seed=0)

    base_value = attributions["model", "prediction"].item() - attributions["model", "shap"].sum()
    weighted_mean_pd = xh.mean(xh.risk(model, calibration.X), calibration).value
    assert base_value == pytest.approx(weighted_mean_pd, abs=0.03)
    assert attributions["model", "prediction_calibrated"].item() > 0.7
