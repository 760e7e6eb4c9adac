import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


def test_bins_with_a_zero_count_have_exact_default_rate_and_finite_woe():
    table = xh.weight_of_evidence(goods=[900, 1, 0, 0], bads=[100, 0, 3, 0])
    assert table.default_rate[1:3].tolist() == [0, 1]
    assert np.isfinite(table[["woe", "iv"]]).all(axis=None)
    assert np.sign(table.woe[1:]).tolist() == [1, -1, 0]


def test_shrink_scales_woe_of_small_missing_value_bin():
    X = pd.DataFrame({"x": [np.nan] * 2 + [0, 1] * 100})
    y = np.r_[1, 1, np.arange(200) % 5 == 0]
    unshrunk_woe = xh.WOEEncoder(shrink=False).fit(X, y).transform(X).x[0]
    shrunk_woe = xh.WOEEncoder(shrink=True).fit(X, y).transform(X).x[0]
    assert shrunk_woe == pytest.approx(unshrunk_woe * 2 / 12)
    assert unshrunk_woe < -1.5


@pytest.mark.parametrize(
    ("values", "edges", "value_labels", "expected"),
    [
        ([0, 1], [0], {}, ["absent", "present"]),
        ([0, 1], [0.5], {"0": "no", "1": "yes"}, ["no", "yes"]),
        (range(9), [0, 1, 2, 4], {}, ["0", "1", "2", "3 to 4", "5 or more"]),
        (range(9), [3], {}, ["up to 3", "4 or more"]),
        ([0.5, 1, 2.5], [1, 2], {}, ["up to 1", "1 to 2", "above 2"]),
        (range(9), [1.2, 1.5], {}, ["up to 1.2", "1.2 to 1.5", "above 1.5"]),
    ],
)
def test_bin_labels_format_binary_integer_and_float_ranges(values, edges, value_labels, expected):
    X = pd.DataFrame({"x": np.repeat(values, 2)})
    encoder = xh.WOEEncoder(edges={"x": edges}, wording={"x": value_labels}).fit(X, X.index % 2)
    assert encoder.bin_table("x").index.tolist() == [*expected, "missing"]


def test_bin_table_marks_non_empty_bins_with_one_class():
    table = xh.weight_of_evidence(goods=[900, 12, 0, 0], bads=[100, 0, 3, 0])
    assert table.one_class.tolist() == [False, True, True, False]
