import numpy as np
import pytest

import xaihelpers as xh
from xaihelpers.comparison.reason_stability import reason_steadiness


def test_reason_steadiness_weights_changed_reasons_by_attribution():
    near_tie_runs = [[[4, 3, 2, 1.01, 1]], [[4, 3, 2, 1, 1.01]]]
    assert reason_steadiness(near_tie_runs).value == pytest.approx(10 / 10.01)
    # The first run's reasons cover 6 of the second's total of 7; the reverse overlap is 7 of 10.
    sign_flip_runs = [[[4, 3, 2, 1, 1]], [[-4, 3, 2, 1, 1]]]
    assert reason_steadiness(sign_flip_runs).value == pytest.approx((6 / 7 + 7 / 10) / 2)


def test_reason_steadiness_is_one_for_identical_runs_including_applicant_without_reasons():
    run = [[1, 2], [-1, -1]]
    assert reason_steadiness([run, run, run]) == (1, 1, 1)


def test_reason_steadiness_is_zero_if_only_one_run_has_reasons():
    assert reason_steadiness([[[1, 2]], [[-1, -1]]]).value == 0


def test_reason_steadiness_interval_is_nan_for_single_applicant():
    run = [[1, 2]]
    assert np.isnan(reason_steadiness([run, run, run]).low)


def test_reason_steadiness_interval_covers_between_run_variance():
    rng = np.random.default_rng(0)
    estimates = []
    for _ in range(200):
        attributions = rng.normal(0.5, 1, (100, 10))
        # Each run has one multiplicative error for each feature, common to all applicants.
        run_errors = rng.normal(1, 0.4, (5, 1, 10))
        estimates.append(reason_steadiness(attributions * run_errors))
    population_mean = np.mean([estimate.value for estimate in estimates])
    coverage = np.mean([low <= population_mean <= high for _, low, high in estimates])
    assert 0.92 <= coverage < 1


def test_reason_steadiness_subtracts_baseline_and_validates_its_shape():
    runs, baseline = np.random.default_rng(0).normal(size=(2, 3, 20, 8))
    expected = reason_steadiness(runs).value - reason_steadiness(baseline).value
    assert reason_steadiness(runs, baseline).value == pytest.approx(expected)
    with pytest.raises(xh.InputError, match=r"`baseline` has .*\(2, 20\), expected \(3, 20\)"):
        reason_steadiness(runs, baseline[:2])
