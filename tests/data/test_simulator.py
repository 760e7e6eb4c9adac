import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.data.simulator import WINDOWS


@pytest.fixture(scope="module")
def clients():
    return xh.simulate(30_000, seed=3)


def test_simulated_study_has_documented_shape_and_stratified_split():
    study = xh.load_study("simulated")
    assert study.loans.X.shape == (200_000, 33)
    assert study.loans.y.mean() == pytest.approx(0.144, abs=0.003)
    subsets = study.split()
    assert [len(subset) for subset in subsets] == pytest.approx([120_000, 40_000, 40_000], abs=2)
    assert np.ptp([subset.y.mean() for subset in subsets]) < 1e-4
    assert pd.concat([subset.y for subset in subsets]).index.is_unique


def test_windows_are_nested_and_ratios_are_consistent(clients):
    for prefix in ("tot_credit_searches", "worst_arrears"):
        assert (np.diff(clients[[f"{prefix}_l{window}m" for window in WINDOWS]]) >= 0).all()
    assert (clients.tot_declines_l12m <= clients.tot_credit_searches_l12m).all()
    assert (clients.active_loans_in_arrears <= clients.tot_loans_in_arrears).all()
    ratio = clients.tot_monthly_instalment / clients.monthly_income
    np.testing.assert_allclose(clients.monthly_inst_to_income, ratio)


def test_default_rates_match_true_pd(clients):
    table = xh.calibration_table(clients.default, clients.true_risk)
    np.testing.assert_allclose(table.observed, table.forecast, atol=0.025)


def test_simulation_is_determined_by_seed(clients):
    pd.testing.assert_frame_equal(xh.simulate(30_000, seed=3), clients)
    assert not xh.simulate(30_000, seed=4).equals(clients)


def test_protected_attributes_are_excluded_from_features(data_dir):
    for name, protected in (("credit-data", {"Marital"}), ("taiwan", {"SEX", "MARRIAGE"})):
        loans = xh.load_study(name).loans
        assert set(loans.protected) == protected
        assert not protected & set(loans.X)
