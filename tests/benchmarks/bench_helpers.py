"""Benchmarks of the smaller public functions against scikit-learn or a Python loop."""

from functools import partial

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve
from timing import BenchmarkResult, time_call

import xaihelpers as xh

ROW_COUNTS = (5_000, 200_000)
PEER_ROW_COUNT = 2_000
COST_RATIO = 5
MAX_REASONS = 4


def find_cutoff_from_roc_curve(y, probabilities):
    """Return the threshold that minimizes the misclassification cost at ``COST_RATIO``."""
    false_positive_rates, true_positive_rates, thresholds = roc_curve(y, probabilities)
    false_positive_counts = false_positive_rates * (1 - y).sum()
    false_negative_counts = (1 - true_positive_rates) * y.sum()
    return thresholds[np.argmin(false_positive_counts + COST_RATIO * false_negative_counts)]


def get_top_reason_indices(attributions):
    """Return the indices of one row's largest positive ``attributions``, in descending order."""
    largest_indices = attributions.argsort()[::-1][:MAX_REASONS]
    return [index for index in largest_indices if attributions[index] > 0]


def benchmark_score_functions(study, model):
    y = study.loans.y
    probabilities = xh.risk(model, study.loans.X)
    cases = [
        (
            "cheapest_cutoff",
            partial(xh.cheapest_cutoff, y, probabilities, COST_RATIO),
            "roc_curve and argmin",
            partial(find_cutoff_from_roc_curve, y, probabilities),
        ),
        (
            "calibration_table",
            partial(xh.calibration_table, y, probabilities),
            "calibration_curve",
            partial(calibration_curve, y, probabilities, n_bins=10, strategy="quantile"),
        ),
    ]
    for task, function, peer, peer_function in cases:
        timing = time_call(function, repeats=3)
        peer_seconds = time_call(peer_function, repeats=3).seconds
        yield BenchmarkResult(task, len(y), timing, peer, peer_seconds)


def benchmark_reason_functions(study, model):
    X = study.loans.X
    attributions = xh.explain(model, X, X).values
    peer_attributions = attributions[:PEER_ROW_COUNT]
    feature_names = list(study.features)

    def rank_reasons_in_loop():
        return [get_top_reason_indices(row) for row in peer_attributions]

    def compare_reasons_in_loop():
        return [
            set(get_top_reason_indices(first)) != set(get_top_reason_indices(second))
            for first, second in zip(peer_attributions, peer_attributions[::-1], strict=True)
        ]

    def format_reasons_in_loop():
        reasons = []
        for applicant, row in zip(X[:PEER_ROW_COUNT].to_numpy(), peer_attributions, strict=True):
            indices = get_top_reason_indices(row)
            reasons.append([f"{study.labels[feature_names[j]]} is {applicant[j]}" for j in indices])
        return reasons

    cases = [
        ("top_reasons", partial(xh.top_reasons, attributions), rank_reasons_in_loop),
        (
            "reasons_differ",
            partial(xh.reasons_differ, attributions, attributions[::-1]),
            compare_reasons_in_loop,
        ),
        (
            "adverse_reasons",
            partial(xh.adverse_reasons, attributions, X, study),
            format_reasons_in_loop,
        ),
    ]
    note = f"peer scaled from {PEER_ROW_COUNT:,} rows"
    for task, function, peer_function in cases:
        peer_seconds = time_call(peer_function, repeats=3).seconds * len(X) / PEER_ROW_COUNT
        timing = time_call(function)
        yield BenchmarkResult(task, len(X), timing, "a loop over applicants", peer_seconds, note)


def run_benchmarks():
    for row_count in ROW_COUNTS:
        study = xh.load_study(f"simulated:{row_count}")
        model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
        yield from benchmark_score_functions(study, model)
        yield from benchmark_reason_functions(study, model)
