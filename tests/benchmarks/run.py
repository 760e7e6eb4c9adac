"""Run each benchmark module in a new process, and write its table to book/results/benchmarks.

python tests/benchmarks/run.py [TOPIC ...]
"""

import importlib
import math
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from timing import BenchmarkResult

BENCHMARK_DIRECTORY = Path(__file__).parent
BOOK_DIRECTORY = BENCHMARK_DIRECTORY.parents[1] / "book"
OUTPUT_DIRECTORY = BOOK_DIRECTORY / "results/benchmarks"
TABLE_HEADER = """| Task | Rows | Seconds | Peak MB | Peer's seconds | Ratio |
|---|--:|--:|--:|--:|--:|"""


def format_number(number: float) -> str:
    """Format a positive ``number`` with at least three significant digits."""
    decimal_count = max(0, 2 - math.floor(math.log10(number)))
    return f"{number:,.{decimal_count}f}"


def format_sentence(text: str) -> str:
    """Capitalize the first character of ``text``, and end it with a period."""
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."


def format_task_label(result: BenchmarkResult, previous: BenchmarkResult | None) -> str:
    """Format the first column, omitting a task, peer or note that ``previous`` already shows."""
    lines = []
    remarks = []
    if previous is None:
        lines.append(f"**{result.task}**")
        if result.peer:
            remarks.append(f"Against {result.peer}")
    if result.note and (previous is None or result.note != previous.note):
        remarks.append(result.note)
    if remarks:
        lines.append(f"<small>{' '.join(map(format_sentence, remarks))}</small>")
    return "<br>".join(lines)


def format_table_row(result: BenchmarkResult, previous: BenchmarkResult | None = None) -> str:
    """Format a Markdown table row. ``previous`` is the preceding row of the same task and peer."""
    timing = result.timing
    fields = [
        format_task_label(result, previous),
        f"{result.row_count:,}" if result.row_count else "",
        format_number(timing.seconds),
        f"{timing.peak_mb:,.0f}" if timing.peak_mb else "",
    ]
    if result.peer_seconds:
        speedup = result.peer_seconds / timing.seconds
        fields += [format_number(result.peer_seconds), f"{format_number(speedup)}×"]
    else:
        fields += ["", ""]
    return "| " + " | ".join(fields) + " |"


def record_topic(topic: str) -> None:
    """Run the module ``bench_{topic}``, and write its table, grouped by task and peer."""
    result_groups: dict[tuple[str, str], list[BenchmarkResult]] = {}
    for result in importlib.import_module(f"bench_{topic}").run_benchmarks():
        # Retaining the timed call's return value would inflate later rows' peak memory.
        result.timing = replace(result.timing, result=None)
        result_groups.setdefault((result.task, result.peer), []).append(result)
        print(format_table_row(result), flush=True)

    lines = [TABLE_HEADER]
    for results in result_groups.values():
        previous = None
        for result in results:
            lines.append(format_table_row(result, previous))
            previous = result
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    lines.append(f"\nFrom `make bench ONLY={topic}`, on {machine}.\n")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    (OUTPUT_DIRECTORY / f"{topic}.md").write_text("\n".join(lines), encoding="utf-8")


def list_topics() -> list[str]:
    module_paths = BENCHMARK_DIRECTORY.glob("bench_*.py")
    return sorted(path.stem.removeprefix("bench_") for path in module_paths)


if __name__ == "__main__":
    # bench_core imports its optbinning peer from the experiment scripts.
    sys.path.append(str(BOOK_DIRECTORY / "experiments"))
    # The disk cache is disabled, so that every fit is timed.
    os.environ.pop("XAIHELPERS_CACHE", None)
    topics = sys.argv[1:] or list_topics()
    if len(topics) == 1:
        record_topic(topics[0])
    else:
        processes = [subprocess.run([sys.executable, __file__, topic]) for topic in topics]
        sys.exit(any(process.returncode for process in processes))
