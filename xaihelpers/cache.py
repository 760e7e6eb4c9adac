"""A disk cache of fitted objects, shared between chapters or between the steps of a command."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock

from xaihelpers.atomic_io import create_temporary_directory, write_atomically

# The distributions on which a fitted model depends. TensorFlow's name depends on the platform.
MODELLING_LIBRARIES = (
    "keras",
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "tensorflow",
    "tensorflow-cpu",
    "xgboost",
)

_temporary_cache_directory: ContextVar[Path | None] = ContextVar("cache_directory", default=None)


def get_cache_directory() -> Path | None:
    """Return the active cache directory, or ``None`` if no cache is active.

    The environment variable ``XAIHELPERS_CACHE`` takes precedence over the temporary directory of
    :func:`use_shared_cache`.
    """
    if directory := os.environ.get("XAIHELPERS_CACHE"):
        return Path(directory)
    return _temporary_cache_directory.get()


@contextmanager
def use_shared_cache() -> Iterator[Path]:
    """Yield the cache directory. If none is active, use a temporary directory until exit."""
    if directory := get_cache_directory():
        yield directory
        return
    with create_temporary_directory() as directory:
        token = _temporary_cache_directory.set(directory)
        try:
            yield directory
        finally:
            _temporary_cache_directory.reset(token)


def get_cached_result[T](key: str, compute: Callable[[], T]) -> T:
    """Return the object cached under ``key``, calling ``compute`` if there is none.

    A file lock makes concurrent processes wait for one computation. Entries are also keyed by the
    package's source and the library versions. Without an active cache, ``compute`` is always
    called.
    """
    directory = get_cache_directory()
    if directory is None:
        return compute()
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{_hash_code_version()}-{key}.pickle"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def get_distribution_versions(*names: str) -> dict[str, str]:
    """Return the version of each installed distribution in ``names``."""
    return {name: package.version for name in names for package in distributions(name=name)}


@cache
def _hash_code_version() -> str:
    digest = hashlib.sha256(repr(get_distribution_versions(*MODELLING_LIBRARIES)).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
