"""``run_notebooks`` on small notebooks, in real kernels."""

import json
import os
import sys
import tempfile
from pathlib import Path

import joblib
import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from xaihelpers.cli.report.notebook_execution import get_max_kernel_count, run_notebooks
from xaihelpers.errors import InputError

INTERLEAVED_OUTPUTS = """
import os, sys, warnings
import matplotlib.pyplot as plt
from IPython.display import Markdown
from sklearn.exceptions import ConvergenceWarning

print("first", flush=True)
print("Python stderr", file=sys.stderr, flush=True)
print("second")
display(Markdown("third"))
warnings.warn("lbfgs failed to converge", ConvergenceWarning)
print("fourth")
plt.plot([0, 1])
plt.show()
os.write(2, b"native stderr")
"last"
"""
DESCRIBE_KERNEL = """
import colorsys, json, os, sys
from ipykernel.kernelapp import IPKernelApp

app = IPKernelApp.instance()
print(json.dumps({
    "executable": sys.executable,
    "transport": app.transport,
    "address": app.ip,
    "directory_mode": os.stat(os.path.dirname(app.connection_file)).st_mode & 0o777,
    "is_encrypted": app.curve_secretkey is not None,
    "has_history": get_ipython().history_manager.enabled,
    "ran_user_code": "user_code" in globals(),
    "blas_threads": os.environ["OPENBLAS_NUM_THREADS"],
    "study": os.environ["XAIHELPERS_STUDY"],
}))
"""


def write_notebook(path, *sources):
    cells = [new_markdown_cell("# Title"), *map(new_code_cell, sources)]
    nbformat.write(new_notebook(cells=cells), path)
    return path


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read_last_outputs(path):
    return nbformat.read(path, as_version=4).cells[-1].outputs


def describe_kernel(directory):
    path = write_notebook(directory / "chapter.ipynb", DESCRIBE_KERNEL)
    run_notebooks([path], {"XAIHELPERS_STUDY": "taiwan"})
    return json.loads(read_last_outputs(path)[0].text)


def test_outputs_are_saved_in_order_and_stderr_is_printed_instead(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "pdf")
    path = write_notebook(tmp_path / "06_models.ipynb", "x = 1", INTERLEAVED_OUTPUTS)
    run_notebooks([path], {})

    first_stream, markdown, second_stream, figure, result = read_last_outputs(path)
    assert first_stream.text == "first\nsecond\n"
    assert markdown.data["text/markdown"] == "third"
    assert second_stream.text == "fourth\n"
    assert "image/png" in figure.data
    assert result.data["text/plain"] == "'last'"

    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    cell_lines = [
        line for line in stderr.splitlines() if line.startswith("[06_models, code cell 2]")
    ]
    for message in ("Python stderr", "ConvergenceWarning: lbfgs failed", "native stderr"):
        assert any(message in line for line in cell_lines), stderr


def test_kernel_ignores_user_configuration_and_working_directory(tmp_path, monkeypatch, capfd):
    kernelspec = {"argv": ["another-python"], "display_name": "Other", "language": "python"}
    write_file(tmp_path / "jupyter/kernels/python3/kernel.json", json.dumps(kernelspec))
    startup_path = tmp_path / "ipython/profile_default/startup/user.py"
    write_file(startup_path, "user_code = True")
    for module in ("colorsys", "tqdm"):  # imported by a cell, and by the kernel at start-up
        write_file(tmp_path / f"{module}.py", "raise ImportError('shadowed')")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONSTARTUP", str(startup_path))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    environment_before = dict(os.environ)

    kernel = describe_kernel(tmp_path)

    assert kernel["executable"] == sys.executable
    assert not kernel["ran_user_code"]
    assert not kernel["has_history"]
    assert kernel["blas_threads"] == "1"
    assert kernel["study"] == "taiwan"
    assert dict(os.environ) == environment_before
    assert "[chapter" not in capfd.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="Unix domain sockets")
def test_kernel_uses_ipc_in_a_private_directory_that_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    kernel = describe_kernel(tmp_path)
    assert kernel["transport"] == "ipc"
    assert kernel["directory_mode"] == 0o700
    assert not Path(kernel["address"]).parent.exists()


def test_kernel_uses_encrypted_tcp_if_the_socket_path_is_too_long(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("x" * 100)))
    kernel = describe_kernel(tmp_path)
    assert (kernel["transport"], kernel["address"]) == ("tcp", "127.0.0.1")
    assert kernel["is_encrypted"]
    assert "[chapter" not in capfd.readouterr().err


def test_first_failure_kills_running_kernels_and_skips_pending_ones(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    running_path = write_notebook(
        tmp_path / "running.ipynb", "import time; open('started', 'w').close(); time.sleep(600)"
    )
    failing_path = write_notebook(
        tmp_path / "failing.ipynb",
        "import os, time, warnings\nwhile not os.path.exists('started'): time.sleep(0.05)",
        "warnings.warn('empty bin'); 1 / 0",
    )
    pending_path = write_notebook(tmp_path / "pending.ipynb", "open('not_skipped', 'w').close()")
    children_before = set(psutil.Process().children())

    with pytest.raises(InputError, match="Chapter failing failed in code cell 2: ZeroDivision"):
        run_notebooks([running_path, failing_path, pending_path], {})

    assert set(psutil.Process().children()) <= children_before
    assert not (tmp_path / "not_skipped").exists()
    assert "UserWarning: empty bin" in capfd.readouterr().err


def test_setup_source_is_executed_first_and_is_not_saved(tmp_path):
    path = write_notebook(tmp_path / "chapter.ipynb", "print(len(model_path))")
    run_notebooks([path], {}, setup_source="model_path = 'private/model.json'")
    assert read_last_outputs(path)[0].text == "18\n"
    assert len(nbformat.read(path, as_version=4).cells) == 2
    assert "private" not in path.read_text()


def test_cell_that_reads_stdin_fails_instead_of_blocking(tmp_path):
    path = write_notebook(tmp_path / "chapter.ipynb", "input()")
    with pytest.raises(InputError, match="code cell 1: StdinNotImplementedError"):
        run_notebooks([path], {})


def test_kernel_startup_failure_prints_the_cause(tmp_path, capfd):
    write_file(tmp_path / "broken/ipykernel.py", "raise ImportError('broken installation')")
    path = write_notebook(tmp_path / "01_portfolio.ipynb", "x = 1")
    with pytest.raises(InputError, match="kernel of chapter 01_portfolio did not start"):
        run_notebooks([path], {"PYTHONPATH": str(tmp_path / "broken")})
    assert "[01_portfolio] ImportError: broken installation" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("cpu_count", "user_limit", "expected"), [(2, None, 3), (16, None, 4), (1, 1, 1), (2, 2, 2)]
)
def test_max_kernel_count_depends_on_cpu_count_and_environment_limit(
    monkeypatch, cpu_count, user_limit, expected
):
    monkeypatch.setattr(joblib, "cpu_count", lambda: cpu_count)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    if user_limit:
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", str(user_limit))
    assert get_max_kernel_count() == expected
