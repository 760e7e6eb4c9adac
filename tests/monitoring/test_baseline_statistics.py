import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import xaihelpers as xh
from xaihelpers.monitoring.baseline_statistics import compute_baseline


def test_baseline_performance_is_computed_from_out_of_fold_pds(lender, scorecard):
    loans = lender.development_loans
    is_scored = scorecard.risk(loans.X).notna()
    out_of_fold_pd = pd.Series(np.random.default_rng(0).random(len(loans)), loans.y.index)
    baseline = compute_baseline(scorecard, lender, out_of_fold_pd.sort_values())
    performance = baseline.statistics.performance["all"]
    expected_auc = roc_auc_score(loans.y[is_scored], out_of_fold_pd[is_scored])
    assert performance.auc == pytest.approx(expected_auc, abs=1e-4)
    expected_ratio = loans.y[is_scored].sum() / out_of_fold_pd[is_scored].sum()
    ratio = performance.defaults.observed / performance.defaults.forecast
    assert ratio == pytest.approx(expected_ratio, rel=1e-3)


def test_scorecard_with_few_distinct_pds_has_no_false_score_drift(study_factory, loan_factory):
    """The histogram of out-of-fold PDs differs from that of the frozen model's PDs."""
    study_yaml = (
        "version: 1\ndata: {file: loans.csv}\ntarget: status\nbad: lost\nfeatures: {ratio: {}}\n"
    )
    model = xh.freeze(study_factory(loan_factory(2_000, 0), study_yaml))
    results = xh.monitor(model, loan_factory(4_000, 1)).set_index("check")
    assert results.change["score"] < 0.02
    assert not results.flagged.any()


def test_random_forest_baseline_has_out_of_fold_pd_distribution(study_factory, loan_factory):
    model = xh.freeze(study_factory(loan_factory(800, 0)), "random_forest")
    results = xh.monitor(model, loan_factory(2_000, 1).drop(columns="applied")).set_index("check")
    assert results.result["score"] == "pass"
    assert not results.flagged.any()


@pytest.mark.parametrize("outlier_pd", [0.005, 0.015, 0.45, 0.9, "just_declined"])
def test_baseline_omits_grades_that_contain_one_loan(lender, scorecard, outlier_pd):
    loans = lender.development_loans
    out_of_fold_pd = pd.Series(np.resize([0.03, 0.07, 0.12, 0.3], len(loans)), loans.y.index)
    if outlier_pd == "just_declined":
        outlier_pd = scorecard.cutoff + 1e-6
    out_of_fold_pd[scorecard.risk(loans.X).first_valid_index()] = outlier_pd
    baseline = compute_baseline(scorecard, lender, out_of_fold_pd)

    cell_edges = sorted([*baseline.grade_edges, scorecard.cutoff])
    cell_sizes = np.bincount(np.searchsorted(cell_edges, out_of_fold_pd))
    assert cell_sizes[cell_sizes > 0].min() >= 10
    assert {0.05, 0.1} <= set(baseline.grade_edges)


def test_approved_population_is_omitted_if_one_loan_is_declined(lender, scorecard):
    loans = lender.development_loans
    out_of_fold_pd = pd.Series(0.03, loans.y.index)
    out_of_fold_pd[scorecard.risk(loans.X).first_valid_index()] = 0.9
    performance = compute_baseline(scorecard, lender, out_of_fold_pd).statistics.performance
    assert list(performance) == ["all"]
    assert list(performance["all"].grades) == ["2% to 100%"]
