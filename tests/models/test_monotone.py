"""Tests of the monotonic constraints, on training data that violates them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import xaihelpers as xh

MONOTONE_MODELS = ["network_monotone", "logistic_monotone", "monotone_trees"]
FEATURE_NAMES = ["increasing", "decreasing", "u_shaped", "unconstrained"]
FEATURE_VALUES = st.floats(-4, 4) | st.sampled_from([np.nan, -9.0, np.inf, -1e9])
STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
features:
  increasing: {direction: higher_risk, special_codes: [-9]}
  decreasing: {direction: lower_risk, edges: [-1, 0, 1]}
  u_shaped: {direction: u_shaped}
  unconstrained: {direction: unconstrained}
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 4)), columns=FEATURE_NAMES)
    increasing, decreasing, u_shaped, unconstrained = table.to_numpy().T
    oscillation = np.sin(3 * increasing) + np.sin(3 * decreasing) + np.cos(4 * u_shaped)
    trend = 0.5 * (increasing - decreasing + u_shaped**2)
    log_odds = oscillation + trend + increasing * unconstrained - unconstrained - 2
    table["y"] = (rng.random(len(table)) < expit(log_odds)).astype(int)
    # Rows with the special code never default, and rows with a missing value always do.
    table.loc[::20, "increasing"] = -9
    table.loc[::20, "y"] = 0
    table.loc[1::20, "decreasing"] = np.nan
    table.loc[1::20, "y"] = 1

    directory = tmp_path_factory.mktemp("non_monotone")
    table.to_csv(directory / "loans.csv", index=False)
    (directory / "study.yml").write_text(STUDY_YAML)
    study = xh.load_study(directory / "study.yml")
    return xh.fit_models(study, [*MONOTONE_MODELS, "boosted_trees"])


def compute_step_signs(model, applicant, feature):
    """Return the signs of the non-zero changes in PD as `feature` increases along a grid."""
    grid = np.r_[-np.inf, -1e6, np.linspace(-4, 4, 400), 1e6, np.inf]
    changes = np.diff(xh.risk(model, pd.DataFrame(applicant | {feature: grid})))
    return np.sign(changes[np.abs(changes) > 1e-12])


def detect_violations(model, applicant):
    return [
        (compute_step_signs(model, applicant, "increasing") < 0).any(),
        (compute_step_signs(model, applicant, "decreasing") > 0).any(),
        (np.diff(compute_step_signs(model, applicant, "u_shaped")) < 0).any(),
    ]


@pytest.mark.parametrize("name", MONOTONE_MODELS)
@given(st.fixed_dictionaries(dict.fromkeys(FEATURE_NAMES, FEATURE_VALUES)))
def test_monotone_model_has_no_violation_for_any_applicant(models, name, applicant):
    assert not any(detect_violations(models[name], applicant))


def test_special_code_and_missing_value_are_scored_by_their_default_rate(models):
    X = pd.DataFrame({"increasing": [-9, 3, 0, 0], "decreasing": [0, 0, np.nan, 3]})
    X = X.assign(u_shaped=0.0, unconstrained=0.0)
    special_code_pd, high_pd, missing_value_pd, low_pd = xh.risk(models["network_monotone"], X)
    assert special_code_pd < high_pd
    assert missing_value_pd > low_pd


def test_unconstrained_model_violates_every_constraint(models):
    applicant = dict.fromkeys(FEATURE_NAMES, 0.0)
    assert all(detect_violations(models["boosted_trees"], applicant))


@pytest.mark.parametrize("feature", FEATURE_NAMES)
def test_monotone_network_is_not_constant_in_any_feature(models, feature):
    applicant = dict.fromkeys(FEATURE_NAMES, 0.0)
    assert len(compute_step_signs(models["network_monotone"], applicant, feature)) > 0
