"""The split and the folds depend only on the file's rows, the borrowers and the seed."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import xaihelpers as xh

FEATURES = {
    "amount": {},
    "arrears": {},
    "job": {"kind": "categorical"},
    "rate": {},
    "term": {},
}
DISCRETE_COLUMNS = ["applied", "arrears", "job", "term", "status"]


def create_loan_table(seed, rows_per_loan=1):
    """Return ``rows_per_loan`` near-duplicates of each of 300 loans. ``id`` is the row index."""
    rng = np.random.default_rng(seed)
    loan_count = 300
    table = pd.DataFrame(
        {
            "amount": rng.integers(500, 40_000, loan_count),
            "applied": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 700, loan_count), unit="D"),
            "arrears": rng.poisson(3, loan_count),
            "balance": rng.integers(0, 9_000, loan_count),
            "job": rng.choice(["Sales", "office", "Other"], loan_count),
            "rate": rng.integers(200, 2_000, loan_count) / 100,
            "term": rng.choice([6, 12, 36, 120], loan_count),
            "status": rng.choice(["good", "bad"], loan_count, p=[0.7, 0.3]),
        }
    )
    table = table.loc[table.index.repeat(rows_per_loan)].reset_index(drop=True)
    table["amount"] += rng.integers(0, 100, len(table))
    return table.assign(id=table.index)


def load_study(loan_path, rng=None, **keys):
    """Load a study of ``loan_path``. With ``rng``, the top-level keys are shuffled."""
    content = {
        "version": 1,
        "data": {"file": loan_path.name},
        "target": "status",
        "bad": "bad",
        "features": FEATURES,
    } | keys
    if rng is not None:
        content = {key: content[key] for key in rng.permutation(list(content))}
    study_path = loan_path.with_name("study.yml")
    study_path.write_text(json.dumps(content), encoding="utf-8")
    return xh.load_study(study_path)


def get_assignments(study, row_ids=None):
    """Return the ordered row IDs of each of the 3 split sets and 5 folds of ``study``."""
    fold_indices = study.loans.folds(5)
    folds = [study.loans.take(fold_indices == fold).in_order() for fold in range(5)]
    row_ids = np.arange(len(study.loans)) if row_ids is None else np.asarray(row_ids)
    return [row_ids[subset.y.index].tolist() for subset in (*study.split(), *folds)]


@pytest.mark.parametrize("rows_per_loan", [1, 3])
@pytest.mark.parametrize("seed", range(2))
def test_split_is_invariant_to_feature_configuration(tmp_path, seed, rows_per_loan):
    rng = np.random.default_rng(seed)
    path = tmp_path / "loans.csv"
    create_loan_table(seed, rows_per_loan).to_csv(path, index=False)
    expected = get_assignments(load_study(path))

    removed_name, *other_names = rng.permutation(list(FEATURES))
    other_features = {name: FEATURES[name] for name in other_names}
    edits = [
        {"features": other_features},
        {"features": other_features | {removed_name: FEATURES[removed_name]}},
        {"features": other_features, "left_out": {removed_name: "Unused."}},
        {"features": other_features, "protected": {removed_name: {}}},
        {"features": {"Balance": {}} | FEATURES},
        {"features": FEATURES | {"term": {"kind": "categorical"}, "arrears": {"missing": [0]}}},
        {"id": "id", "date": "applied", "incumbent": {"column": "balance", "higher": "safer"}},
    ]
    for keys in edits:
        assert get_assignments(load_study(path, rng, **keys)) == expected, keys


@pytest.mark.parametrize("rows_per_loan", [1, 3])
@pytest.mark.parametrize("seed", range(2))
def test_split_is_invariant_to_row_and_column_order(tmp_path, seed, rows_per_loan):
    path = tmp_path / "loans.csv"
    table = create_loan_table(seed, rows_per_loan)
    table.to_csv(path, index=False)
    expected = get_assignments(load_study(path))

    shuffled = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    shuffled.to_csv(path, index=False)
    assert get_assignments(load_study(path), shuffled.id) == expected


def test_split_is_invariant_to_serial_number_values(tmp_path):
    path = tmp_path / "loans.csv"
    table = create_loan_table(seed=0).rename(columns={"id": "#"})
    table.to_csv(path, index=False)
    expected = get_assignments(load_study(path))

    shuffled = table.sample(frac=1, random_state=0)
    shuffled.assign(**{"#": np.arange(len(table))}).to_csv(path, index=False)
    assert get_assignments(load_study(path), shuffled["#"]) == expected


def write_european_csv(table, path):
    formatted = table.rename(columns=str.upper)
    if "amount" in table:
        formatted["AMOUNT"] = table.amount.map("{:,}".format).str.replace(",", ".")
    formatted.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False)


WRITER_BY_FILE_NAME = {
    "european.csv": write_european_csv,
    "loans.parquet": pd.DataFrame.to_parquet,
    "loans.xlsx": lambda table, path: table.to_excel(path, index=False),
    "loans.dta": lambda table, path: table.to_stata(path, write_index=False),
}


@pytest.mark.parametrize("file_name", WRITER_BY_FILE_NAME)
@pytest.mark.parametrize("is_discrete", [False, True])
def test_split_is_invariant_to_file_format(tmp_path, file_name, is_discrete):
    table = create_loan_table(seed=0, rows_per_loan=2)
    if is_discrete:
        table = table[[*DISCRETE_COLUMNS, "id"]]
    features = {name: options for name, options in FEATURES.items() if name in table}
    table.to_csv(tmp_path / "loans.csv", index=False)
    WRITER_BY_FILE_NAME[file_name](table, tmp_path / file_name)

    expected = get_assignments(load_study(tmp_path / "loans.csv", features=features))
    assert get_assignments(load_study(tmp_path / file_name, features=features)) == expected


def test_split_is_invariant_to_declaring_user_missing_code_as_special_code(tmp_path):
    path = tmp_path / "loans.sav"
    table = create_loan_table(seed=0)
    table.loc[::10, "amount"] = 99_999
    pyreadstat.write_sav(table, path, missing_ranges={"amount": [99_999]})
    expected = get_assignments(load_study(path))

    study = load_study(path, features=FEATURES | {"amount": {"special_codes": [99_999]}})
    assert study.loans.X.amount.max() == 99_999
    assert get_assignments(study) == expected


def test_different_seeds_produce_different_test_sets(tmp_path):
    path = tmp_path / "loans.csv"
    create_loan_table(seed=0).to_csv(path, index=False)
    test_rows = [set(load_study(path, seed=seed).split().test.y.index) for seed in (0, 1)]
    assert len(set.intersection(*test_rows)) < len(test_rows[0]) / 2


def test_unused_columns_of_any_type_are_accepted(tmp_path):
    table = create_loan_table(seed=0, rows_per_loan=2)[DISCRETE_COLUMNS]
    table = table.assign(a_list=[[1, 2]] * len(table), a_null=None, a_text=["1,5", "2.5"] * 300)
    table.to_parquet(tmp_path / "loans.parquet")
    assert len(load_study(tmp_path / "loans.parquet", features={"term": {}}).loans) == len(table)
