from pathlib import Path
from types import SimpleNamespace

import pytest

from xaihelpers.cli.report import managed_directory
from xaihelpers.cli.report.managed_directory import (
    replace_output_directory,
    validate_output_directory,
)
from xaihelpers.errors import InputError


def write_files(directory, text_by_path):
    for relative_path, text in text_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return directory


def read_files(directory):
    """Return the text of each file that is not hidden, by relative path."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


@pytest.fixture
def output_directory(tmp_path):
    """An output directory that contains a report and its manifest."""
    site = write_files(tmp_path / "first", {"index.html": "old", "images/old.png": "old"})
    replace_output_directory(site, tmp_path / "reports/out")
    return tmp_path / "reports/out"


def test_replacement_overwrites_generated_files_and_preserves_user_files(
    output_directory, tmp_path
):
    user_files = {"notes.txt": "user", "images/sketch.png": "user", "minutes/june.txt": "user"}
    write_files(output_directory, user_files)
    (output_directory / "empty").mkdir()
    (output_directory / "link").symlink_to(tmp_path / "first")
    output_directory.chmod(0o700)
    for name in ("second", "third"):
        replace_output_directory(
            write_files(tmp_path / name, {"index.html": name}), output_directory
        )
        assert read_files(output_directory) == user_files | {"index.html": name}
    assert (output_directory / "empty").is_dir()
    assert (output_directory / "link").readlink() == tmp_path / "first"
    assert output_directory.stat().st_mode & 0o777 == 0o700
    assert list(output_directory.parent.iterdir()) == [output_directory]


def test_user_file_is_renamed_when_it_collides_with_a_generated_file(output_directory, tmp_path):
    write_files(output_directory, {"verdict.html": "user"})
    replace_output_directory(
        write_files(tmp_path / "second", {"verdict.html": "new"}), output_directory
    )
    assert read_files(output_directory) == {"verdict.html": "new", "verdict-kept.html": "user"}


def test_interrupt_between_renames_restores_the_previous_report(
    output_directory, tmp_path, monkeypatch
):
    expected_files = read_files(output_directory)
    original_rename = Path.rename

    def interrupt_second_rename(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return original_rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupt_second_rename)
    with pytest.raises(KeyboardInterrupt):
        replace_output_directory(
            write_files(tmp_path / "second", {"index.html": "new"}), output_directory
        )
    assert read_files(output_directory) == expected_files


@pytest.mark.parametrize("output_path", ["thesis", "thesis/draft.txt", "thesis/draft.txt/inside"])
def test_replacement_rejects_an_existing_path_without_a_manifest(tmp_path, output_path):
    user_directory = write_files(tmp_path / "thesis", {"draft.txt": "user"})
    with pytest.raises(InputError, match="thesis"):
        replace_output_directory(
            write_files(tmp_path / "site", {"index.html": "new"}), tmp_path / output_path
        )
    assert read_files(user_directory) == {"draft.txt": "user"}


def test_report_directory_is_not_replaceable_by_plots(output_directory):
    with pytest.raises(InputError, match="new or empty"):
        validate_output_directory(output_directory, "plots")


def test_parent_of_the_working_directory_is_not_replaceable(output_directory, monkeypatch):
    monkeypatch.chdir(output_directory / "images")
    with pytest.raises(InputError, match="working directory"):
        validate_output_directory(output_directory)


def test_sphinx_extension_excludes_user_files_from_the_manifest(output_directory, tmp_path):
    write_files(output_directory, {"notes.txt": "user"})
    callbacks = {}
    managed_directory.setup(SimpleNamespace(outdir=output_directory, connect=callbacks.__setitem__))
    write_files(output_directory, {"extra.html": "from jupyter-book"})
    callbacks["build-finished"](None, None)
    replace_output_directory(
        write_files(tmp_path / "second", {"index.html": "new"}), output_directory
    )
    assert read_files(output_directory) == {"index.html": "new", "notes.txt": "user"}
