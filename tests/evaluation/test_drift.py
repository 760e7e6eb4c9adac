import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


def test_categorical_psi_matches_manual_calculation():
    before = ["a"] * 50 + ["b"] * 30 + ["c"] * 20
    after = ["a"] * 60 + ["b"] * 60 + ["c"] * 80
    expected = (0.3 - 0.5) * np.log(0.3 / 0.5) + (0.4 - 0.2) * np.log(0.4 / 0.2)
    assert xh.population_shift(before, after).psi == pytest.approx(expected)


def test_numeric_values_are_binned_at_baseline_quantiles():
    after = [-np.inf, 0, 50, 51, 60, 70, 80, 90, 1e9, np.inf]
    expected = (0.3 - 0.5) * np.log(0.3 / 0.5) + (0.7 - 0.5) * np.log(0.7 / 0.5)
    assert xh.population_shift(range(1, 101), after, bins=2).psi == pytest.approx(expected)


def test_empty_bin_is_smoothed_by_half_a_row_of_smaller_sample():
    result = xh.population_shift(["a"] * 100, ["a"] * 8 + ["new", "newer"])
    expected = (0.8 - 1) * np.log(0.8) + 0.2 * np.log(0.25 / 0.05)
    assert result.psi == pytest.approx(expected)


@pytest.mark.parametrize("rare_value", [-5.0, 5.0, np.nan])
def test_rare_value_is_binned_separately_from_point_mass(rare_value):
    result = xh.population_shift([0] * 98 + [rare_value] * 2, [0] * 80 + [rare_value] * 20)
    assert result.psi == pytest.approx(-0.18 * np.log(0.8 / 0.98) + 0.18 * np.log(10))


def test_population_shift_assigns_special_code_to_separate_bin():
    before = np.r_[-1, 1:100]
    after = np.r_[[-1] * 10, 10:100]
    assert xh.population_shift(before, after).psi == 0
    assert xh.population_shift(before, after, special_codes=[-1]).psi > 0.1


@pytest.mark.parametrize("column", [[np.nan] * 5, [3.0] * 5, pd.Categorical(["a", None, "b"])])
def test_psi_of_identical_samples_is_zero(column):
    assert xh.population_shift(column, column).psi == 0


def test_critical_value_has_five_percent_false_positive_rate():
    rng = np.random.default_rng(0)
    results = [xh.population_shift(rng.random(900), rng.random(300)) for _ in range(300)]
    false_positive_rate = np.mean([result.psi > result.critical_value for result in results])
    assert 0.02 < false_positive_rate < 0.09


def test_population_shift_rejects_empty_sample():
    with pytest.raises(xh.InputError, match="at least one row"):
        xh.population_shift([1, 2], [])
