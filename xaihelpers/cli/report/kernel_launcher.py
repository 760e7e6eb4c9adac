"""Entry point of the kernel process: ipykernel, configured for one non-interactive run."""

import sys
import threading

from tqdm import tqdm
from traitlets.config import Config


def launch_kernel() -> None:
    """Run ipykernel with the connection file specified in ``sys.argv``."""
    # ipykernel has no option to disable its debugger, but skips it if debugpy is not importable.
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    # tqdm's default lock is a named semaphore, which leaks when the kernel is killed.
    tqdm.set_lock(threading.RLock())

    config = Config()
    config.HistoryManager.enabled = False
    config.IPKernelApp.exec_PYTHONSTARTUP = False
    config.IPKernelApp.ignore_cwd = True
    # Native libraries write to the log file. Forwarding is asynchronous, and can lose the output.
    config.IPKernelApp.capture_fd_output = False

    from ipykernel.kernelapp import IPKernelApp

    IPKernelApp.launch_instance(config=config)


if __name__ == "__main__":
    launch_kernel()
