import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import xaihelpers as xh
from xaihelpers.data.loans import Loans
from xaihelpers.evaluation import odds_ratios
from xaihelpers.models.logistic import SignedLogistic

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def fit_odds_ratios(X, y, C=np.inf, **parameters):
    model = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10, **parameters)
    return xh.odds_ratios(model.fit(X, y), X, y)


def make_dataset(row_count=2000, seed=0):
    """Return features `a` and `b`, and a binary target that depends only on `a`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    y = (rng.random(row_count) < expit(-2.5 + 0.8 * X.a)).astype(int)
    return X, y


def compute_statsmodels_errors(X, y, **fit_options):
    return sm.Logit(y, sm.add_constant(X)).fit(disp=False, **fit_options).bse


def test_odds_ratio_matches_two_by_two_contingency_table():
    # The default rate is 30 of 100 with the flag, and 20 of 200 without it.
    counts = [30, 70, 20, 180]
    X = pd.DataFrame({"flag": np.repeat([1, 1, 0, 0], counts)})
    y = np.repeat([1, 0, 1, 0], counts)
    row = fit_odds_ratios(X, y).loc["flag"]

    expected_ratio = (30 / 70) / (20 / 180)
    expected_error = (1 / 30 + 1 / 70 + 1 / 20 + 1 / 180) ** 0.5
    margin = 1.96 * expected_error
    assert row.standard_error == pytest.approx(expected_error)
    assert row.odds_ratio == pytest.approx(expected_ratio * np.exp([0, -margin, margin]), rel=1e-4)


def test_coefficients_and_standard_errors_match_molnar_cervical_cancer_table(data_dir):
    patients = pd.read_csv(data_dir / "cervical.csv", na_values="?")
    feature_names = [
        "Hormonal Contraceptives",
        "Smokes",
        "Num of pregnancies",
        "STDs: Number of diagnosis",
        "IUD",
    ]
    X = patients[feature_names]
    table = fit_odds_ratios(X.fillna(X.mode().iloc[0]), patients.Biopsy).round(2)
    assert list(table.weight) == [-2.91, -0.12, 0.26, 0.04, 0.82, 0.62]
    assert list(table.standard_error) == [0.32, 0.30, 0.37, 0.10, 0.33, 0.40]


def test_standard_errors_match_statsmodels_with_chunking_and_rescaled_input(monkeypatch):
    monkeypatch.setattr(odds_ratios, "CHUNK_ROWS", 300)
    X, y = make_dataset()
    expected = compute_statsmodels_errors(X, y)
    table = fit_odds_ratios(X * [1e6, 1], y)
    np.testing.assert_allclose(table.standard_error * [1, 1e6, 1], expected, rtol=1e-5)


def test_class_weighted_standard_error_matches_monte_carlo_standard_deviation():
    coefficients = []
    standard_errors = []
    for seed in range(150):
        row = fit_odds_ratios(*make_dataset(seed=seed), class_weight="balanced").loc["a"]
        coefficients.append(row.weight)
        standard_errors.append(row.standard_error)
    # Treating the class weights as frequency weights would give about half of this value.
    assert np.mean(standard_errors) == pytest.approx(np.std(coefficients), rel=0.15)


def test_standard_errors_match_statsmodels_for_zero_alpha():
    X, y = make_dataset()
    X = X / 100  # Small inputs need large coefficients, which a penalty of C = 1 would shrink.
    model = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, y)
    expected = compute_statsmodels_errors(X, y)
    assert expected["a"] > 5
    np.testing.assert_allclose(xh.odds_ratios(model, X, y).standard_error, expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["newton-cholesky", "liblinear"])
def test_standard_errors_use_cross_validated_penalty(solver):
    X, y = make_dataset()
    model = LogisticRegressionCV(
        Cs=[1e-5, 0.05], cv=3, scoring="neg_log_loss", solver=solver, tol=1e-10
    ).fit(X, y)
    coefficients = np.r_[model.intercept_, model.coef_[0]]
    reference_model = sm.Logit(y, sm.add_constant(X))
    intercept_factor = 1 if solver == "liblinear" else 0
    penalties = np.array([intercept_factor, 1, 1]) / 0.05
    gradient = reference_model.score(coefficients)
    np.testing.assert_allclose(gradient, penalties * coefficients, atol=1e-3)

    covariance = np.linalg.inv(np.diag(penalties) - reference_model.hessian(coefficients))
    expected = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(xh.odds_ratios(model, X, y).standard_error, expected)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_sandwich_errors_match_statsmodels_with_weights_and_borrowers(monkeypatch):
    monkeypatch.setattr(odds_ratios, "CHUNK_ROWS", 300)
    X, y = make_dataset()
    rng = np.random.default_rng(1)
    weights = pd.Series(rng.uniform(1, 9, 2000))
    borrowers = rng.integers(0, 500, 2000)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(X, y, weights)
    glm = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weights)

    weighted_table = xh.odds_ratios(model, X, y, sample_weight=weights)
    robust_fit = glm.fit(cov_type="HC0")
    np.testing.assert_allclose(weighted_table.standard_error, robust_fit.bse, rtol=1e-5)

    loans = Loans(X, y, X[[]], weights=weights, borrowers=pd.Series(borrowers))
    clustered_table = xh.odds_ratios(model, loans)
    clustered_fit = glm.fit(
        cov_type="cluster", cov_kwds={"groups": borrowers, "use_correction": False}
    )
    np.testing.assert_allclose(clustered_table.standard_error, clustered_fit.bse, rtol=1e-5)


def test_standard_errors_are_invariant_to_duplicate_rows_of_one_borrower():
    X, y = make_dataset()
    loans = Loans(X, y, X[[]], borrowers=pd.Series(X.index)).take(np.repeat(X.index, 4))
    model = LogisticRegression(C=np.inf).fit(loans.X, loans.y)
    expected = compute_statsmodels_errors(X, y, cov_type="HC0")
    np.testing.assert_allclose(xh.odds_ratios(model, loans).standard_error, expected, rtol=0.01)


def test_standard_errors_are_invariant_to_weight_scale():
    X, y = make_dataset()
    errors_by_scale = {}
    for scale in (1, 1000):
        loans = Loans(X, y, X[[]], weights=scale * (10.0 - 9 * y))
        model = xh.fit(LogisticRegression(C=0.01, tol=1e-10), loans)
        errors_by_scale[scale] = xh.odds_ratios(model, loans).standard_error
    np.testing.assert_allclose(errors_by_scale[1], errors_by_scale[1000], rtol=1e-5)


def test_coefficient_with_active_sign_constraint_is_excluded_from_covariance():
    X, y = make_dataset()
    X = pd.DataFrame({"lowers_risk": X.b - y / 2, "a": X.a})
    table = xh.odds_ratios(SignedLogistic(sign=1, C=np.inf).fit(X, y), X, y)
    assert list(table.note) == ["", "held at 0", ""]
    expected = compute_statsmodels_errors(X.a, y)
    np.testing.assert_allclose(table.standard_error.dropna(), expected, rtol=1e-4)


def test_input_names_are_preserved_when_pipeline_outputs_arrays():
    X, y = make_dataset()
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert list(xh.odds_ratios(model, X, y).index) == ["(intercept)", "a", "b"]


def test_alpha_is_equivalent_to_inverse_c():
    X, y = make_dataset()
    table = xh.odds_ratios(LogisticRegression(alpha=100, tol=1e-10).fit(X, y), X, y)
    expected = fit_odds_ratios(X, y, C=0.01).standard_error
    np.testing.assert_allclose(table.standard_error, expected, rtol=1e-4)


def test_standard_error_approaches_sqrt_c_under_strong_penalty():
    table = fit_odds_ratios(*make_dataset(), C=1e-6)
    assert table.standard_error["a"] == pytest.approx(1e-3, rel=0.01)


def test_collinear_and_separating_inputs_have_note_and_no_interval():
    X, y = make_dataset()
    expected_error = fit_odds_ratios(X, y, C=1).standard_error["a"]
    separating_flag = ((y == 0) & (X.index < 20)).astype(int)
    X = X.assign(twice_b=2 * X.b, constant=0.0, separating=separating_flag)
    table = fit_odds_ratios(X, y, C=1)

    assert list(table.note) == ["", "", "collinear", "collinear", "collinear", "separates"]
    assert list(table.standard_error.isna()) == list(table.note != "")
    assert table.odds_ratio["separating"].value < 1
    assert np.isnan(table.odds_ratio["separating"].low)
    assert table.standard_error["a"] == pytest.approx(expected_error, rel=0.02)


def test_coefficients_reproduce_pipeline_decision_function():
    study = xh.load_study("simulated:2000")
    train = study.split().train
    model = xh.fit(xh.make_model("logistic_weighted", study), train)
    table = xh.odds_ratios(model, train.X.iloc[:, ::-1], train.y)
    inputs = model[:-1].transform(train.X)
    log_odds = table.weight.iloc[0] + inputs @ table.weight.iloc[1:]
    np.testing.assert_allclose(log_odds, model.decision_function(train.X))


@pytest.mark.parametrize(
    ("model", "row_count", "message"),
    [
        (DecisionTreeClassifier(max_depth=1), 2000, "DecisionTreeClassifier"),
        (LogisticRegression(l1_ratio=1, solver="liblinear"), 2000, "L1"),
        (LogisticRegressionCV(Cs=2, l1_ratios=[1], solver="liblinear"), 2000, "L1"),
        (LogisticRegression(fit_intercept=False), 2000, "fit_intercept"),
        (LogisticRegression(), 10, "y has length 2000, expected 10"),
    ],
)
def test_odds_ratios_rejects_unsupported_model_or_length_mismatch(model, row_count, message):
    X, y = make_dataset()
    with pytest.raises(xh.InputError, match=message):
        xh.odds_ratios(model.fit(X, y), X.head(row_count), y)
