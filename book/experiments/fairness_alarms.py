"""Simulate the error rates of the adverse impact test, given the true approval rates.

    python book/experiments/fairness_alarms.py    # writes book/results/fairness_alarms.csv

Each result is a proportion of the simulated samples:

- ``alarm``: the upper confidence bound of at least one adverse impact ratio is below 0.8.
- ``unequal``: at least one upper bound is below 1.
- ``covered``: every confidence interval contains its true ratio.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from xaihelpers.evaluation.adverse_impact import (
    MIN_ADVERSE_IMPACT_RATIO,
    compute_adverse_impact_ratios,
)

RESULTS_PATH = Path(__file__).parents[1] / "results/fairness_alarms.csv"
SAMPLE_COUNT = 2000
GROUP_COUNTS = range(2, 11)
# The row counts of the smallest and the largest group. The others are spaced geometrically.
GROUP_SIZE_RANGES = {"30 each": (30, 30), "1,000 each": (1000, 1000), "20 to 5,000": (20, 5000)}
APPROVAL_RATES = (0.5, 0.85)
TRUE_RATIOS = (1, 0.8, 0.6)


def simulate_error_rates(
    group_sizes: np.ndarray, approval_rates: np.ndarray, sample_count: int = SAMPLE_COUNT
) -> dict[str, float]:
    """Return the proportions ``alarm``, ``unequal`` and ``covered`` over binomial samples.

    :param group_sizes: The row count of each group.
    :param approval_rates: The true approval rate of each group.
    """
    rng = np.random.default_rng(0)
    approval_counts = rng.binomial(group_sizes, approval_rates, (sample_count, len(group_sizes)))
    sampled_rates = approval_counts / group_sizes
    estimates = [compute_adverse_impact_ratios(rates, group_sizes) for rates in sampled_rates]
    _, lower_bounds, upper_bounds = np.moveaxis(np.array(estimates), 2, 0)
    true_ratios = approval_rates / approval_rates.max()
    is_covered = (lower_bounds <= true_ratios) & (true_ratios <= upper_bounds)
    return {
        "alarm": (upper_bounds < MIN_ADVERSE_IMPACT_RATIO).any(axis=1).mean(),
        "unequal": (upper_bounds < 1).any(axis=1).mean(),
        "covered": is_covered.all(axis=1).mean(),
    }


def run_trials() -> Iterator[dict[str, object]]:
    """Yield the parameters and error rates of each scenario.

    The true ratio applies to the first group. Ratios below 1 are simulated only for the minimum
    and maximum of ``GROUP_COUNTS``.
    """
    scenarios = product(GROUP_COUNTS, GROUP_SIZE_RANGES, APPROVAL_RATES, TRUE_RATIOS)
    for group_count, size_label, approval_rate, true_ratio in scenarios:
        if true_ratio != 1 and group_count not in (min(GROUP_COUNTS), max(GROUP_COUNTS)):
            continue
        min_size, max_size = GROUP_SIZE_RANGES[size_label]
        group_sizes = np.geomspace(min_size, max_size, group_count).round().astype(int)
        approval_rates = np.full(group_count, approval_rate)
        approval_rates[0] *= true_ratio
        yield {
            "groups": group_count,
            "sizes": size_label,
            "approved": approval_rate,
            "true_ratio": true_ratio,
            **simulate_error_rates(group_sizes, approval_rates),
        }


def main() -> None:
    """Write ``RESULTS_PATH``, and print the range of each error rate."""
    results = pd.DataFrame(run_trials()).round(4)
    results.to_csv(RESULTS_PATH, index=False)
    error_rates = results.groupby(["true_ratio", "sizes"])[["alarm", "unequal", "covered"]]
    print(error_rates.agg(["min", "max"]).to_string())


if __name__ == "__main__":
    main()
