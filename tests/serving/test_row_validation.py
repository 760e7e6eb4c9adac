import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("value", "expected_cause"),
    [
        (np.inf, "is infinite"),
        (-np.inf, "is infinite"),
        (-5000, "is -5,000, where most of the loans' values ran from 1,"),
        (50_000_000, "is 50,000,000"),
        (12.5, "is 12.5"),
        (np.nan, "is missing"),
    ],
)
def test_decide_refers_invalid_row_and_leaves_other_rows_unchanged(
    scorecard, applicants, value, expected_cause
):
    expected = scorecard.decide(applicants)
    applicants["loan"] = applicants.loan.mask(applicants.index == 1, value)
    for row_count in (400, 2):
        table = scorecard.decide(applicants.head(row_count))
        pd.testing.assert_frame_equal(table.drop(1), expected.head(row_count).drop(1))
        invalid_row = table.loc[1]
        assert invalid_row.decision == "referred"
        assert f"Loan amount (loan) {expected_cause}" in invalid_row.referred_because
        assert invalid_row[["probability_of_default", "points"]].isna().all()
        assert not invalid_row.reason_1
    assert scorecard.decide(applicants.loc[1]).referred_because[0] == invalid_row.referred_because


@pytest.mark.parametrize(
    "overrides",
    [{"ratio": None}, {"late": -9}, {"loan": 60_000}, {"late": 12}],
    ids=["missing_in_training", "special_code", "high_loan", "high_count"],
)
def test_decide_does_not_refer_valid_edge_values(scorecard, applicants, overrides):
    applicant = applicants.iloc[0].to_dict()
    assert scorecard.decide(applicant | overrides).decision[0] != "referred"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ratio", 0.35),
        ("income", 36_000 / 12),
        ("income", 60_000 * 12),
        ("loan", 10_000 * 12),
        ("late", 0.02),
    ],
)
def test_decide_refers_row_with_unit_error(scorecard, applicants, name, value):
    applicants = applicants.astype({name: float})
    applicants.loc[0, name] = value
    table = scorecard.decide(applicants)
    assert table.index[table.decision == "referred"].tolist() == [0]
    assert f"({name}) is " in table.referred_because[0]
    assert table.referred_because[0].endswith("check its unit")
    pd.testing.assert_frame_equal(scorecard.decide(applicants.loc[0].to_dict()), table.head(1))
    assert scorecard.decide(applicants.loc[0], accept=name).decision[0] != "referred"


def test_decide_scores_outlier_that_matches_no_unit_conversion_factor(scorecard, applicants):
    applicant = applicants.iloc[0].to_dict()
    # 0.1 times 12 is a typical count, and no factor converts 1e-9 to one.
    assert scorecard.decide(applicant | {"late": 0.1}).decision[0] == "referred"
    assert scorecard.decide(applicant | {"late": 1e-9}).decision[0] != "referred"


def test_decide_has_low_referral_rate_on_valid_rows(scorecard, loan_factory):
    assert (scorecard.decide(loan_factory(10_000, 3)).decision == "referred").mean() < 0.005


def test_decide_refers_row_with_all_features_missing(scorecard, applicants):
    table = scorecard.decide(dict.fromkeys(applicants.columns))
    assert table.referred_because[0] == "Every feature is missing"
