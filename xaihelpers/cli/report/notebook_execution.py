"""Parallel execution of notebooks with nbclient, each in its own Jupyter kernel."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

import joblib
import nbformat
from jupyter_client.asynchronous.client import AsyncKernelClient
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from xaihelpers.cli.report.kernels import start_kernel
from xaihelpers.errors import InputError

MAX_KERNELS = 4  # each holds its own copy of the libraries and the loans
OUTPUT_TIMEOUT_SECONDS = 60  # for a cell's outputs to arrive after the cell has finished


def run_notebooks(
    paths: Sequence[Path], variables: Mapping[str, str], setup_source: str = ""
) -> None:
    """Execute the notebooks in place, starting them in the order of ``paths``.

    A notebook's stderr is printed with the notebook's name, and is not saved in it. The first
    failure kills the other kernels and raises :class:`InputError`.

    :param variables: Variables to add to each kernel's environment.
    :param setup_source: Code that each kernel executes before the first cell. It is not saved in
        the notebook, so the file paths in it cannot appear on a page.
    """
    try:
        # ZeroMQ needs a selector event loop, which is not the default on Windows.
        asyncio.run(
            _run_concurrently(paths, variables, setup_source),
            loop_factory=asyncio.SelectorEventLoop,
        )
    except* InputError as failures:
        raise failures.exceptions[0] from None


def get_max_kernel_count() -> int:
    """Return the number of kernels to run at once, at most ``LOKY_MAX_CPU_COUNT``."""
    user_limit = max(int(os.environ.get("LOKY_MAX_CPU_COUNT", MAX_KERNELS)), 1)
    # One more than the CPU count, because a kernel can block on a fit that another is computing.
    return min(joblib.cpu_count() + 1, MAX_KERNELS, user_limit)


async def _run_concurrently(
    paths: Sequence[Path], variables: Mapping[str, str], setup_source: str
) -> None:
    pending_paths = iter(paths)

    async def run_pending_notebooks() -> None:
        for path in pending_paths:
            await _run_notebook(path, variables, setup_source)

    async with asyncio.TaskGroup() as workers:
        for _ in range(get_max_kernel_count()):
            workers.create_task(run_pending_notebooks())


async def _run_notebook(path: Path, variables: Mapping[str, str], setup_source: str) -> None:
    start_time = time.monotonic()
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    notebook.cells.insert(0, new_code_cell(setup_source))
    async with start_kernel(path.parent, variables) as (manager, kernel_log):
        client = NotebookClient(
            notebook,
            km=manager,
            record_timing=False,
            iopub_timeout=OUTPUT_TIMEOUT_SECONDS,
            raise_on_iopub_timeout=True,
        )
        # NotebookClient.async_execute is not used: it replaces the process's signal handlers.
        connection = client.kc = manager.client()
        try:
            await _wait_for_kernel(connection, path.stem, kernel_log)
            await _execute_cells(client, path.stem, kernel_log)
        finally:
            connection.stop_channels()
    del notebook.cells[0]
    nbformat.write(notebook, path)
    print(f"{path.stem}: {time.monotonic() - start_time:.0f} s", file=sys.stderr)


async def _wait_for_kernel(connection: AsyncKernelClient, chapter: str, kernel_log: TextIO) -> None:
    # Without stdin, input() raises instead of blocking. The manager polls the process, so no
    # heartbeat is needed.
    connection.start_channels(stdin=False, hb=False)
    try:
        await connection.wait_for_ready()
    except RuntimeError as error:
        _print_stderr(chapter, kernel_log.read())
        raise InputError(f"The kernel of chapter {chapter} did not start: {error}") from error


async def _execute_cells(client: NotebookClient, chapter: str, kernel_log: TextIO) -> None:
    code_cells = [
        (index, cell) for index, cell in enumerate(client.nb.cells) if cell.cell_type == "code"
    ]
    # The setup cell has the number 0, so the chapter's cells are numbered from 1.
    for cell_number, (cell_index, cell) in enumerate(code_cells):
        try:
            await client.async_execute_cell(cell, cell_index)
        except CellExecutionError as error:
            raise InputError(
                f"Chapter {chapter} failed in code cell {cell_number}: "
                f"{error.ename}: {error.evalue}"
            ) from error
        except DeadKernelError as error:
            # nbclient also converts the cancellation of this task into DeadKernelError.
            task = asyncio.current_task()
            if task and task.cancelling():
                raise asyncio.CancelledError from error
            raise InputError(
                f"The kernel of chapter {chapter} was killed in code cell {cell_number}. If the "
                "system is out of memory, set LOKY_MAX_CPU_COUNT to limit the number of "
                "concurrent kernels."
            ) from error
        finally:
            cell.outputs, stderr_text = _separate_stderr(cell.outputs)
            source = f"{chapter}, code cell {cell_number}"
            _print_stderr(source, stderr_text)
            _print_stderr(source, kernel_log.read())


def _separate_stderr(outputs: list[NotebookNode]) -> tuple[list[NotebookNode], str]:
    """Return ``outputs`` without the stderr streams, and the concatenated stderr text.

    Consecutive stdout outputs are merged, because the kernel flushes them on a timer. nbclient's
    ``coalesce_streams`` also merges non-consecutive outputs, which changes their order.
    """
    page_outputs: list[NotebookNode] = []
    stderr_text = ""
    for output in outputs:
        if output.output_type != "stream":
            page_outputs.append(output)
        elif output.name == "stderr":
            stderr_text += output.text
        elif page_outputs and page_outputs[-1].output_type == "stream":
            page_outputs[-1].text += output.text
        else:
            page_outputs.append(output)
    return page_outputs, stderr_text


def _print_stderr(source: str, text: str) -> None:
    for line in text.splitlines():
        if line.strip():
            print(f"[{source}] {line}", file=sys.stderr)
