"""Multithreaded execution of numba kernels."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import ceil


def run_in_slices(
    process_slice: Callable[[slice], None], row_count: int, min_rows: int, max_rows: int
) -> None:
    """Call ``process_slice`` in a thread pool on consecutive slices of ``range(row_count)``.

    The slice length is between ``min_rows`` and ``max_rows``, and is chosen so that every thread
    gets the same number of slices. ``NUMBA_NUM_THREADS`` sets the number of threads.
    """
    if row_count <= min_rows:
        process_slice(slice(0, row_count))
        return
    thread_count = int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)
    slices_per_thread = ceil(row_count / (thread_count * max_rows))
    slice_length = max(ceil(row_count / (thread_count * slices_per_thread)), min_rows)
    slices = [slice(start, start + slice_length) for start in range(0, row_count, slice_length)]
    with ThreadPoolExecutor(thread_count) as executor:
        list(executor.map(process_slice, slices))  # Consuming the results re-raises exceptions.
