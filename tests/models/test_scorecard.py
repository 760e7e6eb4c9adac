"""Tests of the scorecard's sign constraints and monotonic constraints."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import xaihelpers as xh
from xaihelpers.data.schema import Feature

WOE_STEP_SIGNS = {"higher_risk": -1, "lower_risk": 1}


def make_study(features):
    return xh.load_study("credit-data").model_copy(update={"features": features})


def test_scorecard_drops_suppressor_variable_and_enforces_direction():
    rng = np.random.default_rng(0)
    cause, latent, quadratic = rng.normal(size=(3, 5000))
    X = pd.DataFrame({"cause": cause, "suppressor": cause + latent, "quadratic": quadratic})
    log_odds = 1.5 * cause - 0.5 * latent + quadratic + quadratic**2 / 2 - 2
    y = (rng.random(5000) < expit(log_odds)).astype(int)
    study = make_study(
        {"cause": Feature(), "suppressor": Feature(), "quadratic": Feature(direction="higher_risk")}
    )
    unconstrained = make_pipeline(xh.woe_encoder(study), LogisticRegression()).fit(X, y)
    scorecard = xh.make_model("logistic_woe", study).fit(X, y)
    grid = X.iloc[[0] * 50].assign(quadratic=np.linspace(-3, 3, 50))

    assert unconstrained[-1].coef_[0, 1] > 0
    assert np.diff(xh.risk(unconstrained, grid)).min() < 0
    assert scorecard["select"].report_.query("redundant").index.tolist() == ["suppressor"]
    assert (scorecard[-1].coef_ < 0).all()
    pd_changes = np.diff(xh.risk(scorecard, grid))
    assert pd_changes.min() == 0 < pd_changes.max()


@pytest.mark.parametrize("source", ["credit-data", "lending-club", "simulated:2000"])
def test_built_in_scorecards_have_negative_coefficients_and_monotone_woe(source):
    study = xh.load_study(source)
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    assert (model[-1].coef_ < 0).all()
    encoder = model["encode"]
    for name, feature in study.features.items():
        if feature.direction in WOE_STEP_SIGNS:
            woe = encoder.bin_table(name).woe[: encoder.bins_[name].interval_count]
            assert (WOE_STEP_SIGNS[feature.direction] * np.diff(woe) >= 0).all()


@pytest.mark.parametrize("name", xh.MODEL_LABELS)
def test_single_uninformative_feature_predicts_default_rate_without_warnings(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(50, size=1000)})
    y = (np.arange(1000) % 5 == 4).astype(int)
    with warnings.catch_warnings(action="error"):
        model = xh.make_model(name, make_study({"code": Feature(kind="categorical")})).fit(X, y)
    np.testing.assert_allclose(xh.risk(model, X), 0.2, atol=0.015)
