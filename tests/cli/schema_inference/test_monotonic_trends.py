import numpy as np
import pandas as pd
from scipy.special import expit

from xaihelpers.cli.schema_inference.monotonic_trends import detect_monotonic_trend


def get_inferred_directions(study):
    return {
        name: feature.direction
        for name, feature in study.features.items()
        if feature.direction_from_data
    }


def test_significant_trends_set_direction_and_direction_from_data(loans, init_runner, rng):
    loans["flag"] = (rng.random(len(loans)) < 0.03 + 0.2 * loans.bad).astype(int)
    loans["noise"] = rng.random(len(loans))
    expected = {"income": "lower_risk", "arrears": "higher_risk", "flag": "higher_risk"}
    assert get_inferred_directions(init_runner(loans).study) == expected


def test_detect_monotonic_trend_rejects_noise_and_u_shape_and_accepts_hinge(rng):
    row_count = 5_000
    values = pd.Series(rng.normal(size=row_count))
    weights = np.ones(row_count)
    null_directions = [
        detect_monotonic_trend(values, rng.binomial(1, 0.1, row_count), weights) for _ in range(200)
    ]
    assert null_directions.count(None) >= 198

    u_shaped_target = rng.binomial(1, expit((values + 0.4) ** 2 - 3))
    assert detect_monotonic_trend(values, u_shaped_target, weights) is None
    hinge_target = rng.binomial(1, expit(values.clip(lower=0) - 3))
    assert detect_monotonic_trend(values, hinge_target, weights) == "higher_risk"


def test_direction_is_inferred_from_training_rows_only(loans, init_runner, rng):
    # With a unique `income`, the split does not depend on the values of `synthetic`.
    loans["income"] += np.arange(len(loans)) / 1e6
    loans["synthetic"] = rng.random(len(loans))
    train_index = init_runner(loans).study.split().train.X.index
    loans["synthetic"] += loans.bad * np.where(loans.index.isin(train_index), 0.25, -0.7)
    study = init_runner(loans).study
    assert study.split().train.X.index.equals(train_index)
    assert loans.synthetic.corr(loans.bad) < 0
    assert get_inferred_directions(study)["synthetic"] == "higher_risk"


def test_u_shaped_feature_is_drafted_without_direction_or_reason(loans, init_runner, rng):
    offsets = rng.choice([-12, 12], len(loans)) * loans.bad
    loans["lines"] = (rng.normal(30, 5, len(loans)) + 0.7 * offsets).round()
    feature = init_runner(loans).study.features["lines"]
    assert feature.direction is None
    assert feature.reason is None
