import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import xaihelpers as xh
from xaihelpers.data.dependence import measure_group_dependence

STUDIES_DIRECTORY = Path(__file__).parents[2] / "book/studies"
NUMERIC_NAMES = ["income", "dti", "months", "balance"]


def create_loan_table(loan_count, rows_per_loan, seed=0):
    """Return ``rows_per_loan`` near-duplicates of each loan (1% noise), and each row's group."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.6, loan_count),
            "dti": rng.uniform(0, 40, loan_count),
            "months": rng.exponential(80, loan_count),
            "balance": rng.lognormal(8, 1, loan_count),
            "home": rng.choice(["own", "rent", "other"], loan_count),
        }
    )
    table["bad"] = (rng.random(loan_count) < expit(0.06 * table.dti - 2.4)).astype(int)
    groups = np.repeat(np.arange(loan_count), rows_per_loan)
    table = table.iloc[groups].reset_index(drop=True)
    table[NUMERIC_NAMES] *= rng.normal(1, 0.01, (len(table), len(NUMERIC_NAMES)))
    return table, groups


def add_unrelated_and_leaking_columns(table):
    """Add IDs and dates that differ between near-duplicates, and target leakage columns."""
    rng = np.random.default_rng(1)
    row_count = len(table)
    amount_lent = table.balance.round(-1)
    return table.assign(
        application_number=rng.permutation(row_count),
        reference=[f"L{index}" for index in rng.permutation(row_count)],
        applied=np.datetime64("2020-01-01") + rng.integers(0, 900, row_count),
        period=rng.integers(0, 60, row_count),
        status=np.where(table.bad, "Charged Off", "Fully Paid"),
        recoveries=table.bad * rng.random(row_count),
        lent=amount_lent,
        repaid=amount_lent * np.where(table.bad, rng.random(row_count), 1),
    )


@pytest.fixture
def table_loader(tmp_path):
    def write_and_load_study(table, **keys):
        table.to_parquet(tmp_path / "loans.parquet", index=False)
        content = {
            "version": 1,
            "data": {"file": "loans.parquet"},
            "target": "bad",
            "bad": 1,
            "features": {name: {} for name in NUMERIC_NAMES},
        }
        (tmp_path / "study.yml").write_text(json.dumps(content | keys), encoding="utf-8")
        return xh.load_study(tmp_path / "study.yml")

    return write_and_load_study


def compute_intact_fraction(study, groups):
    """Return the proportion of ``groups`` with two or more rows that lie in one fold."""
    folds = pd.Series(study.loans.folds(5)).groupby(groups)
    return (folds.nunique()[folds.size() > 1] == 1).mean()


def test_near_duplicates_do_not_inflate_cross_validated_auc(table_loader):
    table, groups = create_loan_table(loan_count=900, rows_per_loan=5)
    study = table_loader(table)

    def cross_validate(model_name, borrowers):
        loans = replace(study.loans, borrowers=borrowers)
        folds = loans.folds(3)
        pds = np.empty(len(loans))
        for fold in range(3):
            model = xh.fit(xh.make_model(model_name, study), loans.take(folds != fold))
            pds[folds == fold] = xh.risk(model, loans.X[folds == fold])
        return roc_auc_score(loans.y, pds)

    for model_name in ("logistic_woe", "boosted_trees"):
        true_auc = cross_validate(model_name, pd.Series(groups))
        assert cross_validate(model_name, study.loans.borrowers) < true_auc + 0.02
    assert cross_validate("boosted_trees", borrowers=None) > true_auc + 0.1


@pytest.mark.parametrize(("loan_count", "rows_per_loan"), [(900, 5), (150, 20), (8_000, 2)])
def test_near_duplicates_are_grouped_despite_id_date_and_target_leakage_columns(
    table_loader, loan_count, rows_per_loan
):
    table, groups = create_loan_table(loan_count, rows_per_loan)
    study = table_loader(add_unrelated_and_leaking_columns(table))
    assert compute_intact_fraction(study, groups) > 0.95
    # Among 8,000 loans, some distinct ones are near-duplicates in the 3 usable numeric columns.
    assert study.near_duplicates.group_count == pytest.approx(loan_count, rel=0.2)
    assert study.near_duplicates.correlation > 0.8
    assert any("near-duplicates" in note for note in study.notes)


def test_near_duplicates_are_grouped_if_most_loans_are_unique(table_loader):
    table, groups = create_loan_table(2_500, rows_per_loan=np.where(np.arange(2_500) < 200, 3, 1))
    study = table_loader(table)
    assert compute_intact_fraction(study, groups) > 0.95
    assert study.near_duplicates.loan_count < 800


@pytest.mark.parametrize("seed", range(3))
def test_target_leakage_columns_do_not_group_independent_loans(table_loader, seed):
    table, _ = create_loan_table(loan_count=2_000, rows_per_loan=1, seed=seed)
    table["limit"] = table.income * np.random.default_rng(seed).lognormal(0, 0.2, len(table))
    table["payment"] = table.income * table.dti
    study = table_loader(add_unrelated_and_leaking_columns(table))
    assert study.loans.borrowers is None
    assert study.near_duplicates.group_count == 0


def test_near_duplicates_with_independent_outcomes_are_not_grouped(table_loader):
    table, _ = create_loan_table(loan_count=400, rows_per_loan=5)
    table["bad"] = np.random.default_rng(2).permutation(table.bad)
    assert table_loader(table).loans.borrowers is None


def test_declared_borrowers_are_merged_only_if_residuals_are_correlated(table_loader):
    table, groups = create_loan_table(loan_count=400, rows_per_loan=4)
    study = table_loader(table.assign(client=groups), borrower="client")
    assert study.near_duplicates.group_count == 0
    assert study.loans.borrowers.nunique() == 400

    client_ids = table.index // 2
    study = table_loader(table.assign(client=client_ids), borrower="client")
    assert compute_intact_fraction(study, client_ids) == 1
    assert compute_intact_fraction(study, groups) > 0.95


def test_predefined_test_set_excludes_near_duplicates_of_training_rows(table_loader):
    table, groups = create_loan_table(loan_count=400, rows_per_loan=4)
    is_leaked = (groups < 50) & (table.index % 4 == 0)
    table["subset"] = np.where(is_leaked | (groups >= 300), "test", "train")
    study = table_loader(table, split={"column": "subset", "train": "train", "test": "test"})
    test_groups = groups[study.split().test.y.index]
    assert test_groups.min() >= 300
    assert len(test_groups) > 380
    assert "near-duplicate" in study.rows_left_out[0]


def test_near_duplicate_group_count_below_minimum_raises_error(table_loader):
    table, _ = create_loan_table(loan_count=60, rows_per_loan=10)
    with pytest.raises(xh.InputError, match="near-duplicate groups with a default"):
        table_loader(table)


def test_group_dependence_separates_borrower_id_from_random_code():
    table, groups = create_loan_table(loan_count=400, rows_per_loan=4)
    table = add_unrelated_and_leaking_columns(table)
    random_codes = np.random.default_rng(0).permutation(groups)
    assert measure_group_dependence(table, table.bad, groups).is_dependent
    for independent_groups in (random_codes, table.index, np.full(len(table), np.nan)):
        assert not measure_group_dependence(table, table.bad, independent_groups).is_dependent


@pytest.mark.parametrize("source", ["simulated:20000", "credit-data", "lending-club"])
def test_built_in_studies_have_no_near_duplicate_groups(source):
    assert xh.load_study(source).loans.borrowers is None


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    "source", ["taiwan", *sorted(STUDIES_DIRECTORY.glob("*.yml"))], ids=lambda path: Path(path).stem
)
def test_hmeq_is_the_only_public_dataset_with_near_duplicate_groups(source):
    is_grouped = xh.load_study(source).near_duplicates.group_count > 0
    assert is_grouped == (Path(source).stem == "hmeq")
