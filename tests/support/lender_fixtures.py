"""Fixtures for a synthetic loan portfolio, its study and its frozen scorecard."""

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: status
bad: lost
id: ref
date: applied
features:
  ratio: {label: Debt to income, direction: higher_risk, change: {direction: down, min: 5}}
  income: {label: Yearly income, direction: lower_risk, reason: {code: R01, text: Income}}
  loan: {label: Loan amount, direction: higher_risk, change: {direction: down}}
  late:
    label: Late payments
    direction: higher_risk
    special_codes: {-9: no record}
    code_reasons: {-9: {code: R09, text: No credit record}}
  searches:
    label: Searches
    special_codes: {-9: no record}
    code_reasons: {-9: {code: R09, text: No credit record}}
  job: {label: Job, kind: categorical, values: {se: self-employed}}
"""


def make_loans(row_count, seed):
    """Generate synthetic loans in which a missing `ratio` is the strongest predictor of default."""
    rng = np.random.default_rng(seed)
    latent_risk = rng.normal(size=row_count)
    has_no_record = rng.random(row_count) < 0.05
    is_ratio_missing = rng.random(row_count) < 0.2 / (1 + np.exp(-2 * latent_risk))
    day_offsets = pd.to_timedelta(rng.integers(0, 120, row_count), "D")
    loans = pd.DataFrame(
        {
            "ref": [f"ref-{seed}-{index}" for index in range(row_count)],
            "applied": pd.Timestamp("2020-01-01") + day_offsets,
            "ratio": np.where(is_ratio_missing, np.nan, rng.uniform(2, 60, row_count).round(1)),
            "income": np.exp(10.5 - 0.3 * latent_risk + rng.normal(0, 0.4, row_count)).round(),
            "loan": 100 * rng.integers(10, 400, row_count),
            "late": np.where(has_no_record, -9, rng.poisson(np.exp(latent_risk / 2 - 1))),
            "searches": np.where(has_no_record, -9, rng.poisson(2, row_count)),
            "job": rng.choice(["Sales", "Office", "se"], row_count),
        }
    )
    log_odds = loans.ratio.fillna(100) / 25 - np.log(loans.income / 36_000) + loans.loan / 30_000
    log_odds += np.where(has_no_record, 1.5, loans.late / 2) + (loans.job == "Sales") / 2 - 4.5
    is_default = log_odds + rng.logistic(size=row_count) > 0
    return loans.assign(status=np.where(is_default, "lost", "paid"))


@pytest.fixture(scope="session")
def loan_factory():
    """Return `make_loans`, which generates `row_count` synthetic loans from `seed`."""
    return make_loans


@pytest.fixture(scope="session")
def study_factory(tmp_path_factory):
    """Factory that writes `loans` and a study file to a temporary directory and loads the study."""

    def create_study(loans, study_yaml=STUDY_YAML, extra_yaml=""):
        directory = tmp_path_factory.mktemp("study")
        loans.to_csv(directory / "loans.csv", index=False)
        (directory / "study.yml").write_text(study_yaml + extra_yaml)
        return xh.load_study(directory / "study.yml")

    return create_study


@pytest.fixture(scope="session")
def lender(study_factory):
    """Study of 3,000 synthetic loans."""
    return study_factory(make_loans(3_000, 0))


@pytest.fixture(scope="session")
def scorecard(lender):
    """Frozen `logistic_woe` model of the `lender` study."""
    return xh.freeze(lender)


@pytest.fixture
def applicants():
    """DataFrame of 400 synthetic applicants, without the target and date columns."""
    return make_loans(400, 1).drop(columns=["status", "applied"])
