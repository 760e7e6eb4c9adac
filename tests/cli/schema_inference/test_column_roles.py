import numpy as np
import pandas as pd
import pyreadstat
import pytest

from xaihelpers.cli.commands.explain import explain_file
from xaihelpers.errors import InputError


def test_high_default_rate_requires_mostly_defaults_option(loans, init_runner, tmp_path):
    with pytest.raises(InputError, match=r"--bad '0'.*7\d%.*--mostly-defaults"):
        init_runner(loans, bad="0")
    assert not (tmp_path / "study.yml").exists()
    assert init_runner(loans, bad="0", mostly_defaults=True).study.loans.default_rate > 0.7

    balanced_loans = loans.groupby("bad").head(200)
    assert init_runner(balanced_loans).study.loans.default_rate == 0.5
    weighted_loans = loans.assign(sample_weight=np.where(loans.bad, 50, 1))
    assert init_runner(weighted_loans, bad="0").study.loans.default_rate < 0.1


def test_missing_header_raises_but_numeric_column_names_are_accepted(loans, init_runner, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False, header=False)
    with pytest.raises(InputError, match="no header"):
        init_runner()
    loans.columns = ["0", "1", "bad"]
    assert list(init_runner(loans).study.features) == ["0", "1"]


def test_drafted_study_rejects_new_target_label_and_empty_feature(loans, init_runner, tmp_path):
    init_runner(loans.assign(bad=[2, *loans.bad[1:]]), good="0")
    tables_by_error = {
        "'3'": loans.assign(bad=loans.bad.mask(loans.index > 200, 3 * loans.bad)),
        "'income' is empty": loans.assign(income=""),
    }
    for expected_message, table in tables_by_error.items():
        table.to_csv(tmp_path / "loans.csv", index=False)
        with pytest.raises(InputError, match=expected_message):
            explain_file(str(tmp_path / "study.yml"), tmp_path / "loans.csv", tmp_path / "out.csv")


def test_spss_value_labels_define_categories_and_protected_attributes(
    loans, init_runner, rng, tmp_path
):
    loans["v1"] = rng.integers(1, 3, len(loans))
    loans["v2"] = rng.integers(1, 3, len(loans))
    labels = {"v1": {1: "owner", 2: "tenant"}, "v2": {1: "male", 2: "female"}}
    pyreadstat.write_sav(loans, str(tmp_path / "loans.sav"), variable_value_labels=labels)
    study = init_runner(file_name="loans.sav").study
    assert study.features["v1"].kind == "categorical"
    assert study.features["v1"].describe(2) == "tenant"
    assert list(study.protected) == ["v2"]


@pytest.mark.parametrize("model_name", ["logistic_woe", "network_monotone", "boosted_trees"])
def test_init_and_explain_outputs_are_invariant_to_row_order(
    loans, init_runner, rng, tmp_path, monkeypatch, model_name
):
    row_count = len(loans)
    table = loans.assign(
        loan_id=np.arange(row_count),
        customer_id=np.arange(row_count) // 2,
        sample_weight=np.where(loans.bad, 1, 2.5),
        job=np.resize(["Sales", "SALES", "clerk", "Clerk", "NULL", "?"], row_count),
        term=np.resize(["1 month", "6 months", "12 Months"], row_count),
        app_date=pd.date_range("2020-01-01", periods=row_count),
        limit=np.where(rng.random(row_count) < 0.1, -9, rng.integers(1, 90, row_count)),
    )
    applicants_path = tmp_path / "applicants.csv"
    output_path = tmp_path / "out.csv"
    table[:100].to_csv(applicants_path, index=False)
    permuted_tables = [
        table,
        table.sample(frac=1, random_state=1),
        table.sort_values(["bad", "job"])[::-1],
    ]

    distinct_outputs = set()
    for index, permuted_table in enumerate(permuted_tables):
        monkeypatch.setenv("XAIHELPERS_CACHE", str(tmp_path / f"cache{index}"))
        result = init_runner(permuted_table)
        summary = explain_file(
            str(tmp_path / "study.yml"), applicants_path, output_path, model_name
        )
        assert "fingerprint" in summary
        assert b"declined" in output_path.read_bytes()
        distinct_outputs.add((result.summary, result.study_yaml, summary, output_path.read_bytes()))
    assert len(distinct_outputs) == 1


def test_init_writes_variable_labels_and_user_missing_codes_to_study(
    loans, init_runner, rng, tmp_path
):
    labels = {
        "V1": "Applicant's age when the loan was granted",
        "V2": "Sex",
        "AGE": "Age of the vehicle",
        "V4": "Months",
        "V5": "Months",
        "V6": None,
    }
    for name in labels:
        loans[name] = rng.integers(18, 120, len(loans)).astype(float)
    loans["V2"] = rng.integers(1, 3, len(loans))
    loans["V6"] = rng.choice([1, 2], len(loans), p=[0.7, 0.3])
    pyreadstat.write_sav(
        loans,
        str(tmp_path / "loans.sav"),
        column_labels=labels,
        variable_value_labels={"V4": {99: "refused"}, "V6": {1: "Train", 2: "Test"}},
        missing_ranges={"V4": [99]},
    )
    study = init_runner(file_name="loans.sav").study
    assert list(study.protected) == ["V1", "V2"]
    assert list(study.labels.values())[2:] == ["Age of the vehicle", "Months (V4)", "Months (V5)"]
    assert study.features["V4"].special_codes == {99: "refused"}
    assert study.loans.X.V4.tolist() == loans.V4.tolist()
    assert study.loans.held_out.tolist() == (loans.V6 == 2).tolist()


def test_bad_option_accepts_value_label_of_stata_target(loans, init_runner, tmp_path):
    value_labels = {"bad": {0: "Fully Paid", 1: "Charged Off"}}
    pyreadstat.write_dta(loans, str(tmp_path / "loans.dta"), variable_value_labels=value_labels)
    study = init_runner(file_name="loans.dta", bad="Charged Off").study
    assert study.loans.y.tolist() == loans.bad.tolist()


def test_study_yaml_is_invariant_to_column_order_except_for_line_order(loans, init_runner, rng):
    row_count = len(loans)
    application_dates = pd.date_range("2020-01-01", periods=row_count)
    table = loans.assign(
        member_id=rng.permutation(row_count),
        loan_id=rng.permutation(row_count),
        issue_date=application_dates + pd.to_timedelta(rng.integers(30, size=row_count), "D"),
        application_date=application_dates,
        credit_score=rng.normal(600 - 40 * loans.bad, 40).round(),
        risk_score=rng.normal(600 - 40 * loans.bad, 40).round(),
        late=2 * loans.arrears,
    )
    result = init_runner(table)
    reversed_result = init_runner(table[table.columns[::-1]])
    assert sorted(result.study_yaml.splitlines()) == sorted(reversed_result.study_yaml.splitlines())
    assert (result.study.id, result.study.date) == ("loan_id", "application_date")
