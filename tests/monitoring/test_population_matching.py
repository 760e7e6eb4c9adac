"""Tests that `monitor` compares all labelled rows with a baseline for the same population."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import xaihelpers as xh
from xaihelpers.monitoring.population_matching import compute_implied_auc

PERFORMANCE_CHECKS = ["auc", "defaults", "grade"]
# Each function returns the mask of the rows that have an outcome.
OUTCOME_SELECTIONS = {
    "approved": lambda pd, cutoff: pd <= cutoff,
    "random_declined": lambda pd, cutoff: (pd <= cutoff) | (pd.index % 4 == 0),
    "overrides_near_cutoff": lambda pd, cutoff: pd <= 1.5 * cutoff,
    "stricter_cutoff": lambda pd, cutoff: pd <= 0.7 * cutoff,
    "random_rows": lambda pd, cutoff: pd.index % 2 == 0,
    "declined": lambda pd, cutoff: pd > cutoff,
}


@pytest.fixture(scope="module")
def scored_loans(scorecard, loan_factory):
    """Loans without drift or referrals, with their PDs in the column `pd`."""
    loans = loan_factory(12_000, 7).drop(columns="applied")
    loans["pd"] = scorecard.decide(loans).probability_of_default
    return loans.dropna(subset="pd")


def get_performance_checks(model, loans):
    results = xh.monitor(model, loans)
    return results[results.check.isin(PERFORMANCE_CHECKS)].set_index("check")


def compute_auc(loans):
    return roc_auc_score(loans.status == "lost", loans.pd)


def test_auc_check_uses_all_labelled_rows_if_approval_rate_increases(scorecard, scored_loans):
    is_declined = scored_loans.pd > scorecard.cutoff
    loans = scored_loans[~is_declined | (scored_loans.index % 2 == 0)]
    auc_check = get_performance_checks(scorecard, loans).loc["auc"]
    assert auc_check.subject == "all"
    assert auc_check.rows == len(loans)
    assert auc_check.now == pytest.approx(compute_auc(loans), abs=1e-4)
    assert auc_check.then == pytest.approx(scorecard.baseline.statistics.performance["all"].auc)


def test_auc_check_fails_if_labelled_declined_rows_do_not_default(scorecard, scored_loans):
    status = scored_loans.status.mask(scored_loans.pd > scorecard.cutoff, "paid")
    has_outcome = OUTCOME_SELECTIONS["random_declined"](scored_loans.pd, scorecard.cutoff)
    loans = scored_loans.assign(status=status.where(has_outcome))
    assert get_performance_checks(scorecard, loans).flagged["auc"]


@pytest.mark.parametrize("selection", OUTCOME_SELECTIONS)
def test_baseline_auc_is_adjusted_to_labelled_rows(scorecard, scored_loans, selection):
    has_outcome = OUTCOME_SELECTIONS[selection](scored_loans.pd, scorecard.cutoff)
    loans = scored_loans.assign(status=scored_loans.status.where(has_outcome))
    checks = get_performance_checks(scorecard, loans)
    assert checks.now["auc"] == pytest.approx(compute_auc(loans[has_outcome]), abs=1e-4)
    assert checks.then["auc"] == pytest.approx(checks.now["auc"], abs=0.04)
    assert checks.rows["grade"].sum() == has_outcome.sum()
    assert not checks.flagged.any()


def test_monitor_does_not_flag_lower_auc_of_pd_truncated_sample(scorecard, scored_loans):
    loans = scored_loans[scored_loans.pd <= 1.2 * scorecard.cutoff]
    checks = get_performance_checks(scorecard, loans)
    assert checks.now["auc"] == pytest.approx(compute_auc(loans), abs=1e-4)
    assert checks.now["auc"] < scorecard.baseline.statistics.performance["all"].auc - 0.1
    assert not checks.flagged.any()


def test_implied_auc_matches_auc_of_fractional_targets():
    rng = np.random.default_rng(0)
    scores = rng.random(200).round(1)
    weights = rng.random(200)
    expected = roc_auc_score(
        np.repeat([1, 0], 200),
        np.tile(scores, 2),
        sample_weight=np.r_[weights * scores, weights * (1 - scores)],
    )
    assert compute_implied_auc(scores, weights) == pytest.approx(expected)
