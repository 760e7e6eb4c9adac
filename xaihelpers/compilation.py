"""Compilation of numba kernels, with a disk cache whose I/O errors are ignored."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pickle import UnpicklingError
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache

from xaihelpers.cache import get_cache_directory


class _TolerantFunctionCache(FunctionCache):
    """Numba's disk cache, where a truncated file is a cache miss and a failed write is ignored."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except EOFError, UnpicklingError, OSError:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # Saving reads the index file, which is still truncated if `flush` failed.
        with suppress(EOFError, UnpicklingError, OSError):
            super().save_overload(sig, data)


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap ``function`` as a numba kernel that releases the GIL and compiles on its first call.

    The machine code is cached on disk if numba finds a writable directory. The first call holds a
    file lock, so among processes that share a cache directory, such as the chapters of a build,
    one compiles the kernel and the others load it.
    """
    njit: Any = numba.njit
    dispatcher = njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # Numba raises it if no cache directory is writable.
        dispatcher._cache = _TolerantFunctionCache(function)

    @wraps(function)
    def call_kernel(*args: object) -> Any:
        is_compiled = bool(dispatcher.signatures)
        cache_directory = None if is_compiled else get_cache_directory()
        if cache_directory is None:
            return dispatcher(*args)
        with FileLock(cache_directory / f"{function.__name__}.lock"):
            return dispatcher(*args)

    return call_kernel
