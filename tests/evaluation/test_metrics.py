import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

import xaihelpers as xh

TARGET = [0, 0, 0, 1, 0, 1]
SCORES = [0.1, 0.2, 0.4, 0.4, 0.7, 0.9]


def simulate_portfolio(seed, row_count=1500):
    """Return a binary target, its true PDs rounded to create ties, and noisy PDs."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(size=row_count) - 1
    y = (rng.random(row_count) < expit(log_odds)).astype(int)
    noisy_scores = expit(log_odds + rng.normal(0, 0.6, row_count))
    return y, expit(log_odds).round(2), noisy_scores


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("auc", 6.5 / 8),
        ("gini", 5 / 8),
        ("ks", 0.5),
        ("brier", 1.07 / 6),
        ("accuracy", 4 / 6),
        ("precision", 0.5),
        ("recall", 0.5),
        ("declined", 2 / 6),
        ("cost", 6 / 6),
    ],
)
def test_measure_matches_manual_calculation(metric, expected):
    estimate = xh.measure(TARGET, SCORES, metric, cutoff=0.4, cost_ratio=5)
    assert estimate.value == pytest.approx(expected)


def test_auc_ks_and_wilson_interval_match_sklearn_and_scipy():
    y, scores, _ = simulate_portfolio(seed=0)
    assert xh.measure(y, scores).value == pytest.approx(metrics.roc_auc_score(y, scores))
    expected_ks = stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic
    assert xh.measure(y, scores, "ks").value == pytest.approx(expected_ks)
    wilson_interval = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert xh.share(np.arange(20) < 3) == pytest.approx((0.15, *wilson_interval))


@pytest.mark.parametrize("metric", ["auc", "brier", "cost", "precision", "recall"])
def test_paired_interval_width_matches_monte_carlo_standard_deviation(metric):
    estimates = [
        xh.difference(*simulate_portfolio(seed), metric, cutoffs=(0.3, 0.3), cost_ratio=3)
        for seed in range(300)
    ]
    values, _, upper_bounds = np.array(estimates).T
    assert np.mean(upper_bounds - values) == pytest.approx(1.96 * values.std(), rel=0.12)


def test_measure_reports_index_of_non_finite_score():
    with pytest.raises(xh.InputError, match="index 2"):
        xh.measure([0, 1, 0], [0.1, 0.2, np.nan])


def test_cheapest_cutoff_minimises_cost():
    y, scores, _ = simulate_portfolio(seed=1, row_count=200)

    def compute_cost(cutoff):
        return xh.measure(y, scores, "cost", cutoff, cost_ratio=3).value

    min_cost = min(compute_cost(cutoff) for cutoff in np.unique(scores)[:-1])
    assert compute_cost(xh.cheapest_cutoff(y, scores, cost_ratio=3)) == min_cost


def test_calibration_table_assigns_tied_scores_to_same_bin():
    table = xh.calibration_table([0, 0, 1, 1, 1, 0], [0.2, 0.2, 0.2, 0.2, 0.8, 0.8], groups=3)
    actual = table[["rows", "forecast", "observed"]].to_numpy().tolist()
    assert actual == [[4, 0.2, 0.5], [2, 0.8, 0.5]]
