import numpy as np
import pytest

from xaihelpers.stability.summary import (
    QUANTITIES,
    build_variance_table,
    compute_top_weight_variance,
    summarize_experiment,
)


def test_top_weight_variance_uses_modal_top_feature_not_largest_mean():
    # Feature 0 is the top feature in two of three runs, and its variance is 8/3.
    first_row = [[-3, 1], [-5, 1], [-1, 90]]
    second_row = [[0, 2], [1, 2], [0, 2]]
    attributions = np.stack([first_row, second_row], axis=1)
    assert compute_top_weight_variance(attributions) == pytest.approx(4 / 3)


def test_top_weight_variance_is_exactly_zero_for_identical_runs():
    assert compute_top_weight_variance(np.full((30, 2, 3), 0.1)) == 0


def test_variance_table_filters_by_experiment_and_appends_mean():
    def make_unit(second_run_value):
        two_runs = np.array([[[0.0]], [[second_run_value]]])
        return {("forest", quantity): two_runs for quantity in QUANTITIES}

    units = {
        ("a", "stability"): make_unit(2),
        ("b", "stability"): make_unit(6),
        ("a", "robustness"): make_unit(9),
    }
    table = build_variance_table(summarize_experiment(units), "stability", "forest")
    assert table["LIME"].to_dict() == {"a": 1, "b": 9, "Average": 5}
    assert "Prediction" not in table
