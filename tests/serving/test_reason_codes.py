from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
features:
  ratio: {label: Debt to income}
  months: {label: Months since arrears, special_codes: {-1: never in arrears}}
  job: {label: Job, kind: categorical, values: {se: self-employed}}
"""


@pytest.fixture(scope="module")
def study(study_factory):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "ratio": rng.uniform(0, 60, 3000).round(1),
            "months": rng.integers(-1, 48, 3000),
            "job": rng.choice(["Sales", "se"], 3000),
        }
    )
    latent_risk = loans.ratio / 10 - loans.months / 20 + rng.logistic(size=3000)
    loans["y"] = (latent_risk > 4).astype(int)
    return study_factory(loans, STUDY_YAML)


def test_adverse_reasons_are_sorted_by_attribution_and_exceed_tolerance(study):
    X = pd.DataFrame(
        {"job": ["sales ", "SE", None], "ratio": [np.nan, 41.5, 3200], "months": [-1, 3, 9]},
        index=[7, 7, 2],
    )
    # Columns: ratio, months, job.
    attributions = [[0.9, 0.2, 0.5], [0.0009, -0.4, 0.002], [-1, 0, 0]]
    reasons = xh.adverse_reasons(attributions, X, study)
    assert list(reasons.index) == [7, 7, 2]
    assert reasons.to_numpy().tolist() == [
        ["Debt to income is missing", "Job is Sales", "Months since arrears: never in arrears", ""],
        ["Job is self-employed", "", "", ""],
        ["", "", "", ""],
    ]


def test_reason_text_is_independent_of_category_case_in_other_rows(study):
    X = pd.DataFrame({"ratio": 1.0, "months": 1.0, "job": ["Pilot", "PILOT", "PILOT"]})
    attributions = np.tile([0, 0, 1], (3, 1))
    batch_reasons = xh.adverse_reasons(attributions, X, study, k=1)
    single_row_reasons = xh.adverse_reasons(attributions[:1], X[:1], study, k=1)
    assert batch_reasons.iloc[0, 0] == single_row_reasons.iloc[0, 0] == "Job is pilot"


def test_adverse_reasons_rejects_shape_mismatch(study):
    with pytest.raises(xh.InputError, match=r"shape \(2, 3\), expected \(3, 3\)"):
        xh.adverse_reasons(np.ones((2, 3)), study.loans.X.head(3), study)


def test_adverse_reasons_sums_attributions_of_features_with_same_code(lender):
    X = lender.loans.X.head(3).assign(ratio=41.5, late=[-9, -9, 2], searches=[-9, -9, -9])
    # Columns: ratio, income, loan, late, searches, job.
    attributions = [[0.5, 0.4, 0, 0.3, 0.3, 0], [0.5, 0, 0, 0.6, -0.6, 0], [0, 0, 0, 0.3, 0.2, 0]]
    reasons = xh.adverse_reasons(attributions, X, lender, k=3, codes=True)
    assert reasons.to_numpy().tolist() == [
        ["No credit record", "Debt to income is 41.5", "Income", "R09", "ratio", "R01"],
        ["Debt to income is 41.5", "", "", "ratio", "", ""],
        ["Late payments is 2", "No credit record", "", "late", "R09", ""],
    ]


def test_adverse_reasons_aligns_columns_by_feature_names(study):
    X = study.loans.X.head(1).assign(months=3)
    explanation = SimpleNamespace(values=np.array([[0.5, -1]]), feature_names=["months", "ratio"])
    assert xh.adverse_reasons(explanation, X, study).iloc[0, 0] == "Months since arrears is 3"
