import pandas as pd
import pytest

import xaihelpers as xh


@pytest.mark.parametrize(
    ("counts", "complementary", "expected_indices"),
    [
        pytest.param([0, 10, 500], True, [], id="empty_row_and_minimum_count"),
        pytest.param([500, 9, 0, 20], True, [1, 3], id="smallest_nonempty_row_is_complement"),
        pytest.param([4, 5, 20, 500], True, [0, 1, 2], id="small_rows_total_nine"),
        pytest.param([5, 5, 20], True, [0, 1], id="small_rows_total_ten"),
        pytest.param([1, 0], True, [0], id="no_complement_available"),
        pytest.param([1, 20, 500], False, [0], id="no_total"),
    ],
)
def test_suppress_small_cells_masks_low_count_rows_and_complementary_row(
    counts, complementary, expected_indices
):
    table = pd.DataFrame({"rows": counts, "rate": 0.5})
    result = xh.suppress_small_cells(table, counts, complementary=complementary)
    assert result.index[result.isna().all(axis=1)].tolist() == expected_indices
    assert result.drop(index=expected_indices).equals(
        table.drop(index=expected_indices).astype(result.dtypes)
    )


def test_suppress_small_cells_preserves_unselected_columns_and_input_table():
    table = pd.DataFrame({"forecast": [0.1, 0.2, 0.3], "too_low": [True, False, True]})
    result = xh.suppress_small_cells(table, counts=[1, 20, 500], columns=["too_low"])
    assert result["forecast"].tolist() == [0.1, 0.2, 0.3]
    assert result["too_low"].dropna().tolist() == [True]
    assert table["too_low"].tolist() == [True, False, True]


def test_suppress_small_cells_rejects_counts_with_length_mismatch():
    with pytest.raises(xh.InputError, match=r"counts has shape \(1,\), expected \(2,\)"):
        xh.suppress_small_cells(pd.DataFrame({"rows": [1, 20]}), counts=[1])
