import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from xaihelpers import InputError
from xaihelpers.cli.app import app
from xaihelpers.cli.commands.experiment import record_experiment

# Written by release 0.1.0 from 150 random rows. It must never be regenerated.
FORMAT_1_DIRECTORY = Path(__file__).with_name("experiment_format_1")


def read_metadata(output_directory):
    return json.loads((output_directory / "experiment.json").read_text())


def test_experiment_writes_summary_table_and_metadata(data_dir, tmp_path):
    options = ["--dataset", "haberman", "--runs", "2"]
    arguments = ["experiment", *options, "--jobs", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0
    assert "1 of 25" in result.stdout
    assert "2/2" in result.stderr
    assert len(pd.read_csv(tmp_path / "experiment.csv")) == 4
    metadata = read_metadata(tmp_path)
    assert metadata["command"].split()[2:] == options
    assert metadata["settings"]["runs"] == 2


def test_format_1_directory_reproduces_its_stored_summary(tmp_path):
    shutil.copytree(FORMAT_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "experiment.csv").unlink()
    options = ["--dataset", "made_up", "--runs", "2", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, ["experiment", *options]).exit_code == 0

    summary = pd.read_csv(tmp_path / "experiment.csv")
    expected_summary = pd.read_csv(FORMAT_1_DIRECTORY / "experiment.csv")
    pd.testing.assert_frame_equal(summary, expected_summary)
    assert read_metadata(tmp_path)["settings"]["xaihelpers"] == "0.1.0"
    with pytest.raises(InputError, match="runs is 2, expected 3"):
        record_experiment(tmp_path, ["made_up"], run_count=3)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"run_count": 1}, "runs must be at least 2"),
        ({"job_count": 0}, "--jobs"),
        ({"dataset_names": ["iris"]}, "iris"),
    ],
)
def test_invalid_option_is_rejected_without_output(tmp_path, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        record_experiment(tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_non_experiment_directory_is_not_overwritten(tmp_path):
    (tmp_path / "experiment.csv").write_text("user content")
    with pytest.raises(InputError, match="not an experiment directory"):
        record_experiment(tmp_path)
    assert (tmp_path / "experiment.csv").read_text() == "user content"
