"""Tests of ``lab`` with a JupyterLab stub. ``tests/book`` has the end-to-end test."""

import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from xaihelpers.cli.app import app
from xaihelpers.cli.commands import lab

STUB_EXIT_STATUS = 7
JUPYTERLAB_STUB = f"""
import json, os, sys
invocation = dict(
    cwd=os.getcwd(),
    study=os.environ["XAIHELPERS_STUDY"],
    options=sys.argv[2:],
    cache_directory=os.environ["XAIHELPERS_CACHE"],
    cache_exists=os.path.isdir(os.environ["XAIHELPERS_CACHE"]),
    data_directory=os.environ.get("XAIHELPERS_DATA"),
)
with open(sys.argv[1], "w") as file:
    json.dump(invocation, file)
sys.exit({STUB_EXIT_STATUS})
"""


@pytest.fixture
def run_lab(tmp_path, monkeypatch):
    """A function that runs ``lab`` and returns the invocation that the stub recorded."""
    invocation_path = tmp_path / "invocation.json"
    stub_command = [sys.executable, "-c", JUPYTERLAB_STUB, str(invocation_path)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "JUPYTERLAB_COMMAND", stub_command)

    def run_command(*arguments):
        assert CliRunner().invoke(app, ["lab", *arguments]).exit_code == STUB_EXIT_STATUS
        return json.loads(invocation_path.read_text())

    return run_command


def test_options_are_forwarded_with_or_without_a_study_argument(run_lab, monkeypatch):
    monkeypatch.setenv("XAIHELPERS_STUDY", "simulated:500")
    with_study = run_lab("simulated:600", "--port", "8900")
    without_study = run_lab("--port", "8900")
    assert with_study["study"] == "simulated:600"
    assert without_study["study"] == "simulated:500"
    assert with_study["options"] == without_study["options"] == ["--port", "8900"]


def test_temporary_cache_is_passed_to_jupyterlab_and_deleted_on_exit(run_lab, monkeypatch):
    monkeypatch.delenv("XAIHELPERS_CACHE", raising=False)
    invocation = run_lab("simulated:500")
    assert invocation["cache_exists"]
    assert not Path(invocation["cache_directory"]).exists()


def test_relative_cache_and_data_directories_are_passed_as_absolute_paths(
    run_lab, monkeypatch, tmp_path
):
    monkeypatch.setenv("XAIHELPERS_CACHE", "cache")
    monkeypatch.setenv("XAIHELPERS_DATA", "data")
    invocation = run_lab("simulated:500")
    assert invocation["cache_directory"] == str(tmp_path / "cache")
    assert invocation["data_directory"] == str(tmp_path / "data")


def test_study_file_opens_a_copy_of_the_book_that_preserves_edits(run_lab, tmp_path):
    rows = "".join(f"{index},{index % 2}\n" for index in range(99))
    (tmp_path / "loans.csv").write_text(f"x,y\n{rows}")
    study_path = tmp_path / "retail.yml"
    study_path.write_text(
        "version: 1\ndata: {file: loans.csv}\ntarget: y\nbad: 1\nfeatures: {x: {}}\n"
    )
    copy_directory = tmp_path / "_build/lab/retail"
    invocation = run_lab("retail.yml")
    assert invocation["cwd"] == str(copy_directory)
    assert invocation["study"] == str(study_path)
    assert invocation["options"] == []

    chapter_path = next(copy_directory.glob("notebooks/*.ipynb"))
    chapter_path.write_text("edited")
    run_lab("retail.yml")
    assert chapter_path.read_text() == "edited"
