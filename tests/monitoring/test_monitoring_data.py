"""Monitoring data is parsed by the same rules as training data."""

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


def add_design_columns(table):
    """Add the weight column ``weight`` and the borrower column ``client``."""
    return table.assign(weight=1 + table.index % 3, client=table.ref)


@pytest.fixture(scope="module")
def frozen_model_factory(study_factory, loan_factory):
    """A function that freezes a weighted study, with ``target_yaml`` appended to its keys.

    If ``other_label`` is given, it replaces the target of 20 loans.
    """
    table = add_design_columns(loan_factory(1_000, 0))

    def freeze_study(target_yaml="", other_label=None):
        loans = table.copy()
        if other_label:
            loans.loc[:19, "status"] = other_label
        extra_yaml = f"weight: weight\nborrower: client\n{target_yaml}\n"
        return xh.freeze(study_factory(loans, extra_yaml=extra_yaml))

    return freeze_study


@pytest.fixture(scope="module")
def weighted_model(frozen_model_factory):
    return frozen_model_factory()


@pytest.fixture
def batch(loan_factory):
    return add_design_columns(loan_factory(300, 1))


@pytest.fixture(params=["dataframe", "file"])
def batch_loader(request, tmp_path):
    """A function that passes a table to ``later_loans``, directly or as a CSV file."""

    def load_batch(model, table):
        if request.param == "dataframe":
            return xh.later_loans(model, table)
        table.to_csv(tmp_path / "batch.csv", index=False)
        return xh.later_loans(model, tmp_path / "batch.csv")

    return load_batch


def test_column_names_match_case_insensitively(weighted_model, batch, batch_loader):
    loans = batch_loader(weighted_model, batch.rename(columns=str.upper))
    assert loans.y.tolist() == (batch.status == "lost").tolist()
    assert loans.dates.tolist() == batch.applied.tolist()
    assert loans.weights.tolist() == batch.weight.tolist()
    assert loans.borrowers.nunique() == len(batch)


def test_duplicate_target_column_raises_error(weighted_model, batch, batch_loader):
    table = pd.concat([batch, batch.status], axis=1)
    with pytest.raises(xh.InputError, match="more than one column is named 'status'"):
        batch_loader(weighted_model, table)


def test_missing_borrower_ids_are_separate_borrowers(weighted_model, batch, batch_loader):
    borrower_ids = ["NULL", "NULL", "", None, "007", "7", "C1", "c1"]
    loans = batch_loader(weighted_model, batch.head(8).assign(client=borrower_ids))
    borrower_codes, _ = pd.factorize(loans.borrowers)
    assert borrower_codes.tolist() == [0, 1, 2, 3, 4, 4, 5, 5]


def test_duplicate_index_labels_do_not_merge_borrowers(weighted_model, batch):
    table = batch.head(4).assign(client=["NULL", "a", "NULL", "a"]).set_axis([0, 0, 0, 0])
    borrower_codes, _ = pd.factorize(xh.later_loans(weighted_model, table).borrowers)
    assert borrower_codes.tolist() == [0, 1, 2, 1]


def test_zero_weight_rows_are_excluded(weighted_model, batch, batch_loader):
    batch.loc[batch.index % 4 == 0, "weight"] = 0
    expected = batch[batch.weight > 0]
    loans = batch_loader(weighted_model, batch)
    assert loans.X.income.tolist() == expected.income.tolist()
    assert loans.weights.tolist() == expected.weight.tolist()
    pd.testing.assert_frame_equal(
        xh.monitor(weighted_model, loans), xh.monitor(weighted_model, expected)
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "'weight' is missing, negative or infinite in 1 of 2 rows"),
        ([1, np.nan], "'weight' is missing, negative or infinite in 1 of 2 rows"),
        ([0, 0], "'weight' is 0 in every row"),
    ],
)
def test_invalid_weights_raise_error(weighted_model, batch, batch_loader, weights, message):
    with pytest.raises(xh.InputError, match=message):
        batch_loader(weighted_model, batch.head(2).assign(weight=weights))


@pytest.mark.parametrize("marker", [None, "NULL"])
def test_all_missing_columns_parse_to_no_targets_or_dates(
    weighted_model, batch, batch_loader, marker
):
    loans = batch_loader(weighted_model, batch.assign(status=marker, applied=marker))
    assert loans.y.isna().all()
    assert loans.dates is None


@pytest.mark.parametrize(("label", "expected"), [("paid", 0), ("LOST", 1)])
def test_later_loans_accepts_target_with_single_class(weighted_model, batch, label, expected):
    loans = xh.later_loans(weighted_model, batch.assign(status=label))
    assert (loans.y == expected).all()


@pytest.mark.parametrize("labels", [["paid", "lost", "Current"], ["lost", "Current"], ["Current"]])
def test_unknown_label_is_reported_when_good_label_is_implicit(
    weighted_model, batch, batch_loader, labels
):
    batch["status"] = np.resize(labels, len(batch))
    with pytest.raises(
        xh.InputError, match=r"'status' has an unknown label in \d+ rows: 'Current'"
    ):
        batch_loader(weighted_model, batch)


def test_unknown_label_is_reported_when_all_labels_are_declared(frozen_model_factory, batch):
    model = frozen_model_factory("good: paid\nneither: [sold]")
    batch.loc[:4, "status"] = "sold"
    assert xh.later_loans(model, batch).y.isna().sum() == 5
    with pytest.raises(xh.InputError, match="unknown label in 300 rows: 'Current'"):
        xh.later_loans(model, batch.assign(status="Current"))


def test_undeclared_label_parses_as_missing_only_if_in_development_data(
    frozen_model_factory, batch
):
    model = frozen_model_factory("good: paid", other_label="sold")
    batch.loc[:4, "status"] = "sold"
    assert xh.later_loans(model, batch).y.isna().sum() == 5
    with pytest.raises(xh.InputError, match="unknown label in 5 rows: 'Current'"):
        xh.later_loans(model, batch.replace({"status": {"sold": "Current"}}))
