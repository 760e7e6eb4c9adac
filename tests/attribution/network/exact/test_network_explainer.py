from functools import partial

import numpy as np
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st

from xaihelpers import InputError
from xaihelpers.attribution.network.network_shap import compute_network_attributions
from xaihelpers.models.dense_layers import predict_output

SEEDS = st.integers(0, 2**32 - 1)
IDENTITY_OUTPUT_LAYER = (np.ones((1, 1)), np.zeros(1), "linear")


def make_random_network(rng, input_count, unit_count=3, weight_scale=1.0, activation="tanh"):
    hidden_weights = weight_scale * rng.normal(size=(input_count, unit_count))
    hidden_biases = rng.normal(size=unit_count)
    output_weights = rng.normal(size=(unit_count, 1))
    output_bias = rng.normal(size=1)
    return [(hidden_weights, hidden_biases, activation), (output_weights, output_bias, "linear")]


def compute_values(layers, inputs, background, *, groups=None, tolerance=1e-3, method="exact"):
    if groups is None:
        groups = np.arange(inputs.shape[1])
    attributions = compute_network_attributions(
        layers, inputs, background, groups, method=method, tolerance=tolerance
    )
    return attributions.values


def test_exact_values_match_the_closed_form_for_two_features():
    # The model is tanh(a + b), the row is (1, 2) and the background is (0, 0).
    layers = [(np.ones((2, 1)), np.zeros(1), "tanh"), IDENTITY_OUTPUT_LAYER]
    only_a, only_b, both = np.tanh([1, 2, 3])
    expected = [[(only_a + both - only_b) / 2, (only_b + both - only_a) / 2]]

    values = compute_values(layers, np.array([[1.0, 2.0]]), np.zeros((1, 2)), tolerance=1e-8)

    np.testing.assert_allclose(values, expected, atol=1e-8)


@settings(max_examples=200)
@given(
    seed=SEEDS,
    feature_count=st.integers(1, 12),
    weight_scale=st.sampled_from([0.01, 0.2, 1, 5, 50]),
    degrees_of_freedom=st.sampled_from([1, 2, 30]),
    background_count=st.sampled_from([1, 1, 3, 17]),
    activation=st.sampled_from(["tanh", "sigmoid"]),
    tolerance=st.sampled_from([1e-1, 1e-3, 1e-3, 1e-4, 1e-7]),
)
def test_exact_values_are_within_tolerance_of_enumeration(
    brute_force_shapley,
    seed,
    feature_count,
    weight_scale,
    degrees_of_freedom,
    background_count,
    activation,
    tolerance,
):
    rng = np.random.default_rng(seed)
    layers = make_random_network(
        rng, feature_count, weight_scale=weight_scale, activation=activation
    )
    inputs = rng.standard_t(degrees_of_freedom, (2, feature_count))
    background = rng.standard_t(degrees_of_freedom, (background_count, feature_count))
    expected = brute_force_shapley(partial(predict_output, layers), inputs, background)

    values = compute_values(layers, inputs, background, tolerance=tolerance)

    assert np.abs(values - expected).max() <= tolerance


@given(
    seed=SEEDS,
    magnitude=st.sampled_from([1e3, 1e6, 1e9, 1e12]),
    outlier_count=st.integers(1, 4),
)
def test_exact_values_match_enumeration_with_outliers_in_inputs_or_background(
    brute_force_shapley, seed, magnitude, outlier_count
):
    rng = np.random.default_rng(seed)
    layers = make_random_network(rng, 7)
    rows = rng.normal(size=(5, 7))
    for row in (0, 2):
        outliers = magnitude * rng.choice([-1, 1], outlier_count)
        rows[row, rng.choice(7, outlier_count, replace=False)] = outliers
    # The first input row and the first background row contain the outliers.
    inputs = rows[:2]
    background = rows[2:] + 0.1

    for case_inputs, case_background in [(inputs[1:], background), (inputs, background[1:])]:
        expected = brute_force_shapley(
            partial(predict_output, layers), case_inputs, case_background
        )
        values = compute_values(layers, case_inputs, case_background)
        np.testing.assert_allclose(values, expected, atol=1e-3)


def test_exact_values_are_within_tolerance_with_large_output_weights(brute_force_shapley):
    rng = np.random.default_rng(0)
    hidden_layer, (output_weights, output_bias, _) = make_random_network(rng, 8)
    layers = [hidden_layer, (1e4 * output_weights, output_bias, "linear")]
    inputs, background = rng.normal(size=(2, 4, 8))
    expected = brute_force_shapley(partial(predict_output, layers), inputs, background)

    values = compute_values(layers, inputs, background)

    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-3)


@given(seed=SEEDS)
def test_exact_values_treat_grouped_columns_as_one_feature(brute_force_shapley, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.r_[np.arange(5), rng.integers(5, size=15)])
    layers = make_random_network(rng, 20)
    inputs, background = (rng.random((2, 3, 20)) < 0.3).astype(float)
    expected = brute_force_shapley(partial(predict_output, layers), inputs, background, groups)

    values = compute_values(layers, inputs, background, groups=groups)

    np.testing.assert_allclose(values, expected, atol=1e-3)


@pytest.mark.parametrize("feature_count", [20, 33, 100])
@pytest.mark.parametrize("weight_scale", [0.05, 1.0])
def test_exact_values_satisfy_the_shapley_axioms_with_many_features(feature_count, weight_scale):
    rng = np.random.default_rng(feature_count)
    layers = make_random_network(rng, feature_count, weight_scale=weight_scale)
    inputs = rng.standard_t(3, (4, feature_count))
    background = rng.standard_t(3, (20, feature_count))
    hidden_weights, _, _ = layers[0]
    # Features 0 and 1 are symmetric, and feature 2 is a dummy.
    for array in (hidden_weights.T, inputs, background):
        array[:, 1] = array[:, 0]
    hidden_weights[2] = 0

    values = compute_values(layers, inputs, background)

    expected_sums = predict_output(layers, inputs) - predict_output(layers, background).mean()
    np.testing.assert_allclose(values.sum(axis=1), expected_sums, atol=1e-12)
    np.testing.assert_allclose(values[:, 0], values[:, 1], atol=1e-9)
    assert not values[:, 2].any()
    precise_values = compute_values(layers, inputs, background, tolerance=1e-8)
    np.testing.assert_allclose(values, precise_values, atol=1e-3)


@pytest.mark.parametrize("feature_count", [24, 100])
@pytest.mark.parametrize("common_weight", [0.02, 0.1, 1.0])
def test_exact_value_matches_the_closed_form_for_equal_weights(feature_count, common_weight):
    # All features but the first have the same weight, so only the coalition size matters.
    weights = np.r_[2.0, np.full(feature_count - 1, common_weight)][:, None]
    bias = -0.4 * weights.sum()
    layers = [(weights, np.array([bias]), "tanh"), IDENTITY_OUTPUT_LAYER]
    preactivations = bias + common_weight * np.arange(feature_count)
    expected = np.mean(np.tanh(preactivations + 2) - np.tanh(preactivations))
    inputs = np.ones((1, feature_count))

    values = compute_values(layers, inputs, np.zeros_like(inputs), tolerance=1e-4)

    assert values[0, 0] == pytest.approx(expected, abs=1e-4)


def test_exact_values_match_shap_exact_explainer():
    rng = np.random.default_rng(1)
    layers = make_random_network(rng, 9, unit_count=5)
    inputs = rng.normal(size=(3, 9))
    background = rng.normal(size=(30, 9))
    shap_explainer = shap.ExactExplainer(partial(predict_output, layers), background)
    expected = shap_explainer(inputs, silent=True).values

    np.testing.assert_allclose(compute_values(layers, inputs, background), expected, atol=1e-3)


def test_exact_values_are_bitwise_equal_for_a_single_row_and_a_batch():
    rng = np.random.default_rng(2)
    layers = make_random_network(rng, 6)
    inputs = rng.standard_t(2, (5000, 6))
    background = rng.normal(size=(20, 6))

    batch_values = compute_values(layers, inputs, background)

    for row in (0, 2047, 2048, 4999):
        single_row_values = compute_values(layers, inputs[[row]], background)
        np.testing.assert_array_equal(single_row_values[0], batch_values[row])


@pytest.mark.parametrize("method", ["exact", "deep"])
def test_chunking_inputs_and_background_preserves_values(method):
    rng = np.random.default_rng(4)
    layers = make_random_network(rng, 2)
    rows = rng.normal(size=(3, 2))
    expected = compute_values(layers, rows, rows, method=method)

    large_background = rows.repeat(1000, axis=0)
    values = compute_values(layers, rows, large_background, method=method)
    np.testing.assert_allclose(values, expected, atol=1e-3)

    large_inputs = rows.repeat(30_000, axis=0)
    values = compute_values(layers, large_inputs, rows, method=method)
    np.testing.assert_allclose(values, expected.repeat(30_000, axis=0), atol=1e-12)


def test_exact_method_rejects_preactivations_above_the_limit():
    layers = make_random_network(np.random.default_rng(3), 40)
    with pytest.raises(InputError, match="scaled as they were in training"):
        compute_values(layers, np.full((1, 40), 1e9), np.zeros((1, 40)))


def test_exact_method_rejects_zero_tolerance():
    layers = make_random_network(np.random.default_rng(3), 40)
    rows = np.zeros((1, 40))
    with pytest.raises(InputError, match="`tolerance` is 0"):
        compute_values(layers, rows, rows, tolerance=0)
