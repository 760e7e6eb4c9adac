"""Atomic file writes, temporary directories, and validation of output paths."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from xaihelpers.errors import InputError

TEMPORARY_PREFIX = ".xh-"
LOCK_TIMEOUT_SECONDS = 10


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a hidden directory that is deleted on exit.

    Stale directories of terminated processes are deleted first, because they can contain loan data.

    :param parent: The parent directory. The default is the system's temporary directory.
    """
    # On Windows, 0o700 sets an owner-only ACL, which a file retains when it is moved elsewhere.
    mode = 0o777 if parent and os.name == "nt" else 0o700
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    _delete_stale_directories(parent)
    directory = parent / f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}"
    with _lock_and_delete_on_exit(directory, timeout=LOCK_TIMEOUT_SECONDS):
        directory.mkdir(mode)
        yield directory


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``target`` unless the block raises an exception.

    The permissions of an existing ``target`` are preserved.
    """
    with create_temporary_directory(target.parent) as directory:
        temporary_path = directory / target.name
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


def validate_output_file(
    path: Path,
    *,
    parameter_name: str,
    file_type: str,
    has_file_type: Callable[[Path], bool],
    suffix: str | None = None,
    input_paths: Iterable[Path] = (),
) -> None:
    """Raise :class:`InputError` unless ``path`` is writable, and new, empty or of ``file_type``.

    :param parameter_name: The parameter or command-line option, for the error message.
    :param file_type: The type of file to be written, such as ``"frozen model"``.
    :param has_file_type: Predicate that tests whether an existing, non-empty file has that type.
    :param suffix: The required extension in lower case, such as ``".json"``.
    :param input_paths: Files that must not be overwritten, whatever their type.
    """
    if suffix and path.suffix.lower() != suffix:
        raise InputError(f"{parameter_name} must name a {suffix} file, got {path}.")
    if path.exists():
        if not path.is_file():
            raise InputError(f"{parameter_name} must name a regular file, got {path}.")
        if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
            raise InputError(
                f"{parameter_name} would overwrite the input file {path}. Specify a different path."
            )
        if path.stat().st_size > 0 and not has_file_type(path):
            raise InputError(
                f"{parameter_name} would overwrite {path}, which is not a {file_type}. "
                "Specify a different path."
            )
    validate_parent_writable(path)


def validate_parent_writable(path: Path) -> None:
    """Raise :class:`InputError` if the nearest existing parent of ``path`` is not writable."""
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"Cannot write {path} in {directory}: {error.strerror}.") from error


def is_missing_or_empty_directory(path: Path) -> bool:
    """Return whether ``path`` does not exist, or is a directory with no entries."""
    if not path.is_dir():
        return not path.exists()
    return not any(path.iterdir())


def _delete_stale_directories(parent: Path) -> None:
    for lock_path in parent.glob(f"{TEMPORARY_PREFIX}*.lock"):
        # A running process holds its lock, so acquiring it raises Timeout, which is an OSError.
        with suppress(OSError), _lock_and_delete_on_exit(lock_path.with_suffix(""), timeout=0):
            pass


@contextmanager
def _lock_and_delete_on_exit(directory: Path, timeout: float) -> Iterator[None]:
    """Acquire the lock file of ``directory`` within ``timeout`` seconds; delete both on exit."""
    lock_path = directory.with_name(f"{directory.name}.lock")
    lock = FileLock(lock_path)
    lock.acquire(timeout)
    try:
        yield
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            lock_path.unlink()
