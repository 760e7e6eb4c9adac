"""Benchmarks of binning, model fitting, scoring and metrics."""

from functools import partial

import numpy as np
import pandas as pd
from five_folds import build_optbinning_scorecard, to_object_dtype
from optbinning import BinningProcess
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from timing import BenchmarkResult, time_call

import xaihelpers as xh
from xaihelpers.data.schema import Feature

ROW_COUNTS = (5_000, 200_000, 2_000_000)
MAX_PEER_ROWS = 200_000
WIDE_ROW_COUNT = 3_000
WIDE_FEATURE_COUNT = 500
BOOTSTRAP_RESAMPLE_COUNT = 200


def benchmark_binning(study):
    X = study.loans.X
    y = study.loans.y.to_numpy()
    X_peer = to_object_dtype(X)
    fit_timing = time_call(lambda: xh.WOEEncoder().fit(X, y), repeats=2)
    peer_timing = time_call(lambda: BinningProcess(list(X), n_jobs=-1).fit(X_peer, y))
    peer_seconds = peer_timing.seconds
    if len(X) <= MAX_PEER_ROWS:
        serial_timing = time_call(lambda: BinningProcess(list(X)).fit(X_peer, y))
        peer_seconds = min(peer_seconds, serial_timing.seconds)

    encoder = fit_timing.result
    peer_encoder = peer_timing.result
    # optbinning transforms missing values to a WOE of 0, but includes them in the IV.
    relative_iv_difference = encoder.iv_.sum() / peer_encoder.summary().iv.sum() - 1
    note = (
        f"{X.shape[1]} features; total IV {relative_iv_difference:+.2%}; "
        "the peer's better of one core and all"
    )
    peer = "BinningProcess"
    yield BenchmarkResult("WOEEncoder.fit", len(X), fit_timing, peer, peer_seconds, note)

    transform_timing = time_call(partial(encoder.transform, X), repeats=2)
    peer_seconds = time_call(partial(peer_encoder.transform, X_peer), repeats=2).seconds
    yield BenchmarkResult("WOEEncoder.transform", len(X), transform_timing, peer, peer_seconds)


def compute_auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def format_auc_comparison(auc, peer_auc):
    return f"test AUC {auc:.4f} against {peer_auc:.4f}"


def time_pipeline_fit(model_name, study, train, repeats):
    return time_call(lambda: xh.fit(xh.make_model(model_name, study), train), repeats)


def compare_with_optbinning(study, fit_timing, repeats):
    """Compare ``fit_timing``, of ``logistic_woe``, with optbinning's scorecard."""
    train, _, test = study.split()
    X_train = to_object_dtype(train.X)

    def fit_peer():
        scorecard = build_optbinning_scorecard(study)
        return scorecard.fit(
            X_train, train.y, metric_special="empirical", metric_missing="empirical"
        )

    peer_timing = time_call(fit_peer, repeats)
    note = format_auc_comparison(
        auc=compute_auc(fit_timing.result, test.X, test.y),
        peer_auc=compute_auc(peer_timing.result, to_object_dtype(test.X), test.y),
    )
    peer = "optbinning's Scorecard"
    row_count = len(study.loans)
    return BenchmarkResult(
        "fit logistic_woe", row_count, fit_timing, peer, peer_timing.seconds, note
    )


def compare_with_lasso(study, fit_timing, encoder):
    """Compare ``fit_timing``, of ``logistic_raw``, with a cross-validated L1 logistic model."""
    train, _, test = study.split()
    train_inputs = encoder.transform(train.X)
    lasso = LogisticRegressionCV(l1_ratios=[1], solver="newton-cd", cv=3, scoring="roc_auc")
    peer_seconds = time_call(partial(lasso.fit, train_inputs, train.y)).seconds
    note = format_auc_comparison(
        auc=compute_auc(fit_timing.result, test.X, test.y),
        peer_auc=compute_auc(lasso, encoder.transform(test.X), test.y),
    )
    peer = "LogisticRegressionCV, on encoded inputs"
    row_count = len(study.loans)
    return BenchmarkResult("fit logistic_raw", row_count, fit_timing, peer, peer_seconds, note)


def compare_with_mlp(study, pipeline, repeats):
    """Compare refitting the network of ``pipeline`` with an ``MLPClassifier`` of the same size."""
    train, _, test = study.split()
    train_inputs = pipeline[:-1].transform(train.X)
    test_inputs = pipeline[:-1].transform(test.X)
    network = pipeline[-1]
    timing = time_call(partial(network.fit, train_inputs, train.y), repeats)

    _, hidden_biases, _ = network.layers_[0]
    mlp = MLPClassifier(
        hidden_layer_sizes=(len(hidden_biases),),
        activation="tanh",
        early_stopping=True,
        batch_size=512,
        learning_rate_init=0.01,
        random_state=0,
    )
    peer_seconds = time_call(partial(mlp.fit, train_inputs, train.y), repeats).seconds
    note = format_auc_comparison(
        auc=compute_auc(network, test_inputs, test.y),
        peer_auc=compute_auc(mlp, test_inputs, test.y),
    )
    return BenchmarkResult(
        "NetworkClassifier.fit", len(study.loans), timing, "MLPClassifier", peer_seconds, note
    )


def benchmark_fitting(study):
    train, _, test = study.split()
    row_count = len(study.loans)
    repeats = 3 if len(train) < 10_000 else 1
    model_names = [
        "logistic_woe",
        "logistic_raw",
        "network_raw",
        "network_monotone",
        "boosted_trees",
    ]
    if row_count <= MAX_PEER_ROWS:
        model_names += ["logistic_monotone", "monotone_trees"]
    fit_timings = {name: time_pipeline_fit(name, study, train, repeats) for name in model_names}

    monotone_network = fit_timings["network_monotone"].result
    scoring_timing = time_call(partial(xh.risk, monotone_network, study.loans.X))
    yield BenchmarkResult("risk, network_monotone", row_count, scoring_timing)

    raw_network = fit_timings["network_raw"].result
    if row_count <= MAX_PEER_ROWS:
        yield compare_with_optbinning(study, fit_timings.pop("logistic_woe"), repeats)
        # The cross-validated peer is timed on the small sample only, to limit the run time.
        if row_count < MAX_PEER_ROWS:
            # The peer selects its own features, so the pipeline's selection step is omitted.
            encoder = raw_network[:-2]
            yield compare_with_lasso(study, fit_timings.pop("logistic_raw"), encoder)
        yield compare_with_mlp(study, raw_network, repeats)
    for name, timing in fit_timings.items():
        note = f"test AUC {compute_auc(timing.result, test.X, test.y):.4f}"
        yield BenchmarkResult(f"fit {name}", row_count, timing, note=note)


def benchmark_wide_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(WIDE_ROW_COUNT, WIDE_FEATURE_COUNT))).add_prefix("x")
    true_pd = expit(X.iloc[:, :10].sum(axis=1) / 2 - 2)
    y = (rng.random(WIDE_ROW_COUNT) < true_pd).astype(int)
    features = dict.fromkeys(X, Feature())
    study = xh.load_study("simulated:500").model_copy(update={"features": features})
    timing = time_call(lambda: xh.make_model("network_monotone", study).fit(X, y))
    task = f"fit network_monotone, {WIDE_FEATURE_COUNT} features"
    yield BenchmarkResult(task, WIDE_ROW_COUNT, timing)


def benchmark_metrics(row_count):
    rng = np.random.default_rng(1)
    true_pd = expit(rng.normal(-2, 1, row_count))
    y = (rng.random(row_count) < true_pd).astype(int)
    noisy_pd = true_pd * rng.lognormal(0, 0.3, row_count)

    timing = time_call(partial(xh.measure, y, true_pd), repeats=2)
    peer_seconds = time_call(partial(roc_auc_score, y, true_pd), repeats=2).seconds
    note = "ours includes the interval"
    yield BenchmarkResult("measure, AUC", row_count, timing, "roc_auc_score", peer_seconds, note)

    timed_resample_count = 10 if row_count < 1_000_000 else 1

    def bootstrap_auc_differences():
        differences = []
        for _ in range(timed_resample_count):
            indices = rng.integers(row_count, size=row_count)
            true_auc = roc_auc_score(y[indices], true_pd[indices])
            noisy_auc = roc_auc_score(y[indices], noisy_pd[indices])
            differences.append(true_auc - noisy_auc)
        return differences

    timing = time_call(partial(xh.difference, y, true_pd, noisy_pd))
    seconds_per_resample = time_call(bootstrap_auc_differences).seconds / timed_resample_count
    peer_seconds = seconds_per_resample * BOOTSTRAP_RESAMPLE_COUNT
    peer = f"{BOOTSTRAP_RESAMPLE_COUNT} bootstrap resamples"
    note = "the peer's time is scaled from fewer resamples"
    yield BenchmarkResult("difference, AUC", row_count, timing, peer, peer_seconds, note)


def run_benchmarks():
    # The warm-up excludes importing Keras and TensorFlow from the first timing.
    xh.fit_models(xh.load_study("simulated:500"), ["network_monotone"])
    yield from benchmark_wide_fit()
    for row_count in ROW_COUNTS:
        study = xh.load_study(f"simulated:{row_count}")
        # No hyperparameter was tuned on the sample with this seed.
        sample = xh.simulate(row_count, seed=11)
        study.loans = xh.Loans(
            sample[list(study.features)], sample.default, pd.DataFrame(index=sample.index)
        )
        yield from benchmark_binning(study)
        yield from benchmark_fitting(study)
        yield from benchmark_metrics(row_count)
