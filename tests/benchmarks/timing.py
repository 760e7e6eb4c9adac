"""Measurement of wall-clock time and peak memory, and the result type of every benchmark."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

SAMPLING_INTERVAL_SECONDS = 0.1


@dataclass
class Timing:
    """The duration of a call, its peak memory in megabytes, and its return value."""

    seconds: float
    peak_mb: float | None
    result: Any = None


@dataclass
class BenchmarkResult:
    """One row of a benchmark table.

    ``peer`` names the reference implementation. ``note`` compares accuracy, or states that
    ``peer_seconds`` was extrapolated.
    """

    task: str
    row_count: int | None
    timing: Timing
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""


def time_call(
    function: Callable[[], object], repeats: int = 1, children_only: bool = False
) -> Timing:
    """Return the minimum time of ``repeats`` calls, and the peak memory of the process tree.

    A memory page that forked processes share is counted once.

    :param children_only: Exclude this process's memory, for a ``function`` that starts a
        subprocess. ``peak_mb`` is ``None`` if the subprocess exits before it can be sampled.
    """
    current_process = psutil.Process()
    memory_samples = []
    stop_event = threading.Event()

    def sample_memory() -> None:
        while True:
            processes = current_process.children(recursive=True)
            if not children_only:
                processes.append(current_process)
            # A child can exit while its memory is being read.
            with suppress(psutil.Error):
                # PSS is slow to read, so it is used only where several workers can share pages.
                if len(processes) > 2:
                    usages = [process.memory_full_info() for process in processes]
                    memory_samples.append(sum(getattr(usage, "pss", usage.rss) for usage in usages))
                    stop_event.wait(4 * SAMPLING_INTERVAL_SECONDS)
                else:
                    memory_samples.append(sum(process.memory_info().rss for process in processes))
            if stop_event.wait(SAMPLING_INTERVAL_SECONDS):
                return

    sampler_thread = threading.Thread(target=sample_memory, daemon=True)
    sampler_thread.start()
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    stop_event.set()
    sampler_thread.join()

    has_enough_samples = len(memory_samples) > 2 * repeats or not children_only
    peak_mb = max(memory_samples) / 1e6 if has_enough_samples else None
    return Timing(min(durations), peak_mb, result)
