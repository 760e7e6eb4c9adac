from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


@pytest.fixture(scope="module")
def study():
    return xh.load_study("simulated:4000")


@pytest.fixture(scope="module")
def model(study):
    return xh.fit_models(study, ["logistic_woe"])["logistic_woe"]


def test_cutoff_is_derived_from_cost_ratio_unless_configured(study, model):
    assert xh.cutoff(model, study) == 1 / (1 + study.cost_ratio)
    assert xh.cutoff(model, study.model_copy(update={"cutoff": 0.3})) == 0.3


def test_cutoff_achieves_weighted_approval_rate(study, model):
    weighted_loans = replace(study.loans, weights=10.0 - 9 * study.loans.y)
    weighted_study = study.model_copy(update={"approval_rate": 0.7, "loans": weighted_loans})
    validation = weighted_study.split().validation
    is_approved = xh.risk(model, validation.X) <= xh.cutoff(model, weighted_study)
    assert xh.share(is_approved, validation).value == pytest.approx(0.7, abs=0.005)
    assert is_approved.mean() < 0.69


def test_example_applicant_is_declined_and_has_no_missing_values(study, model):
    applicant = xh.example_applicant(study)
    assert xh.risk(model, applicant).item() > xh.cutoff(model, study)
    assert applicant.notna().all(axis=None)


@pytest.mark.parametrize("loans_per_borrower", [1, 12])
def test_example_applicant_of_loan_file_discloses_no_individual_loan_values(
    tmp_path, loans_per_borrower
):
    rng = np.random.default_rng(0)
    borrower_count = 300
    borrowers = pd.DataFrame(
        {
            "client": np.arange(borrower_count),
            "income": rng.lognormal(10, 0.5, borrower_count).round(2),
            # Each integer is the value of one borrower, so rounding alone would disclose one.
            "rank": rng.permutation(borrower_count),
            "term": rng.choice([36, 60], borrower_count),
            "job": rng.choice(["clerk", "driver"], borrower_count),
        }
    )
    borrowers.loc[borrowers["income"].nsmallest(9).index, "job"] = "astronaut"
    log_odds = -1.5 - 3 * (np.log(borrowers["income"]) - 10)
    borrowers["default"] = (log_odds + rng.logistic(size=borrower_count) > 0).astype(int)
    loans = borrowers.loc[borrowers.index.repeat(loans_per_borrower)]
    loans.assign(loan=np.arange(len(loans))).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "study.yml").write_text(
        "version: 1\n"
        "data: {file: loans.csv}\n"
        "target: default\n"
        "bad: 1\n"
        "id: loan\n"
        "borrower: client\n"
        "challenger: logistic_raw\n"
        "features: {income: {}, rank: {}, term: {}, job: {kind: categorical}}\n"
    )
    file_study = xh.load_study(tmp_path / "study.yml")

    applicant = xh.example_applicant(file_study)

    assert applicant.notna().all(axis=None)
    assert applicant.index.item() not in file_study.loans.X.index
    for name in ["income", "rank"]:
        assert applicant[name].item() not in borrowers[name].to_numpy()
    assert applicant["term"].item() in (36, 60)
    assert applicant["job"].item() in ("clerk", "driver")
    for fitted_model in xh.fit_models(file_study, ["logistic_woe", "logistic_raw"]).values():
        assert xh.risk(fitted_model, applicant).item() > xh.cutoff(fitted_model, file_study)
