from pathlib import Path

import numpy as np
import pytest

import xaihelpers as xh
from xaihelpers.features.encoding import FeatureEncoding
from xaihelpers.serving.row_encoding import RowEncoder


@pytest.mark.parametrize(
    "model_name", ["logistic_woe", "logistic_raw", "network_monotone", "boosted_trees"]
)
def test_row_encoder_is_bitwise_identical_to_column_encoder(model_name):
    model = xh.load_model(Path(__file__).with_name("format_1") / f"{model_name}.json")
    for name, record in model.file.encodings.items():
        encoding = FeatureEncoding.from_dict(record.model_dump(exclude_none=True))
        if record.is_numeric:
            breakpoints = np.r_[record.edges, record.knots, record.special_codes]
            neighbours = [np.nextafter(breakpoints, limit) for limit in (-np.inf, np.inf)]
            values = np.r_[breakpoints, *neighbours, 0.77 * breakpoints, np.nan, np.inf, -np.inf]
        else:
            values = np.array(["Sales", " OFFICE", "se", "Pilot", None, np.nan], dtype=object)
        encoder = RowEncoder({name: encoding})
        actual = np.vstack([encoder.encode_row({name: row}) for row in values[:, None]])
        np.testing.assert_array_equal(actual, np.transpose(list(encoding.encode_column(values))))
