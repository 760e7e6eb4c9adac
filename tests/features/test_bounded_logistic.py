import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import xaihelpers as xh
from xaihelpers.features.bounded_logistic import fit_bounded_logistic

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5)) + rng.normal(size=(500, 1))
    y = rng.random(500) < expit(X @ [1, -1.5, 0.3, 0, 0] - 1)
    return X, y, rng.integers(1, 4, 500)


@pytest.mark.parametrize("sign", [1, -1])
def test_fit_satisfies_optimality_conditions(data, sign):
    X, y, weights = data
    coefficients, intercept, _ = fit_bounded_logistic(
        X, y, weights, sign, l1_penalty=3, l2_penalty=2
    )
    residuals = weights * (expit(X @ coefficients + intercept) - y)
    gradient = residuals @ X + 3 * sign + 2 * coefficients
    is_active = coefficients != 0
    assert 0 < is_active.sum() < 5
    assert (sign * coefficients >= 0).all()
    np.testing.assert_allclose([residuals.sum(), *gradient[is_active]], 0, atol=1e-4)
    assert (sign * gradient[~is_active] > 0).all()


def test_fit_matches_scikit_learn_on_unscaled_inputs_with_inactive_bounds(data):
    X, y, weights = data
    X = X[:, :2] * [1e4, -1e-2] + [1e6, 0]
    reference = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    expected = reference.fit((X - X.mean(axis=0)) / X.std(axis=0), y, weights).coef_[0]
    result = fit_bounded_logistic(X, y, weights, sign=1)
    np.testing.assert_allclose(result.coefficients * X.std(axis=0), expected, rtol=1e-6)


def test_fit_does_not_depend_on_row_order(data):
    expected = fit_bounded_logistic(*data, sign=1).coefficients
    actual = fit_bounded_logistic(*(array[::-1] for array in data), sign=1).coefficients
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


@pytest.mark.parametrize("sign", [1, -1])
def test_constant_inputs_have_zero_coefficients(data, sign):
    _, y, weights = data
    result = fit_bounded_logistic(np.full((500, 2), 0.1), y, weights, sign)
    assert result.coefficients.tolist() == [0, 0]
    assert result.intercept == pytest.approx(logit(np.average(y, weights=weights)))


def test_reaching_max_iter_warns(data):
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 iterations"):
        xh.SignedLogistic(max_iter=1).fit(*data)


@pytest.mark.parametrize("parameter", ["sign", "C"])
def test_invalid_parameter_raises_error_with_parameter_name(data, parameter):
    with pytest.raises(xh.InputError, match=f"`{parameter}` must be .*, got 0"):
        xh.SignedLogistic(**{parameter: 0}).fit(*data)
