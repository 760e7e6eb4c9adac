import json
import os
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

import xaihelpers as xh
from xaihelpers.cli.commands import compare as compare_command

STUDY_SOURCE = "simulated:3000"
# Runs the command, then prints the fingerprints of the cached models to stderr.
COMPARE_SCRIPT = f"""
import sys, xaihelpers as xh
from xaihelpers.cli.app import app
app(["compare", "{STUDY_SOURCE}", "--json"], standalone_mode=False)
models = xh.fit_models(xh.load_study("{STUDY_SOURCE}"), xh.MODEL_LABELS)
print("\\n" + " ".join(map(xh.fingerprint, models.values())), file=sys.stderr)
"""


def run_compare(thread_count, cache_directory):
    environment = os.environ | {
        "OMP_NUM_THREADS": str(thread_count),
        "OPENBLAS_NUM_THREADS": str(thread_count),
        "XAIHELPERS_CACHE": str(cache_directory),
    }
    command = [sys.executable, "-c", COMPARE_SCRIPT]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    """Completed ``compare`` subprocesses with thread counts of 1 and 4."""
    return [run_compare(thread_count, tmp_path_factory.mktemp("cache")) for thread_count in (1, 4)]


def test_json_output_is_independent_of_thread_count(processes):
    assert json.loads(processes[0].stdout) == json.loads(processes[1].stdout)


def test_fingerprints_are_unique_and_independent_of_thread_count(processes):
    single_threaded, multithreaded = (
        process.stderr.splitlines()[-1].split() for process in processes
    )
    assert single_threaded == multithreaded
    assert len(set(single_threaded)) == len(xh.MODEL_LABELS)


def test_json_output_contains_study_summary_and_test_auc(processes):
    result = json.loads(processes[0].stdout)
    study = xh.load_study(STUDY_SOURCE)
    assert result["rows"] == 3000
    assert result["defaults"] == study.loans.y.sum()
    assert result["features"] == list(study.features)
    assert list(result["models"]) == list(xh.MODEL_LABELS)

    train, _, test = study.split()
    model = xh.make_model("logistic_raw", study).fit(train.X, train.y)
    expected_auc = roc_auc_score(test.y, model.predict_proba(test.X)[:, 1])
    assert result["models"]["logistic_raw"]["auc"] == pytest.approx(expected_auc, abs=1e-6)


def test_table_output_has_one_row_per_model(processes, monkeypatch, capsys):
    result = json.loads(processes[0].stdout)
    monkeypatch.setattr(compare_command, "compare_models", lambda study: result)
    compare_command.print_comparison(STUDY_SOURCE, as_json=False)
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[3:]]
    assert rows == [[name, f"{metrics['auc']:.3f}"] for name, metrics in result["models"].items()]
