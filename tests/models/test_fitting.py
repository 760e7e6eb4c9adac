"""Tests of fitting with sample weights, borrower IDs and the disk cache."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

import xaihelpers as xh
from xaihelpers.data.schema import Feature
from xaihelpers.features.encoders import RawEncoder

LOGISTIC_MODELS = ["logistic_raw", "logistic_weighted", "logistic_woe", "logistic_monotone"]
FEATURES = {
    "debt": Feature(direction="higher_risk"),
    "late": Feature(special_codes={-9: "no record"}),
    "job": Feature(kind="categorical"),
    "noise": Feature(),
}


def make_loans(row_count, seed=0, intercept=-1.5):
    rng = np.random.default_rng(seed)
    debt = rng.normal(size=row_count)
    late = rng.poisson(1, row_count)
    job = rng.integers(4, size=row_count)
    log_odds = intercept + 0.8 * debt + 0.3 * (late - 1) + 0.3 * (job - 1.5)
    y = rng.random(row_count) < expit(log_odds)
    X = pd.DataFrame(
        {
            "debt": np.where(rng.random(row_count) < 0.05, np.nan, debt),
            "late": np.where(rng.random(row_count) < 0.05, -9.0, late),
            "job": np.array(list("abcd"))[job],
            "noise": rng.normal(size=row_count),
        }
    )
    return xh.Loans(X, pd.Series(y.astype(int)), X[[]])


@pytest.fixture(scope="module")
def study():
    return xh.load_study("simulated:500").model_copy(update={"features": FEATURES})


@settings(max_examples=6)
@given(st.integers(0, 1000), st.integers(100, 800))
def test_integer_weights_are_equivalent_to_repeated_rows(study, seed, row_count):
    loans = make_loans(row_count, seed)
    weights = np.random.default_rng(seed).integers(0, 4, row_count)
    repeated = loans.take(np.repeat(np.arange(row_count), weights))

    weighted_encoder = xh.woe_encoder(study).fit(loans.X, loans.y, weights)
    repeated_encoder = xh.woe_encoder(study).fit(repeated.X, repeated.y)
    for name, expected in repeated_encoder.tables_.items():
        pd.testing.assert_frame_equal(weighted_encoder.bin_table(name), expected, check_dtype=False)
    for name in LOGISTIC_MODELS:
        weighted_model = xh.make_model(name, study).fit(loans.X, loans.y, sample_weight=weights)
        repeated_model = xh.make_model(name, study).fit(repeated.X, repeated.y)
        expected = xh.risk(repeated_model, loans.X)
        np.testing.assert_allclose(xh.risk(weighted_model, loans.X), expected, atol=1e-6)


@pytest.mark.parametrize("name", xh.MODEL_LABELS)
def test_predictions_are_invariant_to_weight_scale(study, name):
    loans = make_loans(500)

    def predict_with_weight(weight):
        weighted_loans = replace(loans, weights=pd.Series(weight, index=loans.y.index))
        return xh.risk(xh.fit(xh.make_model(name, study), weighted_loans), loans.X)

    np.testing.assert_allclose(predict_with_weight(1000.0), predict_with_weight(1.0), atol=1e-4)


@pytest.mark.parametrize("name", [*LOGISTIC_MODELS, "network_monotone", "external"])
def test_predictions_are_invariant_to_duplicated_loans_of_a_borrower(study, name):
    loans = make_loans(500)
    loans_with_borrowers = replace(loans, borrowers=loans.y.index.to_series())
    duplicated_loans = loans_with_borrowers.take(np.repeat(np.arange(500), 4))
    if name == "external":
        estimator = make_pipeline(xh.woe_encoder(study), LogisticRegression(tol=1e-9))
    else:
        estimator = xh.make_model(name, study)
    expected = xh.risk(xh.fit(estimator, loans), loans.X)
    actual = xh.risk(xh.fit(estimator, duplicated_loans), loans.X)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", xh.MODEL_LABELS)
def test_weighted_fit_on_undersampled_loans_predicts_population_default_rate(study, name):
    population = make_loans(30_000, intercept=-3.5)
    test = make_loans(5000, seed=1, intercept=-3.5)
    sample = population.take((population.y == 1) | (population.y.index % 20 == 0))
    train = replace(sample, weights=20.0 - 19 * sample.y)
    model = xh.fit(xh.make_model(name, study), train)
    assert xh.risk(model, test.X).mean() == pytest.approx(population.default_rate, rel=0.1)


def test_cache_key_includes_weights_and_borrowers(study, tmp_path, monkeypatch):
    loans = make_loans(500)
    estimator = xh.make_model("logistic_woe", study)
    samples = [
        loans,
        replace(loans, weights=2.0 - loans.y),
        replace(loans, borrowers=loans.y.index.to_series() // 2),
    ]
    expected = [xh.fingerprint(xh.fit(estimator, sample)) for sample in samples]
    monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path))
    assert [xh.fingerprint(xh.fit(estimator, sample)) for sample in samples] == expected
    assert len(set(expected)) == 3


def test_pipelines_share_cached_encoder(study, tmp_path, monkeypatch):
    loans = make_loans(500)
    estimator = xh.make_model("logistic_weighted", study)
    expected = xh.fingerprint(xh.fit(estimator, loans))
    monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path))
    xh.fit(xh.make_model("logistic_raw", study), loans)
    with patch.object(RawEncoder, "fit", side_effect=AssertionError("Expected a cache hit.")):
        assert xh.fingerprint(xh.fit(estimator, loans)) == expected


def test_fit_rejects_weights_for_classifier_without_sample_weight(study):
    loans = make_loans(200)
    estimator = make_pipeline(xh.woe_encoder(study), KNeighborsClassifier())
    xh.fit(estimator, loans)
    with pytest.raises(xh.InputError, match="KNeighborsClassifier"):
        xh.fit(estimator, replace(loans, weights=2.0 - loans.y))


def test_fit_of_external_pipeline_matches_pipeline_fit_with_active_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path))
    loans = make_loans(300)
    estimator = make_pipeline(
        FunctionTransformer(lambda X: X[["job"]]),
        "passthrough",
        TargetEncoder(cv=StratifiedKFold(3)),
        LogisticRegression(),
    )
    assert xh.fit(estimator, loans)[-1].coef_ == estimator.fit(loans.X, loans.y)[-1].coef_
