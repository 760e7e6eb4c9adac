import numpy as np
import pytest

import xaihelpers as xh
from xaihelpers.features.weighted_target import WeightedTarget


def test_effective_weights_match_manual_calculation():
    # Each class has two borrowers of equal total weight, so its effective sample size is 2.
    target = WeightedTarget(
        y=[0, 0, 0, 1, 1], sample_weight=[10, 10, 20, 1, 1], borrowers=list("aabcd")
    )
    assert target.effective_weights.tolist() == [0.5, 0.5, 1, 1, 1]
    assert target.log_odds_offset == pytest.approx(np.log(20))
    log_odds_variance = 1 / target.weights[:3].sum() + 1 / target.weights[3:].sum()
    assert log_odds_variance == pytest.approx(1 / 2 + 1 / 2)


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, 1], [1, 0, 1]])
def test_invalid_sample_weight_raises_input_error(weights):
    with pytest.raises(xh.InputError, match="sample_weight"):
        WeightedTarget([0, 1, 0], weights)


def test_borrowers_of_wrong_length_raise_input_error():
    with pytest.raises(xh.InputError, match=r"`borrowers` has shape \(2,\), expected \(3,\)"):
        WeightedTarget([0, 1, 0], borrowers=["a", "b"])
