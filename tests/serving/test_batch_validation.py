from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh

STUDIES_DIRECTORY = Path(__file__).parents[2] / "book/studies"


@pytest.fixture(scope="module")
def model(lender):
    """A frozen model that uses every feature."""
    return xh.freeze(lender, "logistic_raw", baseline=False)


@pytest.mark.parametrize(
    ("column", "corrupt", "message"),
    [
        (
            "ratio",
            lambda values: values / 100,
            r"from 0\.0\d+ to 0\.\d+, but most training values range from 2\.\d+ to 59",
        ),
        ("ratio", lambda values: values * 100, "training values range"),
        ("income", lambda values: values / 12, "different unit"),
        ("income", lambda values: values * 12, "training values range"),
        ("loan", lambda values: values / 1000, "training values range"),
        (
            "loan",
            lambda values: values.map("{:,}".format).str.replace(",", "."),
            "training values range",
        ),
        ("ratio", lambda values: np.nan, r"missing in 100% of the rows, compared with \d+%"),
        ("ratio", lambda values: values.where(values.index % 10 == 0), "missing in 9"),
        ("loan", lambda values: "", "missing in 100%"),
        ("job", lambda values: None, "missing in 100%"),
        ("income", lambda values: -999, "-999"),
        ("income", lambda values: np.inf, "infinite"),
        ("ratio", lambda values: 30, "100% of the values are 30"),
        ("late", lambda values: -9, "code -9 in 100%"),
        ("job", lambda values: "J" + values, "'JSales'.*'Office'"),
    ],
)
@pytest.mark.parametrize("row_count", [40, 400])
def test_decide_rejects_batch_and_names_only_corrupted_column(
    model, applicants, column, corrupt, message, row_count
):
    batch = applicants.head(row_count)
    batch[column] = corrupt(batch[column])
    with pytest.raises(xh.InputError, match=f"column '{column}': .*{message}") as error:
        model.decide(batch)
    assert str(error.value).count("column '") == 1
    # Chapter 15 parses the second line of the message.
    assert str(error.value).splitlines()[1].startswith(f"  - column '{column}': ")


def test_decide_rejects_misaligned_columns_and_batches_with_only_ids(scorecard, applicants):
    names = ["ratio", "income", "loan", "late", "searches"]
    misaligned = applicants.rename(columns=dict(zip(names, np.roll(names, 1), strict=True)))
    ids_only = applicants[["ref"]]
    all_missing = ids_only.head(2).reindex(columns=applicants.columns)
    for batch in (misaligned, all_missing, ids_only):
        with pytest.raises(xh.InputError, match="'loan'"):
            scorecard.decide(batch)


def test_accept_disables_validation_only_for_named_column(scorecard, applicants):
    rescaled = applicants.assign(loan=applicants.loan * 1000)
    assert set(scorecard.decide(rescaled, accept=["loan"]).decision) == {"approved", "declined"}
    expected = scorecard.decide(rescaled, accept="loan")
    assert scorecard.decide(rescaled, accept="LOAN").equals(expected)
    with pytest.raises(xh.InputError, match="'ratio'"):
        scorecard.decide(rescaled.assign(ratio=np.nan), accept="loan")


def test_batch_validation_accepts_drift_segments_and_duplicate_rows(model, applicants):
    applicant = applicants[applicants.ratio.isna()].head(1)
    duplicates = pd.concat([applicant] * 200)
    for batch in (
        applicants.assign(income=applicants.income * 1.5, loan=applicants.loan * 1.7),
        applicants.assign(ratio=applicants.ratio.where(applicants.index % 6 > 0)),
        applicants.assign(job=applicants.job.where(applicants.index % 3 > 0, "Pilot")),
        applicants[(applicants.job == "Sales") & (applicants.late == 0)],
        duplicates,
        duplicates.assign(loan=np.linspace(2_000, 30_000, 200)),
    ):
        is_referred = model.decide(batch).decision == "referred"
        assert is_referred.tolist() == (batch.job == "Pilot").tolist()

    # Twofold drift can exceed the plausible range in some rows, but the batch is valid.
    doubled = applicants.assign(income=applicants.income * 2, loan=applicants.loan * 2)
    assert set(model.decide(doubled).decision[doubled.income < 150_000]) == {"approved", "declined"}


def test_decide_rejects_column_whose_missing_rate_rises_to_about_half(model, applicants):
    is_missing = applicants.index % 20 < 9
    batch = applicants.assign(ratio=applicants.ratio.fillna(30).mask(is_missing))
    expected = r"column 'ratio': missing in 45% of the rows, compared with (9|10|11)% in training"
    with pytest.raises(xh.InputError, match=expected):
        model.decide(batch)


def test_batch_validation_accepts_highest_pd_rows_with_missing_column(scorecard, loan_factory):
    loans = loan_factory(10_000, 2)
    probabilities = scorecard.decide(loans).probability_of_default
    sorted_loans = loans.loc[probabilities.sort_values().dropna().index]
    riskiest = sorted_loans.tail(100)
    assert riskiest.ratio.isna().mean() > 0.95
    assert set(scorecard.decide(riskiest).decision) == {"declined"}
    assert set(scorecard.decide(sorted_loans.head(100)).decision) == {"approved"}
    with pytest.raises(xh.InputError, match="'loan'"):
        scorecard.decide(riskiest.assign(loan=riskiest.loan / 1000))


def test_faults_accepts_hmeq_subsets_and_reports_missing_columns(data_dir):
    assert (data_dir / "hmeq.csv").exists()
    study = xh.load_study(STUDIES_DIRECTORY / "hmeq.yml")
    model = xh.freeze(study, baseline=False)
    X = study.split().test.X
    probabilities = model.risk(X)
    assert probabilities.isna().mean() < 0.01

    sorted_by_pd = X.loc[probabilities.dropna().sort_values().index]
    for row_count in (5, 20, 60, 200, len(X)):
        for batch in (X[:row_count], sorted_by_pd[:row_count], sorted_by_pd[-row_count:]):
            assert not model.faults(batch)
    sorted_by_size = study.loans.X.sort_values("LOAN")
    for batch in (sorted_by_size[:100], sorted_by_size[:500], sorted_by_size[-100:]):
        assert not model.faults(batch)
    for name in model.used_features:
        assert list(model.faults(X.assign(**{name: np.nan}))) == [name]


def test_batch_validation_accepts_out_of_time_lending_club_sample(data_dir):
    assert (data_dir / "lending_2007_2011.csv.gz").exists()
    study = xh.load_study(STUDIES_DIRECTORY / "lending_2007_2011.yml")
    is_out_of_time = (study.loans.dates.dt.year == 2011).to_numpy()
    development_loans = replace(study.loans.take(~is_out_of_time), held_out=None)
    model = xh.freeze(study.model_copy(update={"loans": development_loans}), baseline=False)
    out_of_time = study.loans.take(is_out_of_time)
    assert (model.decide(out_of_time.X).decision == "referred").mean() < 0.01
    for _, monthly_batch in out_of_time.X.groupby(out_of_time.dates.dt.month):
        assert not model.faults(monthly_batch)
