import numpy as np
import pandas as pd
import pytest

from xaihelpers.cli.schema_inference.special_codes import detect_special_codes


@pytest.mark.parametrize(
    ("regular_values", "expected_codes"),
    [
        (np.arange(14), [96, 98]),
        (-np.arange(0, 17_000, 20), [365243]),
        (np.arange(100), [-9, -8, -7]),
        (np.arange(0, 9_000, 9), [99_999_999]),
        (np.arange(18, 100), []),
        (np.arange(-3, 4), []),
        (np.array([6, 12, 24, 36, 48, 60, 120]), []),
        (np.arange(-500, 5_000, 7), []),
    ],
)
def test_detect_special_codes_returns_only_sentinel_values(regular_values, expected_codes):
    values = np.concatenate([np.resize(regular_values, 2_000), np.tile(expected_codes, 30)])
    assert detect_special_codes(pd.Series(values, dtype=float)) == expected_codes


def test_special_code_in_three_columns_gets_shared_reason_code(loans, init_runner, rng):
    has_no_record = rng.random(len(loans)) < 0.1
    for name, special_code in {"a": -9, "b": -9, "c": -9, "d": -7}.items():
        loans[name] = np.where(has_no_record, special_code, rng.integers(0, 30, len(loans)))
    features = init_runner(loans).study.features
    assert {features[name].code_reasons[-9].code for name in "abc"} == {"S01"}
    assert list(features["d"].special_codes) == [-7]
    assert not features["d"].code_reasons
