"""Tests of ``evidence_counterfactual`` with SHAP-C, LIME-C and SEDC."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import xaihelpers as xh

METHODS = ["shap", "lime", "sedc"]
COEFFICIENTS = np.array([1.0, 9.0, 3.0, -1.0, 2.0])
ROW = np.array([1.0, 0.0, 1.0, 1.0, 1.0])  # Its score is 5, or 0 without columns 2 and 4.
SEEDS = st.integers(0, 2**32 - 1)


def score_linear_model(rows):
    return rows @ COEFFICIENTS


def remove_features(x, indices):
    """Return a one-row batch of ``x`` with the features at ``indices`` set to zero."""
    masked_row = x.copy()
    masked_row[list(indices)] = 0
    return masked_row[None]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=60)
@given(seed=SEEDS, feature_count=st.integers(1, 25))
def test_counterfactual_changes_class_and_is_irreducible(method, seed, feature_count):
    rng = np.random.default_rng(seed)
    hidden_weights = rng.normal(size=(feature_count, 6))
    output_weights = rng.normal(size=6)
    dense_row = rng.normal(size=feature_count)
    x = np.where(rng.random(feature_count) < 0.8, dense_row, 0.0)
    x[0] = 1

    def score_rows(rows):
        return np.tanh(rows @ hidden_weights) @ output_weights

    # The all-zero row scores 0, which is in the other class, so a counterfactual exists.
    original_score = score_rows(x[None])[0]
    threshold = original_score * rng.uniform(0.1, 0.9)
    result = xh.evidence_counterfactual(
        score_rows, x, threshold, method, samples=300, max_steps=500
    )

    def is_class_changed(removed_indices):
        score = score_rows(remove_features(x, removed_indices))[0]
        return (score > threshold) != (original_score > threshold)

    assert is_class_changed(result.features)
    assert x[result.features].all()
    for restored_index in result.features:
        assert not is_class_changed(set(result.features) - {restored_index})
    assert result.score_before == pytest.approx(original_score)
    assert result.score_after == pytest.approx(score_rows(remove_features(x, result.features))[0])


@settings(max_examples=150)
@given(seed=SEEDS, feature_count=st.integers(1, 9), use_integers=st.booleans())
def test_sedc_finds_minimum_size_set_for_linear_model(seed, feature_count, use_integers):
    rng = np.random.default_rng(seed)
    coefficients, x = rng.normal(0, 2, (2, feature_count))
    threshold = rng.normal(0, 3)
    if use_integers:  # Produces ties, zero coefficients and scores equal to the threshold.
        coefficients = coefficients.round()
        x = x.round()
        threshold = round(threshold)
    is_positive = x @ coefficients > threshold
    counterfactual_sizes = []
    for size in range(1, feature_count + 1):
        for indices in combinations(range(feature_count), size):
            if (remove_features(x, indices) @ coefficients > threshold) != is_positive:
                counterfactual_sizes.append(size)

    result = xh.evidence_counterfactual(lambda rows: rows @ coefficients, x, threshold, "sedc")
    result_size = None if result is None else len(result.features)
    assert result_size == min(counterfactual_sizes, default=None)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "x",
    [
        ROW,
        ROW[None],
        ROW.tolist(),
        ROW.astype(int),
        ROW.astype(bool),
        sparse.csr_matrix(ROW),
        sparse.csc_matrix(ROW),
        sparse.lil_matrix(ROW),
        sparse.csr_array(ROW[None]),
        sparse.coo_array(ROW),
        sparse.csr_array(np.vstack([ROW, ROW]))[1],
        sparse.csr_matrix(([1, 0, 1, 0.5, 0.5, 1], [4, 1, 0, 2, 2, 3], [0, 6])),
    ],
    ids=lambda x: type(x).__name__,
)
def test_dense_and_sparse_formats_return_same_counterfactual(x, method):
    result = xh.evidence_counterfactual(score_linear_model, x, 0.5, method)
    assert result.features == [2, 4]
    assert result.score_before == 5
    assert result.score_after == 0


@pytest.mark.parametrize("dtype", [float, "Int64", object])
def test_pandas_row_is_scored_as_dataframe_and_returns_column_labels(dtype):
    columns = list("abcde")
    series = pd.Series(ROW, index=columns).astype(dtype)
    for x in [series, series.to_frame().T]:
        result = xh.evidence_counterfactual(lambda rows: score_linear_model(rows[columns]), x, 0.5)
        assert result.features == ["c", "e"]


def test_sparse_input_is_not_mutated():
    x = sparse.csr_matrix(([1.0, 0.0, 1.0], [4, 1, 2], [0, 3]))
    xh.evidence_counterfactual(score_linear_model, x, 0.5)
    assert x.data.tolist() == [1, 0, 1]
    assert x.indices.tolist() == [4, 1, 2]


def test_score_accepts_predict_proba_of_random_forest():
    X = sparse.csr_array(np.random.default_rng(0).random((200, 6)) < 0.5, dtype=float)
    forest = RandomForestClassifier(10, random_state=0).fit(X, X[:, [3]].toarray().ravel())
    x = sparse.csr_array(np.ones((1, 6)))
    result = xh.evidence_counterfactual(forest.predict_proba, x, 0.5)
    assert result.features == [3]
    assert result.score_before > 0.5 >= result.score_after


@pytest.mark.parametrize("method", METHODS)
def test_negative_class_counterfactual_removes_feature_with_negative_coefficient(method):
    assert xh.evidence_counterfactual(score_linear_model, ROW, 5, method).features == [3]


@pytest.mark.parametrize("method", METHODS)
def test_result_is_none_if_no_counterfactual_exists_within_limits(method):
    assert xh.evidence_counterfactual(score_linear_model, ROW, -2, method) is None
    assert xh.evidence_counterfactual(score_linear_model, ROW, 0.5, method, max_size=1) is None
    assert xh.evidence_counterfactual(score_linear_model, np.zeros(5), -1, method) is None


@pytest.mark.parametrize("method", ["shap", "lime"])
def test_log_odds_ranking_finds_counterfactual_for_saturated_probability(method):
    coefficients = np.random.default_rng(0).normal(0.05, 0.3, 300)
    descending_coefficients = np.sort(coefficients)[::-1]
    # Of all sets of 30 features, only that with the largest coefficients changes the class.
    intercept = descending_coefficients[:30].sum() - 0.01 - coefficients.sum()

    def predict_probabilities(rows):
        return expit(rows @ coefficients + intercept)

    x = np.ones(300)
    assert xh.evidence_counterfactual(predict_probabilities, x, 0.5, method, log_odds=False) is None
    result = xh.evidence_counterfactual(predict_probabilities, x, 0.5, method)
    assert sorted(result.features) == sorted(coefficients.argsort()[-30:])


def test_sedc_stops_after_max_steps():
    assert xh.evidence_counterfactual(score_linear_model, ROW, 0.5, "sedc", max_steps=1) is None
    result = xh.evidence_counterfactual(score_linear_model, ROW, 0.5, "sedc", max_steps=2)
    assert result.features == [2, 4]


@pytest.mark.parametrize("method", METHODS)
def test_pruning_restores_redundant_top_ranked_feature(method):
    def score_rows(rows):
        return 5 * rows[:, 0] + 6 * rows[:, 1:].max(axis=1)

    result = xh.evidence_counterfactual(score_rows, np.ones(3), 5.5, method)
    assert sorted(result.features) == [1, 2]


@pytest.mark.parametrize("method", METHODS)
def test_million_column_row_is_scored_in_sparse_batches(method):
    columns = np.arange(100) * 10_000
    x = sparse.csr_matrix((np.ones(100), columns, [0, 100]), shape=(1, 1_000_000))
    coefficients = np.full(1_000_000, 0.001)
    coefficients[columns[[7, 70]]] = 1
    is_sparse_by_batch = []

    def score_rows(rows):
        is_sparse_by_batch.append(sparse.issparse(rows))
        return rows @ coefficients

    tracemalloc.start()
    result = xh.evidence_counterfactual(score_rows, x, 0.5, method)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sorted(result.features) == [70_000, 700_000]
    assert all(is_sparse_by_batch)
    assert len(is_sparse_by_batch) <= 4
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"method": "anchors"}, "anchors"),
        ({"threshold": np.nan}, "threshold"),
        ({"max_size": 0}, "max_size"),
        ({"samples": 2.5}, "samples"),
        ({"x": np.ones((2, 5))}, "one row"),
        ({"x": sparse.eye(5)}, "one row"),
        ({"x": pd.Series({"home": "rented"})}, "rented"),
        ({"x": np.ones(5_001)}, "5,000"),
        ({"x": ROW * np.nan}, "finite"),
        ({"score": lambda rows: rows}, "shape"),
        ({"score": lambda rows: ["spam"] * len(rows)}, "finite"),
    ],
)
def test_evidence_counterfactual_rejects_invalid_arguments(overrides, expected_message):
    arguments = {"score": score_linear_model, "x": ROW, "threshold": 0.5} | overrides
    with pytest.raises(xh.InputError, match=expected_message):
        xh.evidence_counterfactual(**arguments)
