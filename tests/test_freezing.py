import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers import freezing

NOISE_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
features: {a: {}, b: {}, c: {}}
"""


def fit_development_loans(study, model_name):
    return xh.fit(xh.make_model(model_name, study), study.development_loans)


def make_noise_loans(row_count, seed):
    rng = np.random.default_rng(seed)
    loans = pd.DataFrame(rng.normal(size=(row_count, 3)).round(3), columns=["a", "b", "c"])
    return loans.assign(y=(rng.random(row_count) < 0.3).astype(int))


def test_freeze_fits_all_rows_if_study_has_no_predefined_test_set(lender, scorecard):
    pipeline = xh.fit(xh.make_model("logistic_woe", lender), lender.loans)
    assert scorecard.fingerprint == xh.fingerprint(pipeline)


def test_outcomes_of_predefined_test_rows_have_no_effect_on_frozen_file(
    study_factory, loan_factory
):
    development_loans = loan_factory(1_000, 0).assign(part="dev")
    split_yaml = "split: {column: part, train: dev, test: oot}\napproval_rate: 0.7"
    contents = []
    test_loans = loan_factory(300, 1).assign(part="oot")
    reversed_outcomes = test_loans.status.map({"lost": "paid", "paid": "lost"})
    for outcomes in (test_loans.status, reversed_outcomes):
        loans = pd.concat([development_loans, test_loans.assign(status=outcomes)])
        study = study_factory(loans, extra_yaml=split_yaml)
        model = xh.freeze(study)
        assert model.fingerprint == xh.fingerprint(fit_development_loans(study, "logistic_woe"))
        contents.append(model.file.to_dict())
    assert contents[0] == contents[1]


def test_reference_group_is_all_development_loans(lender):
    model = xh.freeze(lender, "logistic_raw", reference="all", baseline=False)
    pipeline = fit_development_loans(lender, "logistic_raw")
    expected = pipeline.decision_function(lender.loans.X).mean()
    assert model.estimator.base_value == pytest.approx(expected, abs=1e-9)


def test_approval_rate_and_baseline_use_out_of_fold_pd(study_factory, loan_factory):
    study = study_factory(loan_factory(1_000, 0), extra_yaml="approval_rate: 0.7")
    loans = study.development_loans
    fold_indices = loans.folds(5, study.seed)
    out_of_fold_pd = np.empty(len(loans))
    for fold in range(5):
        is_test = fold_indices == fold
        pipeline = xh.fit(xh.make_model("logistic_raw", study), loans.take(~is_test))
        out_of_fold_pd[is_test] = xh.risk(pipeline, loans.X[is_test])

    model = xh.freeze(study, "logistic_raw")
    assert model.cutoff == pytest.approx(np.sort(out_of_fold_pd)[699:701].mean(), abs=1e-8)
    is_scored = model.risk(loans.X).notna().to_numpy()
    expected_auc = xh.measure(loans.take(is_scored), out_of_fold_pd[is_scored]).value
    assert model.baseline.statistics.performance["all"].auc == pytest.approx(expected_auc, abs=1e-4)
    assert xh.freeze(study, "logistic_raw", baseline=False).cutoff == model.cutoff


def test_freeze_without_baseline_fits_one_fold_if_auc_is_high(lender, monkeypatch):
    row_counts = []

    def record_fit(estimator, loans):
        row_counts.append(len(loans))
        return xh.fit(estimator, loans)

    monkeypatch.setattr(freezing, "fit", record_fit)
    xh.freeze(lender, baseline=False)
    assert row_counts == pytest.approx([3_000, 2_400], abs=2)


def test_freeze_rejects_auc_not_significantly_above_0_5(study_factory):
    aucs = []
    for seed in range(4):
        study = study_factory(make_noise_loans(600, seed), NOISE_YAML)
        with pytest.raises(xh.InputError, match=r"'logistic_monotone': its out-of-fold AUC"):
            xh.freeze(study, "logistic_monotone", baseline=False)
        predictions = freezing.OutOfFoldPredictions(study, "logistic_monotone")
        aucs.append(xh.measure(predictions.loans, predictions.all_folds).value)
    assert max(aucs) > 0.5


def test_freeze_accepts_low_auc_that_is_significant_over_all_folds(study_factory):
    loans = make_noise_loans(1_000, 0)
    loans["a"] += 0.3 * loans.y
    model = xh.freeze(study_factory(loans, NOISE_YAML), "logistic_raw")
    assert 0.53 < model.baseline.statistics.performance["all"].auc < 0.62


def test_scorecard_pd_and_attributions_match_integer_points(lender, scorecard, applicants):
    card = xh.PointsCard(fit_development_loans(lender, "logistic_woe"))
    table = scorecard.decide(applicants).dropna(subset="points")
    applicants = applicants.loc[table.index]
    scores = card.score(applicants)
    assert table.points.tolist() == scores.tolist()
    expected_pd = 1 / (1 + 50 * 2 ** ((scores - 600) / 20))
    np.testing.assert_allclose(table.probability_of_default, expected_pd, rtol=1e-12)

    attributions = scorecard.estimator.compute_shapley_values(scorecard.encode(applicants))
    lost_points = pd.DataFrame(attributions * 20 / np.log(2), table.index, list(lender.features))
    feature_points = card.points(applicants)
    reference_points = feature_points + lost_points[feature_points.columns]
    np.testing.assert_allclose(reference_points.std(), 0, atol=1e-9)


@pytest.mark.parametrize(("cutoff", "cutoff_score"), [(4 / 29, 540), (2 / 27, 560), (8 / 33, 520)])
def test_score_whose_pd_equals_cutoff_is_approved(lender, cutoff, cutoff_score):
    model = xh.freeze(lender.model_copy(update={"cutoff": cutoff}), baseline=False)
    table = model.decide(lender.loans.X).dropna(subset="points")
    assert model.cutoff == pytest.approx(cutoff, rel=1e-8)
    assert (table.points == cutoff_score).sum() > 5
    assert (table.decision == "approved").tolist() == (table.points >= cutoff_score).tolist()
