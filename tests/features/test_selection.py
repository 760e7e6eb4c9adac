import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xaihelpers as xh


@pytest.fixture(scope="module")
def synthetic_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.normal(size=(20_000, 4)), columns=["strong", "medium", "noise", "constant"]
    )
    X["constant"] = 1.0
    return X, (rng.random(len(X)) < expit(1.5 * X.strong + 0.6 * X.medium - 2)).astype(int)


def test_iv_selector_applies_floor_and_ceiling_and_reports_iv_bands(synthetic_data):
    X, y = synthetic_data
    encoder = xh.WOEEncoder().fit(X, y)
    woe = encoder.transform(X)
    selector = xh.IVSelector().fit(woe, y)
    assert list(selector.transform(woe)) == ["strong", "medium"]
    assert selector.report_.band["strong"] == "suspicious"
    assert selector.report_.iv.to_dict() == pytest.approx(encoder.iv_.to_dict())
    assert xh.IVSelector(ceiling=0.6).fit(woe, y).kept_ == ["medium"]
    assert xh.IVSelector(floor=99).fit(woe, y).kept_ == ["strong"]


def test_l1_selector_selects_informative_features(synthetic_data):
    X, y = synthetic_data
    assert xh.L1Selector().fit(X - X.mean(), y).kept_ == ["strong", "medium"]


def test_l1_selector_selects_duplicate_columns_in_any_column_order(synthetic_data):
    X, y = synthetic_data
    X = X.assign(duplicate=X.medium)
    for columns in (X.columns, X.columns[::-1]):
        assert set(xh.L1Selector().fit(X[columns], y).kept_) == {"strong", "medium", "duplicate"}


@pytest.mark.filterwarnings("error")
def test_fit_l1_satisfies_optimality_conditions(synthetic_data):
    X, y = synthetic_data
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    model = xh.fit_l1(X, y, 0.01, weights)
    coefficients = model.coef_[0]
    gradient = (weights * (model.predict_proba(X)[:, 1] - y)) @ X / weights.sum()
    is_active = coefficients != 0
    assert is_active.tolist() == [True, True, False, False]
    expected_gradient = -0.01 * np.sign(coefficients[is_active])
    np.testing.assert_allclose(gradient[is_active], expected_gradient, rtol=1e-5)
    assert (gradient[~is_active].abs() < 0.01).all()


def test_strongest_penalty_returns_largest_penalty_within_tolerance():
    auc = pd.Series({1.0: 0.70, 0.1: 0.799, 0.01: 0.80, 0.001: 0.80})
    assert xh.strongest_penalty(auc) == 0.1
    assert xh.strongest_penalty(auc, tolerance=0) == 0.01
