"""Benchmarks of the CLI commands as subprocesses, and of a frozen model in process."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import BenchmarkResult, Timing, time_call

STUDY_ROW_COUNT = 200_000
STUDY = "simulated"
STUDY_SIZES = (5_000, 200_000)
BATCH_SIZES = (1, 1_000_000)
PEER_NAMES = {
    "logistic_woe": "pandas, shap.LinearExplainer and a loop over rows",
    "network_monotone": "pandas, shap.PermutationExplainer and a loop over rows",
}
PEER_ROW_COUNTS = {"logistic_woe": 20_000, "network_monotone": 50}
MODEL_NAMES = tuple(PEER_NAMES)
LATENCY_CALL_COUNT = 200

WRITE_APPLICANTS_SCRIPT = """
import sys
import pyarrow.csv
import xaihelpers as xh

directory = sys.argv[1]
row_counts = [int(argument) for argument in sys.argv[2:]]
table = pyarrow.Table.from_pandas(xh.simulate(max(row_counts), seed=1), preserve_index=False)
for row_count in row_counts:
    pyarrow.csv.write_csv(table.slice(0, row_count), f"{directory}/{row_count}.csv")
"""
# Explains the same model with shap and 100 background rows. Prints the seconds after setup.
PEER_EXPLAIN_SCRIPT = """
import sys
import time
import pandas as pd
import shap
import xaihelpers as xh

study_source, model_name, input_path, output_path = sys.argv[1:]
study = xh.load_study(study_source)
model = xh.fit_models(study, [model_name])[model_name]
background = model[:-1].transform(xh.reference_applicants(model, study, rows=100))
cutoff = xh.cutoff(model, study)
if model_name == "logistic_woe":
    explainer = shap.LinearExplainer(model[-1], background)
else:
    explainer = shap.PermutationExplainer(model[-1].decision_function, background, seed=0)
explainer(background[:1])

start_time = time.perf_counter()
X = pd.read_csv(input_path)
shap_values = explainer(model[:-1].transform(X)).values
feature_names = xh.input_features(model)
decisions = []
for applicant, values, probability in zip(X.to_dict("records"), shap_values, xh.risk(model, X)):
    reasons = []
    for index in values.argsort()[::-1][:4]:
        if values[index] > 0:
            name = feature_names[index]
            feature = study.features[name]
            reasons.append(f"{feature.label} is {feature.describe(applicant[name])}")
    decisions.append([probability, probability > cutoff, *reasons])
pd.DataFrame(decisions).to_csv(output_path)
print(time.perf_counter() - start_time)
"""
PEER_COMPARE_SCRIPT = """
import sys
import xaihelpers as xh

study = xh.load_study(sys.argv[1])
train, _, test = study.split()
for model_name in xh.MODEL_LABELS:
    model = xh.make_model(model_name, study).fit(train.X, train.y)
    xh.measure(test.y, xh.risk(model, test.X))
"""
READ_CSV_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def time_python(*arguments, repeats=1):
    """Time a Python subprocess. ``result`` is its stdout, and ``peak_mb`` excludes the parent."""
    command = [sys.executable, *map(str, arguments)]
    run_process = partial(subprocess.run, command, capture_output=True, text=True)
    timing = time_call(run_process, repeats, children_only=True)
    process = timing.result
    assert process.returncode == 0, process.stderr
    return Timing(timing.seconds, timing.peak_mb, process.stdout)


def time_command(*arguments, repeats=1):
    return time_python("-m", "xaihelpers", *arguments, repeats=repeats)


def measure_latency(function):
    """Return the mean time of ``LATENCY_CALL_COUNT`` calls, after one warm-up call."""

    def call_repeatedly():
        for _ in range(LATENCY_CALL_COUNT):
            function()

    function()
    total_seconds = time_call(call_repeatedly, repeats=3).seconds
    return Timing(total_seconds / LATENCY_CALL_COUNT, peak_mb=None)


def benchmark_startup():
    yield BenchmarkResult("xaihelpers --help", None, time_command("--help", repeats=3))


def benchmark_compare():
    peer = "fitting the pipelines one by one"
    note = "The baseline shares no fitted step, and computes the AUC alone."
    for row_count in STUDY_SIZES:
        study = f"simulated:{row_count}"
        timing = time_command("compare", study, "--json")
        peer_seconds = time_python("-c", PEER_COMPARE_SCRIPT, study).seconds
        yield BenchmarkResult("xaihelpers compare", row_count, timing, peer, peer_seconds, note)


def benchmark_lab(directory):
    def start_and_stop_server(*arguments):
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1"]
        command = [sys.executable, "-m", *arguments, *options]
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as server:
            assert any("is running at" in line for line in server.stderr)
            server.terminate()

    timing = time_call(partial(start_and_stop_server, "xaihelpers", "lab", STUDY))
    peer_seconds = time_call(partial(start_and_stop_server, "jupyterlab")).seconds
    note = "Until the server listens. Ours first loads the study, to check it."
    yield BenchmarkResult(
        "xaihelpers lab", STUDY_ROW_COUNT, timing, "jupyter lab", peer_seconds, note
    )


def benchmark_findings(directory):
    for row_count in STUDY_SIZES:
        output_path = directory / f"{row_count}.json"
        timing = time_command("findings", f"simulated:{row_count}", "--out", output_path)
        yield BenchmarkResult("xaihelpers findings", row_count, timing)


def benchmark_init(directory):
    note = "Also screens every column, and loads its draft as a check."
    for row_count in STUDY_SIZES:
        loans_path = directory / f"{row_count}.csv"
        options = ["--target", "default", "--bad", 1, "--out", directory / f"{row_count}.yml"]
        timing = time_command("init", loans_path, *options)
        peer_seconds = time_python("-c", READ_CSV_SCRIPT, loans_path).seconds
        yield BenchmarkResult(
            "xaihelpers init", row_count, timing, "pandas.read_csv", peer_seconds, note
        )


def benchmark_freeze(directory, model_name):
    """Time ``freeze``, which writes the model file that the later benchmarks read."""
    model_path = directory / f"{model_name}.json"
    timing = time_command("freeze", STUDY, "--model", model_name, "--out", model_path)
    note = f"Includes the fit. The file has {model_path.stat().st_size / 1000:,.0f} kB."
    task = f"xaihelpers freeze --model {model_name}"
    yield BenchmarkResult(task, STUDY_ROW_COUNT, timing, note=note)


def benchmark_explain(directory, model_name):
    peer_row_count = PEER_ROW_COUNTS[model_name]
    peer_paths = [directory / f"{peer_row_count}.csv", directory / "peer_output.csv"]
    peer_timing = time_python("-c", PEER_EXPLAIN_SCRIPT, STUDY, model_name, *peer_paths)
    peer_scoring_seconds = float(peer_timing.result)
    peer_setup_seconds = peer_timing.seconds - peer_scoring_seconds
    note = f"The peer fits first, and its time per row is scaled from {peer_row_count:,} rows"
    if model_name != "logistic_woe":
        note += "; its values are estimates"

    output_path = directory / "output.csv"
    cases = [("MODEL.json", [directory / f"{model_name}.json"], size) for size in BATCH_SIZES]
    cases.append(("STUDY", [STUDY, "--model", model_name], 1))
    for source_label, source_arguments, row_count in cases:
        arguments = [*source_arguments, directory / f"{row_count}.csv", "--out", output_path]
        timing = time_command("explain", *arguments, repeats=3 if row_count == 1 else 1)
        with output_path.open("rb") as output_file:
            assert sum(1 for _ in output_file) == row_count + 1
        peer_seconds = peer_setup_seconds + peer_scoring_seconds * row_count / peer_row_count
        task = f"xaihelpers explain {source_label}, {model_name}"
        yield BenchmarkResult(task, row_count, timing, PEER_NAMES[model_name], peer_seconds, note)


def benchmark_explain_changes(directory):
    row_count = STUDY_SIZES[0]
    input_paths = [directory / "logistic_woe.json", directory / f"{row_count}.csv"]
    timing = time_command("explain", *input_paths, "--out", directory / "output.csv", "--changes")
    task = "xaihelpers explain MODEL.json --changes, logistic_woe"
    yield BenchmarkResult(task, row_count, timing)


def benchmark_monitor_command(directory):
    note = "With outcomes and dates, and rendered."
    for row_count in STUDY_SIZES:
        input_paths = [directory / "logistic_woe.json", directory / f"{row_count}.csv"]
        timing = time_command("monitor", *input_paths, "--out", directory / "report")
        yield BenchmarkResult("xaihelpers monitor", row_count, timing, note=note)


def benchmark_frozen_model_api(directory):
    """Time ``FrozenModel.decide`` and ``xh.monitor`` against optbinning, in this process."""
    from optbinning import BinningProcess, Scorecard
    from optbinning.scorecard import ScorecardMonitoring
    from sklearn.linear_model import LogisticRegression

    import xaihelpers as xh

    models = {name: xh.load_model(directory / f"{name}.json") for name in MODEL_NAMES}
    scorecard = models["logistic_woe"]
    train, _, test = xh.load_study(STUDY).split()
    feature_names = list(scorecard.file.encodings)
    X_train = train.X[feature_names]
    categorical_names = list(X_train.select_dtypes("category"))
    binning = BinningProcess(feature_names, categorical_variables=categorical_names)
    peer_scorecard = Scorecard(binning, LogisticRegression()).fit(X_train, train.y)

    single_row = test.X.head(1)
    applicants = {"dict": single_row.iloc[0].to_dict(), "DataFrame": single_row}
    peer = "optbinning's Scorecard.predict_proba"
    peer_timing = measure_latency(partial(peer_scorecard.predict_proba, single_row[feature_names]))
    note = "Ours also checks the applicant and words the reasons. The peer scores a scorecard."
    for model_name, model in models.items():
        for input_type, applicant in applicants.items():
            timing = measure_latency(partial(model.decide, applicant))
            task = f"decide, {model_name}, from a {input_type}"
            yield BenchmarkResult(task, 1, timing, peer, peer_timing.seconds, note)

    peer = "optbinning's ScorecardMonitoring.fit"
    note = "The peer needs the training rows. Ours also tests missing values, reasons and grades."
    for row_count in STUDY_SIZES:
        batch = xh.simulate(row_count, seed=1).drop(columns="application_date")
        xh.monitor(scorecard, batch.head(100))  # Warm-up.
        timing = time_call(partial(xh.monitor, scorecard, batch), repeats=2)
        peer_monitor = ScorecardMonitoring(peer_scorecard)
        fit_peer = partial(peer_monitor.fit, batch[feature_names], batch.default, X_train, train.y)
        peer_seconds = time_call(fit_peer, repeats=2).seconds
        yield BenchmarkResult("monitor", row_count, timing, peer, peer_seconds, note)


def run_benchmarks():
    yield from benchmark_startup()
    yield from benchmark_compare()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        row_counts = {*BATCH_SIZES, *PEER_ROW_COUNTS.values(), *STUDY_SIZES}
        time_python("-c", WRITE_APPLICANTS_SCRIPT, directory, *row_counts)
        yield from benchmark_init(directory)
        yield from benchmark_lab(directory)
        yield from benchmark_findings(directory)
        for model_name in MODEL_NAMES:
            yield from benchmark_freeze(directory, model_name)
            yield from benchmark_explain(directory, model_name)
        yield from benchmark_explain_changes(directory)
        yield from benchmark_monitor_command(directory)
        yield from benchmark_frozen_model_api(directory)
