from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import xaihelpers as xh
from xaihelpers.features.optimal_binning import TURNING_POINT_PENALTY, merge_bins

CLASS_COUNTS = st.lists(st.tuples(st.integers(1, 300), st.integers(1, 60)), min_size=1, max_size=7)


def compute_objective(counts, cuts, direction):
    """Return the objective of `merge_bins` for `cuts`, or -inf if they violate `direction`."""
    goods, bads = np.add.reduceat(counts, [0, *(cut + 1 for cut in cuts)], axis=1)
    step_signs = np.sign(np.diff(bads / goods))
    sign_changes = np.diff(step_signs)
    turning_points = sign_changes[sign_changes != 0].tolist()
    is_feasible = {
        "higher_risk": (step_signs > 0).all(),
        "lower_risk": (step_signs < 0).all(),
        "u_shaped": turning_points in ([], [2]),
        None: len(turning_points) <= 1,
    }
    if not step_signs.all() or not is_feasible[direction]:
        return -np.inf
    chi_square = xh.weight_of_evidence(goods, bads).iv.sum() / (1 / goods.sum() + 1 / bads.sum())
    if direction is None:
        return chi_square - TURNING_POINT_PENALTY * len(turning_points)
    return chi_square


@pytest.mark.parametrize("direction", ["higher_risk", "lower_risk", "u_shaped", None])
@given(CLASS_COUNTS)
def test_merge_bins_matches_exhaustive_search(direction, class_counts):
    counts = np.array(class_counts).T
    bin_count = len(class_counts)
    expected = max(
        compute_objective(counts, cuts, direction)
        for cut_count in range(bin_count)
        for cuts in combinations(range(bin_count - 1), cut_count)
    )
    cuts, objective = merge_bins(counts, direction)
    assert compute_objective(counts, cuts, direction) == pytest.approx(expected, abs=1e-4)
    assert objective == pytest.approx(expected, abs=1e-4)


def test_smaller_min_bin_share_is_selected_for_tail_effect_but_not_for_linear_trend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((5000, 2)), columns=["tail", "linear"])
    probabilities = 0.1 + 0.1 * X["linear"] + np.where(X["tail"] > 0.985, 0.7, 0)
    y = (rng.random(5000) < probabilities).astype(int)
    encoder = xh.WOEEncoder(min_bin_share=(0.05, 0.01)).fit(X, y)
    assert encoder.bins_["tail"].edges[-1] == pytest.approx(0.985, abs=0.002)
    assert encoder.bin_table("linear").share[:-1].min() >= 0.05


def test_information_value_matches_optbinning():
    from optbinning import OptimalBinning

    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    y = (rng.random(len(x)) < expit(0.5 * (x - 0.5) ** 2 - 2.5)).astype(int)
    expected = OptimalBinning().fit(x, y).binning_table.build().loc["Totals", "IV"]
    encoder = xh.WOEEncoder().fit(pd.DataFrame({"x": x}), y)
    assert encoder.iv_["x"] == pytest.approx(expected, rel=0.01)
