import numpy as np
import pandas as pd
import pytest

FIRM_COUNT = 200
ROWS_PER_FIRM = 5


@pytest.fixture
def firm_indices():
    return np.repeat(np.arange(FIRM_COUNT), ROWS_PER_FIRM)


@pytest.fixture
def panel(rng, firm_indices):
    """Five rows for each firm, with persistent features and an unobserved default rate."""
    row_count = len(firm_indices)
    default_rates = rng.choice([0.03, 0.7], FIRM_COUNT, p=[0.7, 0.3])
    columns = {
        name: rng.normal(size=FIRM_COUNT)[firm_indices] + rng.normal(0, 0.4, row_count)
        for name in ("leverage", "margin", "liquidity")
    }
    columns["staff"] = rng.lognormal(7, 1, FIRM_COUNT).astype(int)[firm_indices]
    columns["bad"] = rng.binomial(1, default_rates[firm_indices])
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("name", "identifiers"),
    [
        ("x1", np.arange(FIRM_COUNT)),
        ("x2", np.array([f"Works {index} Ltd" for index in range(FIRM_COUNT)])),
        ("gvkey", 1_000 + np.arange(FIRM_COUNT) ** 2),
    ],
)
def test_id_column_with_correlated_rows_is_detected_as_borrower_id(
    panel, firm_indices, init_runner, name, identifiers
):
    study = init_runner(panel.assign(**{name: identifiers[firm_indices]})).study
    assert study.borrower == name
    assert list(study.features) == ["leverage", "margin", "liquidity", "staff"]


def test_numeric_feature_constant_within_firm_is_not_detected_as_borrower_id(panel, init_runner):
    study = init_runner(panel).study
    assert study.borrower is None
    assert "staff" in study.features


def test_predictive_categorical_feature_is_not_detected_as_borrower_id(loans, init_runner, rng):
    outlet_indices = rng.integers(100, size=len(loans))
    loans["outlet"] = [f"Outlet {index}" for index in outlet_indices]
    loans["bad"] = rng.binomial(1, np.where(outlet_indices < 30, 0.7, 0.05))
    study = init_runner(loans).study
    assert study.borrower is None
    assert "outlet" in study.features


def test_panel_index_is_excluded_but_increasing_feature_is_not(
    panel, firm_indices, init_runner, rng
):
    panel["firm"] = firm_indices
    panel["x1"] = np.tile(np.arange(ROWS_PER_FIRM), FIRM_COUNT)
    panel["years_trading"] = panel.x1 + rng.integers(40, size=FIRM_COUNT)[firm_indices]
    # `staff` is constant for a firm, as this is, but does not determine it.
    panel["owner_sex"] = rng.choice(["male", "female"], FIRM_COUNT)[firm_indices]
    study = init_runner(panel).study
    assert study.borrower == "firm"
    assert study.left_out.keys() == {"x1", "owner_sex"}
