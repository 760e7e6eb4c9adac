import json

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.data.schema import Feature
from xaihelpers.features.encoders import RawEncoder, TreeEncoder
from xaihelpers.features.monotone import MonotoneEncoder

FEATURES = {"code": Feature(kind="categorical")}
parametrize_encoders = pytest.mark.parametrize(
    "encoder",
    [xh.WOEEncoder(), RawEncoder(FEATURES), TreeEncoder(FEATURES), MonotoneEncoder(FEATURES)],
    ids=lambda encoder: type(encoder).__name__,
)


def make_high_cardinality_data(seed, default_rate=0.2, effect=0.0, row_count=3000):
    """Return X, y and a mask of the rows whose PD is raised by `effect`: 10 of 200 categories."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(200, size=row_count)
    has_effect = codes < 10
    probabilities = default_rate + np.where(has_effect, effect, 0)
    y = (rng.random(row_count) < probabilities).astype(int)
    return pd.DataFrame({"code": [f"c{code}" for code in codes]}), y, has_effect


@parametrize_encoders
@pytest.mark.parametrize(("default_rate", "good_weight"), [(0.2, 1), (0.02, 1), (0.5, 10)])
def test_random_categories_are_encoded_as_constant(encoder, default_rate, good_weight):
    for seed in range(10):
        X, y, _ = make_high_cardinality_data(seed, default_rate)
        encoder.fit(X, y, sample_weight=np.where(y, 1, good_weight), borrowers=X.index)
        assert (encoder.transform(X).nunique() == 1).all()


@parametrize_encoders
def test_repeated_loans_of_a_borrower_do_not_make_random_categories_significant(encoder):
    X, y, _ = make_high_cardinality_data(seed=0)
    borrowers = np.repeat(X.index, 4)
    X = X.loc[borrowers]
    y = y[borrowers]
    assert (encoder.fit(X, y, borrowers=borrowers).transform(X).nunique() == 1).all()
    assert (encoder.fit(X, y).transform(X).nunique() > 1).any()


@parametrize_encoders
def test_categories_with_synthetic_effect_are_not_pooled(encoder):
    X, y, has_effect = make_high_cardinality_data(seed=0, effect=0.5)
    inputs = encoder.fit(X, y).transform(X)
    is_separate = (inputs != inputs.mode().iloc[0]).any(axis=1)
    assert is_separate[has_effect].mean() > 0.6
    assert is_separate[~has_effect].mean() < 0.03


@parametrize_encoders
def test_rare_category_is_not_serialized_and_is_encoded_as_unknown(encoder):
    X = pd.DataFrame({"code": ["own"] * 300 + ["rent"] * 300 + ["Zanzibar"] * 3})
    y = np.r_[np.arange(300) % 10 == 0, np.arange(300) % 2, 1, 0, 1]
    encoder.fit(X, y, sample_weight=np.full(len(y), 100), borrowers=X.index)
    assert "Zanzibar" not in json.dumps(encoder.encodings_["code"].to_dict())
    X_test = pd.DataFrame({"code": ["Zanzibar", "new"]})
    rare_inputs, unknown_inputs = encoder.transform(X_test).to_numpy()
    assert (rare_inputs == unknown_inputs).all()
