import json
import subprocess
import sys

import numpy as np
import pytest

import xaihelpers as xh
from xaihelpers.features.encoding import FeatureEncoding, encode_features, get_used_encodings


@pytest.mark.parametrize(
    "name", ["logistic_woe", "logistic_raw", "logistic_monotone", "boosted_trees"]
)
def test_json_round_trip_gives_identical_inputs_for_a_frame_and_a_single_row(name):
    study = xh.load_study("simulated:1000")
    train, _, test = study.split()
    model = xh.fit(xh.make_model(name, study), train)
    encodings = {}
    for feature, encoding in get_used_encodings(model).items():
        serialized = json.dumps(encoding.to_dict(), allow_nan=False)
        encodings[feature] = FeatureEncoding.from_dict(json.loads(serialized))

    expected = model[:-1].transform(test.X).to_numpy()
    np.testing.assert_array_equal(encode_features(encodings, test.X), expected)
    single_row = {feature: [value] for feature, value in test.X.iloc[7].items()}
    np.testing.assert_array_equal(encode_features(encodings, single_row), expected[7:8])


def test_encoding_module_imports_no_modelling_library():
    code = "import sys, xaihelpers.features.encoding; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "scipy", "keras", "optbinning"} & set(modules)
