import pandas as pd
import pyreadstat
import pytest

import xaihelpers as xh
from xaihelpers.cli.commands.init import init_study
from xaihelpers.data.applicants import InputSchema, parse_applicant, read_applicants
from xaihelpers.monitoring.monitoring_data import later_loans

JOB_LABELS = {0: "Clerk", 1: "Pilot", 2: "Sales"}
STATUS_LABELS = {0: "Fully Paid", 1: "Charged Off"}


def write_stata_file(table, path, **value_labels):
    pyreadstat.write_dta(table, str(path), variable_value_labels=value_labels)
    return path


def read_jobs(study, tmp_path, labels):
    """Parse one applicant for each code in ``labels``, with the schema restored from JSON."""
    table = pd.DataFrame({"amount": 1.0, "rate": 1.0, "job": list(labels)})
    path = write_stata_file(table, tmp_path / "new.dta", job=labels)
    schema = InputSchema.model_validate_json(InputSchema.from_study(study).model_dump_json())
    return read_applicants(path, schema).X.job.tolist()


@pytest.fixture
def coded_study(study_loader, loans, tmp_path):
    write_stata_file(loans.assign(job=loans.index // 40), tmp_path / "loans.dta", job=JOB_LABELS)
    return study_loader(file="loans.dta")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (JOB_LABELS, ["0", "1", "2"]),
        ({0: "pilot", 1: "SALES"}, ["1", "2"]),
        ({0: "Clerk", 1: "Pilot", 2: "Welder"}, ["0", "1", "Welder"]),
        ({0: "Baker", 1: "Clerk"}, ["Baker", "0"]),
    ],
)
def test_codes_are_matched_by_label(coded_study, tmp_path, labels, expected):
    assert read_jobs(coded_study, tmp_path, labels) == expected


def test_study_display_labels_do_not_affect_code_matching(coded_study, tmp_path):
    coded_study.features["job"].values = {"0": "Office work", "1": "Aviation", "2": "Retail"}
    assert read_jobs(coded_study, tmp_path, {0: "Pilot", 1: "Retail"}) == ["1", "2"]


def test_labelled_codes_match_text_training_data(study_loader, loans, tmp_path):
    assert read_jobs(study_loader(loans), tmp_path, {7: "sales"}) == ["Sales"]


def test_label_text_matches_coded_training_data(coded_study):
    applicant = {"amount": 1, "rate": 1, "job": "Pilot"}
    assert parse_applicant(applicant, InputSchema.from_study(coded_study))["job"] == "1"


@pytest.fixture
def spss_study_loader(study_loader, loans, tmp_path):
    """A function that loads loans whose first ``rate`` and ``job`` are user-missing."""
    loans.loc[0, ["rate", "job"]] = [99, "X"]
    pyreadstat.write_sav(
        loans,
        str(tmp_path / "loans.sav"),
        missing_ranges={"rate": [{"lo": 98, "hi": float("inf")}], "job": ["X"]},
        variable_value_labels={"rate": {99: "Refused"}},
    )

    def load_spss_study(rate_yaml):
        study_loader(file="loans.sav")
        study_path = tmp_path / "study.yml"
        study_path.write_text(study_path.read_text().replace("rate:", f"rate: {rate_yaml}"))
        return xh.load_study(study_path)

    return load_spss_study


@pytest.mark.parametrize(("rate_yaml", "expected"), [("{}", -1), ("{special_codes: [99]}", 99)])
def test_user_missing_code_is_missing_unless_it_is_a_special_code(
    spss_study_loader, loans, tmp_path, rate_yaml, expected
):
    study = spss_study_loader(rate_yaml)
    schema = InputSchema.model_validate_json(InputSchema.from_study(study).model_dump_json())
    loans.to_csv(tmp_path / "new.csv", index=False)
    tables = [
        study.loans.X,
        read_applicants(tmp_path / "loans.sav", schema).X,
        read_applicants(tmp_path / "new.csv", schema).X,
        pd.DataFrame([parse_applicant(loans.iloc[0].to_dict(), schema)]),
        pd.DataFrame([parse_applicant({"amount": 1, "rate": "refused", "job": "x"}, schema)]),
    ]
    for X in tables:
        assert X.rate.fillna(-1)[0] == expected
        assert pd.isna(X.job[0])
    assert pd.isna(parse_applicant({"amount": 1, "rate": 998, "job": "Sales"}, schema)["rate"])


def test_special_code_is_matched_by_label(spss_study_loader, tmp_path):
    study = spss_study_loader("{special_codes: [99]}")
    table = pd.DataFrame({"amount": 1.0, "rate": [-1, 2.5], "job": "Sales"})
    path = write_stata_file(table, tmp_path / "new.dta", rate={-1: "Refused"})
    assert read_applicants(path, study, decimal=",").X.rate.tolist() == [99, 2.5]


@pytest.mark.parametrize("bad", ["Charged Off", "1"])
def test_labelled_target_accepts_its_label_or_its_code(loans, tmp_path, bad):
    y = (loans.status == "bad").astype(int)
    table = loans[["amount", "rate"]].assign(status=y)
    path = write_stata_file(table, tmp_path / "loans.dta", status=STATUS_LABELS)
    init_study(path, "status", bad, out=tmp_path / "study.yml")
    assert xh.load_study(tmp_path / "study.yml").loans.y.tolist() == y.tolist()


@pytest.mark.parametrize("bad", ["Charged Off", "1"])
def test_monitoring_target_with_different_codes_is_matched_by_label(
    study_loader, loans, tmp_path, bad
):
    y = (loans.status == "bad").astype(int)
    table = loans.assign(status=y, rate=loans.rate + 10 * y)
    write_stata_file(table, tmp_path / "loans.dta", status=STATUS_LABELS)
    model = xh.freeze(study_loader(file="loans.dta", target_yaml=f"bad: {bad}"))
    later_labels = {0: "Charged Off", 1: "Fully Paid"}
    path = write_stata_file(table.assign(status=1 - y), tmp_path / "later.dta", status=later_labels)
    assert later_loans(model, path).y.tolist() == y.tolist()
