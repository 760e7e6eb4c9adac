"""Tests that kernels run if numba's disk cache is unwritable or corrupt."""

import importlib.util
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

import xaihelpers

KERNEL_SOURCE = """
from xaihelpers.compilation import compile_kernel

@compile_kernel
def add_one(value):
    return value + 1
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """A function that imports a new, uncompiled kernel, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    module_path = tmp_path / "kernel_module.py"
    module_path.write_text(KERNEL_SOURCE, encoding="utf-8")

    def execute_module():
        specification = importlib.util.spec_from_file_location("kernel_module", module_path)
        module = importlib.util.module_from_spec(specification)
        monkeypatch.setitem(sys.modules, "kernel_module", module)
        specification.loader.exec_module(module)
        return module.add_one

    return execute_module


def raise_disk_full_error(*args):
    raise OSError("No space left on device")


def test_kernel_runs_without_a_writable_cache_directory(import_kernel, tmp_path, monkeypatch):
    # A file blocks the creation of a directory even for the root user, unlike permissions.
    blocking_file = tmp_path / "__pycache__"
    blocking_file.touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(blocking_file))

    assert import_kernel()(1) == 2
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("retained_fraction", [0, 0.5])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_truncated_cache_file_is_replaced(import_kernel, tmp_path, suffix, retained_fraction):
    import_kernel()(1)
    (cache_path,) = tmp_path.rglob(f"*.{suffix}")
    content = cache_path.read_bytes()
    cache_path.write_bytes(content[: int(retained_fraction * len(content))])

    assert import_kernel()(1) == 2

    with numba.core.event.install_recorder("numba:compile") as recorder:
        assert import_kernel()(1) == 2
    assert not recorder.buffer


def test_kernel_runs_if_the_cache_cannot_be_written(import_kernel, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", raise_disk_full_error)
    assert import_kernel()(1) == 2


def test_no_module_uses_the_default_numba_cache():
    source_paths = list(Path(xaihelpers.__file__).parent.rglob("*.py"))
    assert source_paths
    for path in source_paths:
        assert "cache=True" not in path.read_text(encoding="utf-8"), path
