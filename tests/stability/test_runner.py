import pickle
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from filelock import FileLock

from xaihelpers import InputError
from xaihelpers.stability import runner
from xaihelpers.stability.protocol import ExperimentProtocol
from xaihelpers.stability.runner import run_units
from xaihelpers.stability.summary import summarize_experiment

PROTOCOL = ExperimentProtocol(
    runs=3, rows_per_class=2, trees=5, lime_samples=100, shap_background=10
)

# Blocks while it writes the third unit, so that the test kills it during a partial write.
BLOCKING_SCRIPT = """
import pathlib, pickle, sys, time
import numpy as np
from xaihelpers.stability.runner import run_units

datasets, protocol, output_directory = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
original_savez = np.savez

def save_or_block(file, **arrays):
    if len(list(output_directory.glob("*.npz"))) == 2:
        file.write(b"PK truncated archive")
        file.flush()
        (output_directory / "blocked").touch()
        time.sleep(600)
    original_savez(file, **arrays)

np.savez = save_or_block
run_units(datasets, protocol, output_directory, jobs=1)
"""


class CompletedRun(NamedTuple):
    output_directory: Path
    summary: pd.DataFrame


@pytest.fixture(scope="module")
def datasets(make_data):
    return {"narrow": make_data(5), "wide": make_data(12, seed=1)}


@pytest.fixture(scope="module")
def completed_run(datasets, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("units")
    units = run_units(datasets, PROTOCOL, output_directory, jobs=1)
    return CompletedRun(output_directory, summarize_experiment(units))


def test_killed_run_resumes_with_identical_results(datasets, completed_run, tmp_path):
    output_directory = tmp_path / "units"
    arguments_path = tmp_path / "arguments.pickle"
    arguments_path.write_bytes(pickle.dumps((datasets, PROTOCOL, output_directory)))
    process = subprocess.Popen([sys.executable, "-c", BLOCKING_SCRIPT, arguments_path])
    try:
        deadline = time.monotonic() + 300
        while not (output_directory / "blocked").exists():
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        process.kill()
        process.wait()
    modification_times = {path: path.stat().st_mtime_ns for path in output_directory.glob("*.npz")}
    assert len(modification_times) == 2

    summary = summarize_experiment(run_units(datasets, PROTOCOL, output_directory, jobs=1))
    pd.testing.assert_frame_equal(summary, completed_run.summary, check_exact=True)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert not list(output_directory.glob("*.partial"))


def test_parallel_run_matches_serial_run(datasets, completed_run, tmp_path):
    summary = summarize_experiment(run_units(datasets, PROTOCOL, tmp_path, jobs=2))
    pd.testing.assert_frame_equal(summary, completed_run.summary, rtol=1e-9, atol=1e-20)


def test_dask_cluster_computes_only_missing_units(datasets, completed_run, tmp_path):
    distributed = pytest.importorskip("distributed")
    run_units({"narrow": datasets["narrow"]}, PROTOCOL, tmp_path, jobs=1)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        units = run_units(datasets, PROTOCOL, tmp_path, scheduler=cluster.scheduler_address)
        task_count_by_worker = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(task_count_by_worker) == 2
    assert sum(task_count_by_worker.values()) == 2
    summary = summarize_experiment(units)
    pd.testing.assert_frame_equal(summary, completed_run.summary, rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize(("field", "value"), [("runs", 4), ("seed", 1), ("lime_samples", 101)])
def test_run_units_rejects_directory_with_different_protocol(datasets, completed_run, field, value):
    protocol = replace(PROTOCOL, **{field: value})
    with pytest.raises(InputError, match=rf"different settings \({field}"):
        run_units({"another": datasets["wide"]}, protocol, completed_run.output_directory, jobs=1)
    assert len(list(completed_run.output_directory.glob("*.npz"))) == 4


def test_run_units_rejects_directory_with_different_data(datasets, completed_run):
    X, y = datasets["wide"]
    with pytest.raises(InputError, match=r"wide-robustness.*\(data"):
        run_units({"wide": (X, 1 - y)}, PROTOCOL, completed_run.output_directory, jobs=1)


@pytest.mark.parametrize(
    ("module", "attribute", "settings_key"),
    [(runner.xgboost, "__version__", "xgboost"), (runner, "METHOD_REVISION", "method")],
)
def test_version_mismatch_allows_reading_units_but_rejects_adding_units(
    datasets, completed_run, monkeypatch, module, attribute, settings_key
):
    monkeypatch.setattr(module, attribute, "99")
    units = run_units(datasets, PROTOCOL, completed_run.output_directory)
    pd.testing.assert_frame_equal(summarize_experiment(units), completed_run.summary)
    with pytest.raises(InputError, match=settings_key):
        run_units({"another": datasets["wide"]}, PROTOCOL, completed_run.output_directory, jobs=1)


def test_settings_exclude_package_version():
    assert "xaihelpers" not in runner.get_current_settings(PROTOCOL)


def test_run_units_reports_path_of_corrupt_unit(datasets, completed_run, tmp_path):
    file_name = "wide-stability.npz"
    content = (completed_run.output_directory / file_name).read_bytes()
    (tmp_path / file_name).write_bytes(content[:500])
    with pytest.raises(InputError, match=file_name):
        run_units(datasets, PROTOCOL, tmp_path, jobs=1)


def test_run_units_rejects_locked_output_directory(datasets, tmp_path):
    with (
        FileLock(tmp_path / ".lock"),
        pytest.raises(InputError, match="another process is writing"),
    ):
        run_units(datasets, PROTOCOL, tmp_path, jobs=1)
