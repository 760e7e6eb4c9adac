from pathlib import Path

import pytest

from xaihelpers.data import schema
from xaihelpers.data.study import BUILT_IN_STUDIES, load_study
from xaihelpers.errors import InputError
from xaihelpers.io import limits

BOOK_DIRECTORY = Path(__file__).parents[2] / "book"


def test_key_and_column_errors_are_reported_together(study_loader, loans):
    with pytest.raises(InputError) as error_info:
        study_loader(loans, target_yaml="sead: 1", extra_yaml="  income: {direction: up}")
    for expected_text in (
        "bad: this key is",
        "sead: unknown key",
        "income.direction",
        "no column 'income'",
    ):
        assert expected_text in str(error_info.value)


@pytest.mark.parametrize(
    ("extra_yaml", "message"),
    [
        ("  status:", "'status' is the target, so it cannot be a feature"),
        ("protected: {job: {}}", "'job' is a protected attribute"),
        ("protected: [job]", "protected: expected a mapping of 'key: value'"),
        ("  amount:", r"line \d+: .*amount"),
        ("  x: {label: rate}", "two features have the label 'rate'"),
        ("  x: {edges: [2, 1]}", "'edges' must be strictly increasing"),
        ("  x: {kind: categorical, direction: u_shaped}", "does not apply to a categorical"),
        ("  x: {change: {min: 2, max: 1}}", r"'min' \(2\) is greater than 'max' \(1\)"),
        ("costs: {missed_default: 0}", "costs.missed_default"),
        ("  x: {kind: categorical, unit: months}", "'unit' does not apply"),
        ("  x: {code_reasons: {-9: {code: A, text: b}}}", "-9, which is not in 'special_codes'"),
        ("protected: {x: {edges: [62, 25]}}", "'edges' must be strictly increasing"),
        ("until: soon", "until: .*date"),
        ("costs: [", r"Cannot read the study .*: line \d+"),
        (
            "\n".join(f"  f{index}:" for index in range(limits.MAX_FEATURES)),
            "503, and the limit is 500",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_study_key_raises_error(study_loader, loans, extra_yaml, message):
    with pytest.raises(InputError, match=message):
        study_loader(loans, extra_yaml=extra_yaml)


def test_data_path_expands_environment_variables(study_loader, loans, tmp_path, monkeypatch):
    study_loader(loans)
    monkeypatch.delenv("LOANS", raising=False)
    with pytest.raises(InputError, match="LOANS is not set"):
        study_loader(file="'${LOANS}/loans.csv'")
    monkeypatch.setenv("LOANS", str(tmp_path))
    assert len(study_loader(file="'${LOANS}/loans.csv'").loans) == 120


@pytest.mark.parametrize("source", ["nowhere.yml", "simulated:9", "simulated:999999999"])
def test_invalid_study_source_raises_error(source):
    with pytest.raises(InputError, match=source):
        load_study(source)


def test_relative_study_path_is_resolved_from_environment_variable(
    study_loader, loans, tmp_path, monkeypatch
):
    study_loader(loans)
    monkeypatch.setenv("XAIHELPERS_STUDY", str(tmp_path / "study.yml"))
    assert len(load_study("study.yml").loans) == 120
    with pytest.raises(InputError, match="neither a study file"):
        load_study("other.yml")


@pytest.mark.parametrize(
    "path",
    [*BUILT_IN_STUDIES.values(), *(BOOK_DIRECTORY / "studies").glob("*.yml")],
    ids=lambda path: path.stem,
)
def test_bundled_studies_map_reason_codes_to_texts_one_to_one(path):
    features = schema.read_study_file(path).features.values()
    reasons = set()
    for feature in features:
        assert feature.reason or (feature.low_reason and feature.high_reason), feature.label
        for reason in filter(None, (feature.reason, feature.low_reason, feature.high_reason)):
            reasons.add((reason.code, reason.text))
    assert len(reasons) == len(dict(reasons)) == len({text for _, text in reasons})


def test_lending_study_loads_dates_and_incumbent_scores(data_dir):
    assert data_dir / "lending_2007_2011.csv.gz"
    loans = load_study(BOOK_DIRECTORY / "studies" / "lending_2007_2011.yml").loans
    assert (len(loans), loans.y.sum(), loans.dates.dt.year.nunique()) == (39_786, 5_670, 5)
    assert loans.incumbent.notna().all()
    assert not {"int_rate", "sub_grade"} & set(loans.X)


def test_load_study_rejects_stata_file(loans, tmp_path):
    loans[["amount"]].to_stata(tmp_path / "loans.dta")
    with pytest.raises(InputError, match=r"not a study file: its suffix '\.dta'"):
        load_study(tmp_path / "loans.dta")


def test_load_study_rejects_loan_file(study_loader, loans, tmp_path):
    study_loader(loans)
    with pytest.raises(InputError, match="xaihelpers init"):
        load_study(tmp_path / "loans.csv")
