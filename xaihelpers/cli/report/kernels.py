"""Jupyter kernels that run this interpreter, isolated from the user's Jupyter configuration."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from xaihelpers.atomic_io import create_temporary_directory
from xaihelpers.cli.report.book_sources import resolve_study_source

KERNEL_COMMAND = [sys.executable, "-m", f"{__package__}.kernel_launcher", "-f", "{connection_file}"]
KERNEL_VARIABLES = {
    # Kernels run in parallel, so each gets one BLAS and OpenMP thread.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    # A file in the working directory must not shadow a library.
    "PYTHONSAFEPATH": "1",
}
# macOS allows 103 bytes in a socket path, and jupyter_client appends "-1" to "-5" to the prefix.
MAX_SOCKET_PREFIX_BYTES = 101


def build_kernel_variables(cache_directory: Path, study_source: str | None) -> dict[str, str]:
    """Return the ``XAIHELPERS_*`` environment variables for a kernel or for JupyterLab.

    Paths are absolute, because those processes have a different working directory.
    """
    variables = {"XAIHELPERS_CACHE": os.path.abspath(cache_directory)}
    if data_directory := os.environ.get("XAIHELPERS_DATA"):
        variables["XAIHELPERS_DATA"] = os.path.abspath(data_directory)
    if study_source is not None:
        variables["XAIHELPERS_STUDY"] = resolve_study_source(study_source)
    return variables


@asynccontextmanager
async def start_kernel(
    working_directory: Path, variables: Mapping[str, str]
) -> AsyncIterator[tuple[AsyncKernelManager, TextIO]]:
    """Start a kernel with ``variables`` added to its environment, and kill it on exit.

    Yields the kernel's manager, and a reader of what the process writes to file descriptor 2.
    """
    with create_temporary_directory() as runtime_directory:
        manager = _create_kernel_manager(runtime_directory)
        environment = {**os.environ, **KERNEL_VARIABLES, **variables}
        environment["IPYTHONDIR"] = str(runtime_directory)  # no user profile or startup file
        log_path = runtime_directory / "stderr.log"
        with (
            log_path.open("wb") as log_writer,
            log_path.open(encoding="utf-8", errors="replace") as log_reader,
        ):
            try:
                await manager.start_kernel(
                    cwd=working_directory,
                    env=environment,
                    stdout=subprocess.DEVNULL,
                    stderr=log_writer,
                )
                yield manager, log_reader
            finally:
                await manager.shutdown_kernel(now=True)


def _create_kernel_manager(runtime_directory: Path) -> AsyncKernelManager:
    """Create a kernel manager with a private transport, because messages contain loan data.

    The transport is an IPC socket in ``runtime_directory``. Encrypted TCP is used on Windows, or if
    the socket prefix exceeds ``MAX_SOCKET_PREFIX_BYTES``.
    """
    manager = AsyncKernelManager(
        # With no directory to search, the only kernelspec is ipykernel's built-in one.
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        connection_file=str(runtime_directory / "connection.json"),
    )
    assert manager.kernel_spec is not None
    manager.kernel_spec.argv = KERNEL_COMMAND

    socket_prefix = runtime_directory / "ipc"
    if os.name == "posix" and len(os.fsencode(socket_prefix)) <= MAX_SOCKET_PREFIX_BYTES:
        manager.transport = "ipc"
        manager.ip = str(socket_prefix)
    else:
        manager.transport_encryption = "required"  # CurveZMQ over loopback TCP
    return manager
