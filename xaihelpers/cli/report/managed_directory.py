"""Replacement of an output directory that preserves the files that the user added to it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from xaihelpers.atomic_io import (
    create_temporary_directory,
    is_missing_or_empty_directory,
    validate_parent_writable,
)
from xaihelpers.errors import InputError

if TYPE_CHECKING:
    from sphinx.application import Sphinx

type OutputKind = Literal["report", "plots"]
MANIFEST_NAMES = {"report": ".xaihelpers-report", "plots": ".xaihelpers-plots"}


def validate_output_directory(output_directory: Path, kind: OutputKind = "report") -> None:
    """Raise :class:`InputError` unless ``output_directory`` can be replaced.

    It must be new, be empty or have a manifest of ``kind``. It must not be a mount point or contain
    the working directory.
    """
    if Path.cwd().is_relative_to(output_directory):
        raise InputError(
            f"The output directory {output_directory} contains the working directory. "
            "Specify a subdirectory or a sibling directory."
        )
    if _has_unmanaged_content(output_directory, kind):
        raise InputError(
            f"The output directory {output_directory} exists and has no "
            f"{MANIFEST_NAMES[kind]} manifest. Specify a new or empty directory."
        )
    if os.path.ismount(output_directory):
        raise InputError(
            f"The output directory {output_directory} is a mount point. Specify a subdirectory."
        )
    validate_parent_writable(output_directory)


def replace_output_directory(
    source_directory: Path, output_directory: Path, kind: OutputKind = "report"
) -> None:
    """Replace ``output_directory`` with a copy of ``source_directory``.

    Existing files that are not listed in the manifest of ``kind`` are preserved.
    """
    validate_output_directory(output_directory, kind)
    _write_manifest(source_directory, kind)
    with create_temporary_directory(output_directory.parent) as staging_directory:
        new_directory = staging_directory / "new"
        backup_directory = staging_directory / "backup"
        shutil.copytree(source_directory, new_directory)
        try:
            if output_directory.exists():
                _copy_user_files(output_directory, new_directory, kind)
                shutil.copymode(output_directory, new_directory)
                output_directory.rename(backup_directory)
            new_directory.rename(output_directory)
        finally:
            if backup_directory.exists() and not output_directory.exists():
                backup_directory.rename(output_directory)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register a Sphinx ``build-finished`` handler that writes the manifest in ``app.outdir``."""
    site_directory = Path(app.outdir)
    if not _has_unmanaged_content(site_directory, "report"):
        user_paths = _list_user_paths(site_directory, "report")
        app.connect(
            "build-finished", lambda *_: _write_manifest(site_directory, "report", user_paths)
        )
    return {"parallel_read_safe": True}


def _write_manifest(
    directory: Path, kind: OutputKind, user_paths: frozenset[str] = frozenset()
) -> None:
    """Write the ``kind`` manifest, listing the paths in ``directory`` except ``user_paths``."""
    # The output contains applicants' data, so an enclosing git repository must ignore it.
    (directory / ".gitignore").write_text("*\n")
    generated_paths = sorted(_list_paths(directory) - user_paths)
    (directory / MANIFEST_NAMES[kind]).write_text("\n".join(generated_paths), encoding="utf-8")


def _copy_user_files(old_directory: Path, new_directory: Path, kind: OutputKind) -> None:
    for relative_path in sorted(_list_user_paths(old_directory, kind)):
        source = old_directory / relative_path
        destination = new_directory / relative_path
        if source.is_dir() and not source.is_symlink():
            destination.mkdir(parents=True, exist_ok=True)
            continue
        while os.path.lexists(destination):  # the name collides with a generated file
            destination = destination.with_stem(f"{destination.stem}-kept")
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, destination, follow_symlinks=False)


def _list_user_paths(directory: Path, kind: OutputKind) -> frozenset[str]:
    """Return the relative paths in ``directory`` that its manifest does not list."""
    manifest_path = directory / MANIFEST_NAMES[kind]
    generated_paths = {manifest_path.name}
    if manifest_path.is_file():
        generated_paths.update(manifest_path.read_text(encoding="utf-8").split("\n"))
    return _list_paths(directory) - generated_paths


def _list_paths(directory: Path) -> frozenset[str]:
    return frozenset(path.relative_to(directory).as_posix() for path in directory.rglob("*"))


def _has_unmanaged_content(path: Path, kind: OutputKind) -> bool:
    """Return whether ``path`` is a file, or a non-empty directory with no manifest of ``kind``."""
    has_manifest = (path / MANIFEST_NAMES[kind]).is_file()
    return not has_manifest and not is_missing_or_empty_directory(path)
