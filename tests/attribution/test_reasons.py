"""Tests of the selection and comparison of top reasons."""

import numpy as np
import pandas as pd

import xaihelpers as xh


def test_top_reasons_returns_only_positive_attributions_and_pads_with_minus_one():
    values = pd.DataFrame([[0.1, -0.9, 0.3, 0.0, 0.3], [-1, -1, 0, 0, 0]])
    np.testing.assert_array_equal(xh.top_reasons(values), [[2, 4, 0, -1], [-1, -1, -1, -1]])
    np.testing.assert_array_equal(xh.top_reasons([0.2, 0.5]), [[1, 0, -1, -1]])


def test_reasons_differ_compares_sets_and_ignores_order():
    first_values = np.array([[3, 2, 1], [3, 2, 1], [3, 2, 1]])
    second_values = np.array([[2, 3, 1], [3, 1, 2], [3, -1, -2]])
    assert list(xh.reasons_differ(first_values, second_values, k=2)) == [False, True, True]


def test_reasons_differ_matches_features_by_name():
    first = pd.DataFrame({"c": [3, 3], "a": [2, 2], "b": [-1, -1]})
    second = pd.DataFrame({"a": [2, -1], "b": [-1, 2], "c": [3, 3]})
    assert list(xh.reasons_differ(first, second)) == [False, True]
    assert list(xh.reasons_differ(second, first)) == [False, True]
