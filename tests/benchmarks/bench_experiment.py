"""Benchmarks of the stability protocol, Venn-Abers and calibrated rules against their packages."""

import os
import warnings
from functools import partial

import numpy as np
import venn_abers
from reference_explainers import build_calibrated_explainer, compute_reference_attributions
from threadpoolctl import threadpool_limits
from timing import BenchmarkResult, time_call

import xaihelpers as xh
from xaihelpers.calibration.rule_columns import RuleMatrix
from xaihelpers.stability.datasets import load_dataset
from xaihelpers.stability.protocol import (
    ExperimentProtocol,
    generate_runs,
    prepare_dataset,
    run_experiment,
)

# SHAP enumerates all coalitions on the first data set, and samples them on the second.
DATASET_NAMES = ("liver", "heartC")
PROTOCOL = ExperimentProtocol(runs=2)
WARMUP_PROTOCOL = ExperimentProtocol(runs=2, rows_per_class=1, trees=2, lime_samples=50)
VENN_ABERS_ROW_COUNTS = (2_000, 2_000_000)
RULE_ROW_COUNT = 100


def run_reference_experiment(X, y):
    """Return the reference attributions, indexed by run, model name and explainer name."""
    return [
        {
            name: compute_reference_attributions(scorer, task, seed)
            for name, scorer in scorers.items()
        }
        for scorers, task, seed in generate_runs(X, y, "robustness", PROTOCOL)
    ]


def benchmark_protocol(dataset_name):
    X, y = load_dataset(dataset_name)
    with threadpool_limits(1):
        # The warm-up excludes JIT compilation from both timings.
        run_experiment(X, y, "stability", WARMUP_PROTOCOL)
        scorers, warmup_task = prepare_dataset(X, y, WARMUP_PROTOCOL, 0)
        compute_reference_attributions(scorers["random_forest"], warmup_task, 0)

        timing = time_call(partial(run_experiment, X, y, "robustness", PROTOCOL))
        peer_timing = time_call(partial(run_reference_experiment, X, y))

    max_error = 0.0
    for (model_name, explainer_name), attributions in timing.result.items():
        expected = [run[model_name][explainer_name] for run in peer_timing.result]
        max_error = np.maximum(max_error, np.abs(attributions - np.array(expected)).max())
    note = f"2 runs, 2 models, fits included, one core each; weights within {max_error:.0e}"
    task = f"experiment on {dataset_name}"
    peer = "each explainer's package"
    yield BenchmarkResult(task, len(y), timing, peer, peer_timing.seconds, note)


def benchmark_venn_abers(row_count):
    rng = np.random.default_rng(0)
    calibration_scores, test_scores = rng.beta(1, 5, (2, row_count)).round(4)
    y = (rng.random(row_count) < calibration_scores).astype(int)
    calibration_probabilities = np.c_[1 - calibration_scores, calibration_scores]
    test_probabilities = np.c_[1 - test_scores, test_scores]

    def calibrate_scores():
        return xh.VennAbers(calibration_scores, y).probability(test_scores)

    def calibrate_with_peer():
        with warnings.catch_warnings(action="ignore"):
            calibrator = venn_abers.VennAbers().fit(calibration_probabilities, y, precision=4)
            return calibrator.predict_proba(test_probabilities)[0][:, 1]

    timing = time_call(calibrate_scores, repeats=3)
    peer_timing = time_call(calibrate_with_peer, repeats=3)
    max_error = np.abs(timing.result - peer_timing.result).max()
    note = f"calibrate, then predict; probabilities within {max_error:.0e}"
    yield BenchmarkResult("VennAbers", row_count, timing, "venn-abers", peer_timing.seconds, note)


def benchmark_calibrated_rules():
    study = xh.load_study("credit-data")
    _, calibration, test = study.split()
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    X = test.X.head(RULE_ROW_COUNT)
    matrix = RuleMatrix(calibration.X, X, study.features)
    calibration_rows, test_rows = np.split(matrix.values, [len(calibration)])

    def predict_pd(rows):
        return xh.risk(model, matrix.decode(rows)).to_numpy()

    def compute_peer_rules():
        explainer = build_calibrated_explainer(
            predict_pd, calibration_rows, calibration.y.to_numpy(), matrix.categorical
        )
        for explain in (explainer.explain_factual, explainer.explore_alternatives):
            for explanation in explain(test_rows.copy()):
                explanation.get_rules()

    peer_seconds = time_call(compute_peer_rules, repeats=2).seconds
    compute_rules = partial(xh.calibrated_rules, model, X, calibration, study.features)
    timing = time_call(compute_rules, repeats=2)
    note = "factual and counterfactual rules, in words"
    peer = "calibrated-explanations"
    yield BenchmarkResult("calibrated_rules", len(X), timing, peer, peer_seconds, note)


def run_benchmarks():
    if os.environ.get("XAIHELPERS_DATA"):
        for dataset_name in DATASET_NAMES:
            yield from benchmark_protocol(dataset_name)
    for row_count in VENN_ABERS_ROW_COUNTS:
        yield from benchmark_venn_abers(row_count)
    yield from benchmark_calibrated_rules()
