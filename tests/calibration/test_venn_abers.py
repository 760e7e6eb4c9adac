import numpy as np
import pandas as pd
import pytest
import venn_abers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from xaihelpers import InputError, Loans, VennAbers

TEST_SCORES = np.arange(0, 10.5, 0.5) / 10


def test_bounds_and_probability_match_analytic_example():
    # A test row between the second and third rows is pooled with one default and one non-default.
    # The pool's mean is 1/3 if its label is 0, and 2/3 if its label is 1.
    calibrator = VennAbers([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1])
    assert calibrator.bounds(0.25) == pytest.approx((1 / 3, 2 / 3))
    assert calibrator.probability(0.25) == pytest.approx(0.5)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 1)), min_size=1, max_size=40))
def test_bounds_match_isotonic_regression_with_tied_scores(rows):
    integer_scores, y = np.array(rows).T
    scores = integer_scores / 10
    calibrator = VennAbers(scores, y)
    for test_score in TEST_SCORES:
        expected = []
        for label in (0, 1):
            regression = IsotonicRegression().fit([*scores, test_score], [*y, label])
            expected.append(regression.predict([test_score])[0])
        assert calibrator.bounds(test_score) == pytest.approx(expected)


@given(
    st.lists(
        st.tuples(st.integers(1, 9), st.integers(0, 1), st.sampled_from([0.1, 1, 3.7, 50])),
        max_size=30,
    )
)
def test_weighted_bounds_use_mean_class_weight_for_test_row(rows):
    integer_scores, y, weights = np.array([*rows, (3, 0, 2), (6, 1, 0.3)]).T
    scores = integer_scores / 10
    calibrator = VennAbers(scores, y, sample_weight=weights)
    for test_score in TEST_SCORES:
        for label, bound in enumerate(calibrator.bounds(test_score)):
            test_weight = weights[y == label].mean()
            regression = IsotonicRegression().fit(
                [*scores, test_score], [*y, label], sample_weight=[*weights, test_weight]
            )
            assert bound == pytest.approx(regression.predict([test_score])[0], abs=1e-9)


def test_bounds_are_invariant_to_duplicate_rows_of_same_borrower():
    rng = np.random.default_rng(0)
    scores = rng.random(200)
    y = pd.Series(rng.random(200) < scores).astype(int)
    loans = Loans(y.to_frame(), y, y.to_frame(), borrowers=pd.Series(range(200)))
    repeated_indices = np.arange(200).repeat(4)
    calibrator = VennAbers(scores[repeated_indices], loans.take(repeated_indices))
    expected = VennAbers(scores, y).bounds(scores)
    np.testing.assert_allclose(calibrator.bounds(scores), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("decimals", [None, 4, 2])
def test_results_match_venn_abers_package(decimals):
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 4, 2000)
    y = (rng.random(2000) < scores**0.7).astype(int)
    test_scores = np.r_[rng.random(2000), scores, scores.round(2), 0, 1]
    reference = venn_abers.VennAbers().fit(np.c_[1 - scores, scores], y, precision=decimals)
    rounded_scores = test_scores if decimals is None else test_scores.round(decimals)
    expected_probabilities, expected_bounds = reference.predict_proba(
        np.c_[1 - rounded_scores, rounded_scores]
    )
    calibrator = VennAbers(scores, y, decimals)
    probabilities = calibrator.probability(test_scores)
    bounds = np.transpose(calibrator.bounds(test_scores))
    np.testing.assert_allclose(probabilities, expected_probabilities[:, 1], rtol=0, atol=1e-12)
    np.testing.assert_allclose(bounds, expected_bounds, rtol=0, atol=1e-12)


@pytest.mark.parametrize("score", [0.09031, 0.09039])
def test_rounding_preserves_ties_between_test_and_calibration_scores(score):
    calibrator = VennAbers([score] * 99, [1] * 9 + [0] * 90)
    assert calibrator.bounds(score) == pytest.approx((0.09, 0.10))


def test_probability_corrects_synthetic_miscalibration():
    rng = np.random.default_rng(1)
    true_probabilities = rng.random(50_000)
    y = rng.random(50_000) < true_probabilities
    calibrator = VennAbers(np.sqrt(true_probabilities), y)
    assert calibrator.probability(np.sqrt([0.1, 0.5])) == pytest.approx([0.1, 0.5], abs=0.03)


@pytest.mark.parametrize(
    ("scores", "y", "message"),
    [
        ([0.1, np.nan], [0, 1], "index 1"),
        ([0.1, 0.2], [1, 2], "value 2, expected 0 or 1"),
        ([0.1, 0.2], [1], r"`y` has shape \(1,\), expected \(2,\)"),
        ([], [], "non-empty"),
    ],
)
def test_constructor_rejects_invalid_scores_and_targets(scores, y, message):
    with pytest.raises(InputError, match=message):
        VennAbers(scores, y)


@pytest.mark.parametrize("sample_weight", [[1], [1, -1], [1, np.nan], [0, 0]])
def test_constructor_rejects_invalid_sample_weight(sample_weight):
    with pytest.raises(InputError, match="sample_weight"):
        VennAbers([0.1, 0.9], [0, 1], sample_weight=sample_weight)


def test_probability_rejects_nan_score():
    with pytest.raises(InputError, match="index 1"):
        VennAbers([0.1, 0.9], [0, 1]).probability([0.5, np.nan])
