import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from xaihelpers import atomic_io
from xaihelpers.errors import InputError

EXIT_WITHOUT_CLEANUP_SCRIPT = """
import os, pathlib, sys
from xaihelpers.atomic_io import create_temporary_directory
with create_temporary_directory(pathlib.Path(sys.argv[1])) as directory:
    (directory / "loans").touch()
    os._exit(1)
"""


def validate_model_path(path):
    atomic_io.validate_output_file(
        Path(path),
        parameter_name="--out",
        file_type="model",
        has_file_type=lambda existing_path: existing_path.read_text() == "model",
        suffix=".json",
        input_paths=[Path("missing.json"), Path("input.json")],
    )


@pytest.fixture
def existing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.json").write_text("model")
    Path("input.json").write_text("model")
    Path("input_link.json").hardlink_to("input.json")
    Path("other.json").write_text("user content")
    Path("empty.json").touch()
    Path("directory.json").mkdir()


def test_create_temporary_directory_deletes_stale_directories_but_not_locked_ones(tmp_path):
    with atomic_io.create_temporary_directory(tmp_path) as locked_directory:
        subprocess.run([sys.executable, "-c", EXIT_WITHOUT_CLEANUP_SCRIPT, tmp_path])
        assert len(list(tmp_path.glob("*/loans"))) == 1
        with atomic_io.create_temporary_directory(tmp_path):
            assert locked_directory.is_dir()
            assert not list(tmp_path.glob("*/loans"))
    assert not list(tmp_path.iterdir())


def test_write_atomically_preserves_content_on_failure_and_permissions_on_success(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    target.chmod(0o600)
    expected_mode = target.stat().st_mode

    with pytest.raises(ZeroDivisionError), atomic_io.write_atomically(target) as temporary_path:
        temporary_path.write_text("partial")
        raise ZeroDivisionError
    assert target.read_text() == "old"

    with atomic_io.write_atomically(target) as temporary_path:
        temporary_path.write_text("new")
    assert target.read_text() == "new"
    assert target.stat().st_mode == expected_mode
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(("os_name", "expected_mode"), [("nt", 0o777), ("posix", 0o700)])
def test_staging_directory_is_owner_only_except_on_windows(
    tmp_path, monkeypatch, os_name, expected_mode
):
    modes = []
    monkeypatch.setattr(atomic_io, "os", SimpleNamespace(name=os_name))
    monkeypatch.setattr(Path, "mkdir", lambda _, mode=0o777, **options: modes.append(mode))
    with atomic_io.create_temporary_directory(tmp_path):
        assert modes[-1] == expected_mode


@pytest.mark.parametrize("path", ["new.json", "new/NEW.JSON", "empty.json", "model.json"])
def test_validate_output_file_accepts_new_empty_or_same_type_file(existing_files, path):
    entries_before = set(Path().iterdir())
    validate_model_path(path)
    assert set(Path().iterdir()) == entries_before


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("model.pkl", r"--out must name a \.json file, got model\.pkl"),
        ("directory.json", "--out must name a regular file"),
        ("other.json", r"other\.json, which is not a model"),
        ("input.json", "would overwrite the input file"),
        ("input_link.json", "would overwrite the input file"),
        ("other.json/new.json", "Cannot write"),
    ],
)
def test_validate_output_file_rejects_invalid_path(existing_files, path, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_model_path(path)
