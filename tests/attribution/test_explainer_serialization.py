import json
from pathlib import Path

import pytest

from xaihelpers import InputError
from xaihelpers.attribution.explainer import deserialize_explainer

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "serving" / "format_1"


def load_serialized_explainer(model_name):
    model_path = FORMAT_1_DIRECTORY / f"{model_name}.json"
    return json.loads(model_path.read_text(encoding="utf-8"))["estimator"]


@pytest.mark.parametrize("model_name", ["logistic_woe", "network_monotone", "boosted_trees"])
def test_round_trip_preserves_format_1_keys_and_values(model_name):
    serialized = load_serialized_explainer(model_name)

    round_tripped = deserialize_explainer(serialized).to_dict()

    assert list(round_tripped.items()) == list(serialized.items())


def test_deserialize_explainer_rejects_a_missing_key():
    serialized = load_serialized_explainer("network_monotone")
    del serialized["outgoing"]
    with pytest.raises(InputError, match="key 'outgoing' is missing"):
        deserialize_explainer(serialized)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"kind": "Unknown"}, "'kind' is 'Unknown'"),
        ({"output_weights": [1.0]}, "Unknown key 'output_weights'"),
        ({"outgoing": []}, r"'outgoing' has shape \(0,\)"),
        ({"intercept": float("inf")}, "'intercept' contains NaN or infinity"),
        ({"groups": [-1]}, "'groups' contains the out-of-range value -1"),
        ({"scale": "odds"}, "'scale' is 'odds'"),
    ],
)
def test_deserialize_explainer_error_names_the_invalid_key(overrides, message):
    serialized = load_serialized_explainer("network_monotone") | overrides
    with pytest.raises(InputError, match=message):
        deserialize_explainer(serialized)
