"""Benchmarks of loading a study and applicants, against ``pandas.read_csv`` without validation."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from timing import BenchmarkResult, time_call

from xaihelpers.cli.commands.init import init_study
from xaihelpers.data.applicants import read_applicants
from xaihelpers.data.simulator import simulate
from xaihelpers.data.study import load_study

ROW_COUNTS = (5_000, 200_000, 2_000_000)
PEER = "pandas.read_csv"


def write_loans_csv(path, row_count):
    loans = simulate(row_count).drop(columns="true_risk").reset_index(names="id")
    loans = loans.round(dict.fromkeys(loans.select_dtypes(float), 4))
    pyarrow.csv.write_csv(pa.Table.from_pandas(loans), path)


def benchmark_reading(directory, row_count):
    loans_path = directory / "loans.csv"
    study_path = directory / "study.yml"
    write_loans_csv(loans_path, row_count)
    # Returning only the length frees the table, so that it does not count toward peak memory.
    peer_seconds = time_call(lambda: len(pd.read_csv(loans_path))).seconds
    init_study(loans_path, "default", "1", out=study_path)

    timing = time_call(partial(load_study, study_path))
    note = "also checks and types every column, orders the rows and looks for copies"
    yield BenchmarkResult("load_study", row_count, timing, PEER, peer_seconds, note)

    study = timing.result
    timing = time_call(partial(read_applicants, loans_path, study))
    note = "also checks and types every column"
    yield BenchmarkResult("read_applicants", row_count, timing, PEER, peer_seconds, note)


def run_benchmarks():
    for row_count in ROW_COUNTS:
        with tempfile.TemporaryDirectory() as directory_name:
            yield from benchmark_reading(Path(directory_name), row_count)
