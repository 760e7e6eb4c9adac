import numpy as np
import pytest


@pytest.mark.parametrize("non_missing_count", [8, 126])
def test_sparse_column_of_person_names_is_excluded(loans, init_runner, rng, non_missing_count):
    empty_values = [""] * (len(loans) - non_missing_count)
    loans["contact"] = [f"Ann Example{index}" for index in range(non_missing_count)] + empty_values
    loans["other_lender"] = [
        *rng.choice(["bank", "shop", "card"], non_missing_count),
        *empty_values,
    ]
    result = init_runner(loans)
    assert list(result.study.left_out) == ["contact"]
    assert "Example" not in result.summary + result.study_yaml


def test_init_parses_na_as_category_only_with_empty_strings_and_stata_codes_as_missing(
    loans, init_runner, rng
):
    values_by_column = {
        "land": ["NA", "ZA", "BW", ""],
        "state": ["NA", "CA", "NY", "NY"],
        "count": [".a", "0", "1", "2"],
        "branch": [".b", "1", "2", "3"],
    }
    for name, values in values_by_column.items():
        loans[name] = [values[0], *rng.choice(values, len(loans) - 1)]
    X = init_runner(loans).study.loans.X
    assert X[list(values_by_column)].iloc[0].isna().tolist() == [False, True, True, True]
    assert X["count"].dtype == float


def test_column_with_few_numeric_rows_is_categorical_unless_it_has_one_text_value(
    loans, init_runner, rng
):
    numbers = rng.integers(1_000, 90_000, len(loans)).astype(str)
    trends = rng.choice(["rising", "falling", "steady"], len(loans))
    loans["trend"] = np.where(loans.index < 40, numbers, trends)
    loans["other_debt"] = np.where(loans.index > 800, numbers, "refused")
    study = init_runner(loans).study
    assert study.loans.X.trend[40:].tolist() == trends[40:].tolist()
    assert study.loans.X.other_debt[801:].tolist() == numbers[801:].astype(float).tolist()


@pytest.mark.parametrize(("name", "value_count"), [("Co_Code", 900_000), ("x1", 9_000)])
def test_unique_integers_are_detected_as_id_by_name_suffix_or_density(
    loans, init_runner, rng, name, value_count
):
    loans[name] = rng.choice(value_count, len(loans), replace=False)
    loans["deposit"] = rng.integers(9_000, size=len(loans))
    study = init_runner(loans).study
    assert study.id == name
    assert list(study.features) == ["income", "arrears", "deposit"]
