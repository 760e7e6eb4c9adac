import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xaihelpers.attribution.network.exact.quadrature import build_quadrature_rules


def integrate_product_game(angles, rules, node_count):
    """Return each feature's integral, computed with the rule of ``node_count`` positive nodes."""
    nodes = rules.nodes[node_count, :node_count, None]
    weights = rules.weights[node_count, :node_count]
    factors = np.cos(angles) + 1j * nodes * np.sin(angles)
    leave_one_out_products = factors.prod(axis=1, keepdims=True) / factors
    return np.sin(angles) * (weights @ leave_one_out_products.real)


@given(
    seed=st.integers(0, 2**32 - 1),
    feature_count=st.integers(5, 40),
    angle_scale=st.floats(0.02, 2),
    equal_angles=st.booleans(),
)
def test_quadrature_error_is_within_its_bound(seed, feature_count, angle_scale, equal_angles):
    if equal_angles:
        angles = np.full(feature_count, angle_scale)
    else:
        angles = angle_scale * np.random.default_rng(seed).normal(size=feature_count)
    rules = build_quadrature_rules(feature_count)
    exact_node_count = len(rules.bound_ratios)
    expected = integrate_product_game(angles, rules, exact_node_count)
    mean_abs_sin = np.abs(np.sin(angles)).mean()

    for node_count in range(1, exact_node_count):
        error = np.abs(integrate_product_game(angles, rules, node_count) - expected).sum()
        bound = mean_abs_sin * np.prod(rules.bound_ratios[1 : node_count + 1] * mean_abs_sin**4)
        assert error <= bound + 1e-12
