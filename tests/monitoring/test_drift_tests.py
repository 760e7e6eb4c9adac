import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


def get_flagged_checks(model, applicants):
    """Return the (period, check, subject) of each flagged row of `xh.monitor`."""
    results = xh.monitor(model, applicants)
    flagged = results.loc[results.flagged, ["period", "check", "subject"]]
    return set(flagged.itertuples(index=False, name=None))


@pytest.fixture
def current_loans(loan_factory):
    """An out-of-time sample from the same distribution as the development data."""
    return loan_factory(4_000, 5)


def test_familywise_error_rate_is_at_most_five_percent_without_drift(study_factory, loan_factory):
    """With small studies and large samples, the baseline's sampling error could appear as drift."""
    models = [xh.freeze(study_factory(loan_factory(1_000, seed))) for seed in range(10)]
    false_positive_count = 0
    for sample_index, row_count in enumerate([100, 8_000] * 20):
        sample = loan_factory(row_count, 100 + sample_index).drop(columns="applied")
        if get_flagged_checks(models[sample_index // 4], sample):
            false_positive_count += 1
    assert false_positive_count <= 2


def test_monitor_flags_only_the_drifted_feature(scorecard, current_loans):
    current_loans["income"] = current_loans.income * 0.75
    flagged = get_flagged_checks(scorecard, current_loans)
    assert {subject for _, check, subject in flagged if check == "feature"} == {"income"}
    assert ("all", "approvals", "") in flagged


def test_excess_defaults_flag_only_performance_checks(scorecard, current_loans):
    current_loans["status"] = current_loans.status.mask(current_loans.index % 8 == 0, "lost")
    flagged = get_flagged_checks(scorecard, current_loans)
    assert ("all", "defaults", "all") in flagged
    assert {check for _, check, _ in flagged} == {"defaults", "grade", "auc"}


def test_monitor_flags_drift_in_missing_values_reason_codes_and_referrals(scorecard, current_loans):
    current_loans["ratio"] = current_loans.ratio.mask(current_loans.index % 5 == 0)
    current_loans.loc[current_loans.index % 30 == 0, "loan"] = -1
    expected = {
        ("all", "gaps", "ratio"),
        ("all", "reason", "ratio:missing"),
        ("all", "referrals", ""),
    }
    assert expected <= get_flagged_checks(scorecard, current_loans)


def test_drift_in_last_month_is_flagged_only_in_that_period(scorecard, current_loans):
    in_last_month = current_loans.applied >= "2020-04-01"
    current_loans["loan"] = current_loans.loan.mask(in_last_month, current_loans.loan * 0.7)
    flagged = get_flagged_checks(scorecard, current_loans)
    flagged_periods = {period for period, check, _ in flagged if check == "feature"}
    assert flagged_periods - {"all"} == {"2020-04"}


def test_monitor_uses_approved_baseline_if_declined_rows_are_unlabelled(scorecard, current_loans):
    is_approved = scorecard.decide(current_loans).decision == "approved"
    current_loans["status"] = current_loans.status.where(is_approved)
    results = xh.monitor(scorecard, current_loans).set_index(["period", "check"])
    assert results.subject["all"]["auc"] == "approved"
    assert not results.flagged.any()
    baseline_auc = scorecard.baseline.statistics.performance["all"].auc
    assert results.now["all"]["auc"] < baseline_auc - 0.05


def test_monitor_uses_sample_weights_and_borrower_clusters(
    study_factory, loan_factory, current_loans
):
    def undersample_good_loans(loans):
        sample = loans[(loans.status == "lost") | (loans.index % 4 == 0)]
        return sample.assign(weight=np.where(sample.status == "lost", 1, 4), borrower=sample.ref)

    study = study_factory(
        undersample_good_loans(loan_factory(6_000, 0)),
        extra_yaml="weight: weight\nborrower: borrower\n",
    )
    model = xh.freeze(study)
    sample = undersample_good_loans(current_loans).drop(columns="applied")
    assert not get_flagged_checks(model, current_loans)
    assert not get_flagged_checks(model, sample)
    assert ("all", "defaults", "all") in get_flagged_checks(model, sample.drop(columns="weight"))

    duplicated_rows = sample.loc[sample.index[:100].repeat(30)].reset_index(drop=True)
    assert not get_flagged_checks(model, duplicated_rows)
    assert get_flagged_checks(model, duplicated_rows.drop(columns="borrower"))


def test_monitor_statistics_match_row_level_calculation(lender, scorecard, current_loans):
    results = xh.monitor(scorecard, current_loans).query("period == 'all'")
    results = results.set_index(["check", "subject"])
    train = lender.development_loans.X
    for name, special_codes in {"ratio": [], "late": [-9]}.items():
        expected = xh.population_shift(
            train[name], current_loans[name], special_codes=special_codes
        )
        assert results.change["feature", name] == pytest.approx(expected.psi, abs=1e-4)

    decisions = scorecard.decide(current_loans).query("decision != 'referred'")
    approval_rate = (decisions.decision == "approved").mean()
    assert results.now["approvals", ""] == pytest.approx(approval_rate, rel=1e-4)
    default_count = (current_loans.status[decisions.index] == "lost").sum()
    observed_to_expected = default_count / decisions.probability_of_default.sum()
    assert results.now["defaults", "all"] == pytest.approx(observed_to_expected, rel=1e-3)


def test_psi_equals_population_shift_with_rare_categories(study_factory, loan_factory):
    def add_rare_jobs(loans):
        rare_jobs = "job " + (loans.index // 4 % 60).astype(str)
        jobs = loans.job.mask(loans.index % 4 == 0, rare_jobs)
        # The extra defaults make the model use `job`.
        status = loans.status.mask((jobs == "Sales") & (loans.index % 2 == 1), "lost")
        return loans.assign(job=jobs, status=status)

    development_loans = add_rare_jobs(loan_factory(1_000, 0))
    current_loans = add_rare_jobs(loan_factory(120, 1)).drop(columns="applied")
    model = xh.freeze(study_factory(development_loans))
    psi = xh.monitor(model, current_loans).set_index(["check", "subject"]).change
    expected = xh.population_shift(development_loans.job, current_loans.job)
    assert psi["feature", "job"] == pytest.approx(expected.psi, abs=1e-4)

    development_pd = model.decide(development_loans).probability_of_default.dropna()
    current_pd = model.decide(current_loans).probability_of_default.dropna()
    # Equal points can give PDs that differ in the last bit, and the baseline treats them as tied.
    expected = xh.population_shift(development_pd.round(9), current_pd.round(9))
    assert psi["score", ""] == pytest.approx(expected.psi, abs=1e-4)


def test_unused_feature_is_neither_tested_nor_required(study_factory, loan_factory, current_loans):
    development_loans = loan_factory(3_000, 0)
    development_loans["branch"] = np.resize(["north", "south"], 3_000)
    model = xh.freeze(
        study_factory(development_loans, extra_yaml="  branch: {kind: categorical}\n")
    )
    assert "branch" not in model.used_features
    results = xh.monitor(model, current_loans.assign(branch="east"))
    assert "branch" not in set(results.subject)
    pd.testing.assert_frame_equal(results, xh.monitor(model, current_loans))


def test_monitor_result_depends_on_effect_size_and_significance(scorecard, current_loans):
    shifted_loans = current_loans.assign(income=current_loans.income * 0.8).drop(columns="applied")

    def get_income_check(loans):
        return xh.monitor(scorecard, loans).set_index("subject").loc["income"]

    assert get_income_check(current_loans.drop(columns="applied")).result == "pass"
    assert get_income_check(shifted_loans).result == "fail"
    small_sample_check = get_income_check(shifted_loans.head(15))
    assert small_sample_check.change > small_sample_check.threshold == 0.05
    assert small_sample_check.result == "inconclusive"
    assert small_sample_check.rows == 15


def test_defaults_check_passes_if_default_rate_decreases(scorecard, current_loans):
    results = xh.monitor(scorecard, current_loans.assign(status="paid").drop(columns="applied"))
    defaults_check = results.set_index("check").loc["defaults"]
    assert defaults_check.change == -1
    assert defaults_check.result == "pass"


@pytest.mark.parametrize(
    "constant_column",
    [{"status": None}, {"status": "paid"}, {"status": "lost"}, {"loan": np.nan}, {"applied": None}],
)
def test_monitor_returns_valid_p_values_for_degenerate_samples(
    scorecard, current_loans, constant_column
):
    for row_count in (1, 50):
        sample = current_loans.head(row_count).assign(**constant_column)
        assert xh.monitor(scorecard, sample).p_value.between(0, 1).all()


def test_monitor_rejects_unknown_target_label(scorecard, current_loans):
    current_loans["status"] = current_loans.status.replace("lost", "written off")
    with pytest.raises(xh.InputError, match=r"'status'.*'written off'"):
        xh.monitor(scorecard, current_loans)
