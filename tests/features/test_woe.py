import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import xaihelpers as xh


def make_data(row_count=2000, seed=0):
    """Return an integer feature from 0 to 9, and a target whose PD increases with it."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 10, row_count)
    return x, (rng.random(row_count) < expit(0.4 * x - 3)).astype(int)


def fit_encoder(values, y, **options):
    return xh.WOEEncoder(**options).fit(pd.DataFrame({"x": values}), y)


def transform_values(encoder, values):
    return encoder.transform(pd.DataFrame({"x": values})).x.to_numpy()


def test_woe_and_iv_match_reference_table():
    counts = [1760, 5238, 7881, 3210, 798, 1223, 1034, 870]
    x = np.repeat([1, 2, 3, 4] * 2, counts)
    y = np.repeat([0] * 4 + [1] * 4, counts)
    encoder = fit_encoder(x, y, edges={"x": [1, 2, 3]})
    assert encoder.bin_table("x").woe[:4].round(3).tolist() == [-0.737, -0.073, 0.503, -0.222]
    assert round(encoder.iv_["x"], 3) == 0.176
    woe = transform_values(encoder, [1.5, 1, 2, -np.inf, np.inf, 1e9])
    assert woe.round(3).tolist() == [-0.073, -0.737, -0.073, -0.737, -0.222, -0.222]


def test_missing_values_and_per_column_special_codes_get_separate_bins():
    x, y = make_data()
    X = pd.DataFrame({"coded": np.where(x == 9, np.nan, x), "uncoded": x, "constant": -1.0})
    encoder = xh.WOEEncoder(special_codes={"coded": [0.0], "constant": [-1]}).fit(X, y)
    table = encoder.bin_table("coded")
    woe = encoder.transform(X)
    assert table.rows[["code 0", "missing"]].tolist() == [(x == 0).sum(), (x == 9).sum()]
    assert set(woe.coded[x == 0]) == {table.woe["code 0"]}
    assert set(woe.coded[x == 9]) == {table.woe["missing"]}
    assert "code 0" not in encoder.bin_table("uncoded").index
    assert encoder.bin_table("constant").rows["code -1"] == len(x)


@given(st.lists(st.floats(width=32), min_size=1, max_size=30), st.integers(0, 100))
def test_locate_reproduces_bin_counts_of_fit(values, seed):
    rng = np.random.default_rng(seed)
    value_indices = rng.integers(len(values), size=400)
    x = np.array(values)[value_indices]
    y = (rng.random(400) < 0.2 + 0.6 * (value_indices % 2)).astype(int)
    encoder = fit_encoder(x, y)
    table = encoder.bin_table("x")
    bin_indices = encoder.locate(pd.DataFrame({"x": x})).x
    assert np.bincount(bin_indices, minlength=len(table)).tolist() == table.rows.tolist()
    assert np.bincount(bin_indices, y, minlength=len(table)).tolist() == table.defaults.tolist()


def test_categories_are_normalized_and_unknown_category_is_counted_with_zero_woe():
    x, y = make_data()
    categories = np.select([x > 6, x > 3], ["Sales", "sales "], default="Office")
    encoder = fit_encoder(categories, y)
    assert encoder.bin_table("x").rows.tolist() == [(x <= 3).sum(), (x > 3).sum(), 0]
    assert np.sign(transform_values(encoder, ["SALES", "Office", "Pilot"])).tolist() == [-1, 1, 0]
    assert encoder.count_unseen(pd.DataFrame({"x": ["Pilot", "Office", None]}))["x"] == 1


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float32", "int64[pyarrow]", "category", "string", object]
)
@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_nullable_and_object_dtypes_give_same_bins_as_float64(dtype, categorical):
    x, y = make_data()
    values = pd.Series(x, dtype="Int64").mask(np.arange(len(x)) % 17 == 0)
    encoder = fit_encoder(values.astype(dtype), y, categorical=categorical)
    float_categorical = ["x"] if dtype == "category" else categorical
    float_encoder = fit_encoder(values.astype(float), y, categorical=float_categorical)
    pd.testing.assert_frame_equal(encoder.bin_table("x"), float_encoder.bin_table("x"))
    expected = transform_values(float_encoder, values.astype(float))
    assert (transform_values(float_encoder, values.astype(dtype)) == expected).all()


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]"])
def test_boolean_dtypes_give_same_bins_as_integers(dtype):
    x, y = make_data()
    expected = fit_encoder((x > 5).astype(int), y).bin_table("x")
    pd.testing.assert_frame_equal(fit_encoder(pd.array(x > 5, dtype), y).bin_table("x"), expected)


@pytest.mark.parametrize("levels", [(1, 0), ("y", "n")])
def test_rare_indicator_and_target_leakage_feature_have_large_iv(levels):
    rng = np.random.default_rng(0)
    indicator = rng.random(5000) < 0.02
    y = (rng.random(5000) < np.where(indicator, 0.95, 0.1)).astype(int)
    assert fit_encoder(np.where(indicator, *levels), y).iv_["x"] > 0.5
    assert fit_encoder(np.where(y == 1, *levels), y).iv_["x"] > 10


def test_direction_constraint_overrides_observed_trend():
    x, y = make_data()
    assert fit_encoder(x, y, directions={"x": "lower_risk"}).iv_["x"] == 0
    for edges in (None, {"x": [2, 5]}):
        assert fit_encoder(x, y, edges=edges, directions={"x": "higher_risk"}).iv_["x"] > 0.5


def test_unknown_direction_raises_input_error():
    values, y = make_data()
    with pytest.raises(xh.InputError, match="Unknown direction 'increasing'"):
        fit_encoder(values, y, directions={"x": "increasing"})


def test_manual_edges_raise_only_if_opposite_trend_is_significant():
    x, y = make_data()
    options = {"edges": {"x": [2, 5]}, "directions": {"x": "lower_risk"}}
    with pytest.raises(xh.InputError, match="'x' is declared lower_risk"):
        fit_encoder(x, y, **options)
    noise_ivs = []
    for seed in range(1, 9):
        noise, _ = make_data(seed=seed)
        noise_ivs.append(fit_encoder(noise, y, **options).iv_["x"])
    assert 0 in noise_ivs


def test_transform_aligns_columns_by_name_and_preserves_index():
    x, y = make_data()
    X = pd.DataFrame({"a": x, "b": x[::-1]}, index=x)
    encoder = xh.WOEEncoder().fit(X, y)
    woe = encoder.transform(X.assign(extra=1)[["extra", "b", "a"]])
    pd.testing.assert_frame_equal(woe, encoder.transform(X))
    assert woe.index.equals(X.index)
    with pytest.raises(xh.InputError, match="'b'"):
        encoder.transform(X[["a"]])


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("Good", "Bad"), (0, 0), (0, np.nan)])
def test_fit_rejects_labels_other_than_zero_and_one(labels):
    x, y = make_data()
    with pytest.raises(xh.InputError, match="1 for a default"):
        fit_encoder(x, np.array(labels)[y])
