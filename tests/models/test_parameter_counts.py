import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


@pytest.mark.parametrize(
    ("variant", "input_count", "logistic_count", "kernel_count", "network_count"),
    [("raw", 17, 18, 162, 172), ("woe", 22, 23, 253, 265)],
)
def test_parameter_counts_match_case_study(
    variant, input_count, logistic_count, kernel_count, network_count
):
    study = xh.load_study("simulated:1000")
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, input_count)))
    y = np.arange(100) % 2
    logistic = xh.make_model(f"logistic_{variant}", study)[-1].fit(X, y)
    assert logistic.coef_.size + logistic.intercept_.size == logistic_count
    network = xh.make_model(f"network_{variant}", study)[-1].set_params(steps=50).fit(X, y)
    assert sum(kernel.size for kernel, _, _ in network.layers_) == kernel_count
    variables = network.to_keras().trainable_weights
    assert sum(np.prod(variable.shape) for variable in variables) == network_count
