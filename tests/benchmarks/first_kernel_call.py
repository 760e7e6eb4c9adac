"""Print the seconds of a process's first network kernel call, which compiles or loads it."""

import time

import numpy as np

from xaihelpers.attribution.network.exact.explainer import NetworkExplainer

if __name__ == "__main__":
    hidden_layer = (np.ones((2, 1)), np.zeros(1), "tanh")
    output_layer = (np.ones((1, 1)), np.zeros(1), "linear")
    explainer = NetworkExplainer.from_layers(
        [hidden_layer, output_layer],
        background=np.zeros((1, 2)),
        background_weights=np.ones(1),
        groups=np.arange(2),
        feature_count=2,
        tolerance=1,
    )
    start_time = time.perf_counter()
    explainer.compute_shapley_values(np.ones((1, 2)))
    print(time.perf_counter() - start_time)
