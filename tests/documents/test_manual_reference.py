"""The API reference lists every public name, and its example runs without warnings."""

import re

import nbformat

import xaihelpers as xh
from xaihelpers.cli.report.book_sources import SOURCES
from xaihelpers.cli.report.notebook_execution import run_notebooks

REFERENCE_TEXT = (SOURCES / "book/reference.md").read_text(encoding="utf-8")
WARNINGS_AS_ERRORS_SOURCE = "import warnings\nwarnings.simplefilter('error', UserWarning)"


def test_reference_lists_every_public_name():
    documented_names = set(re.findall(r"[.`](\w+)", REFERENCE_TEXT))
    public_names = {*xh.__all__, *xh.plots.__all__} - {"plots"}
    assert public_names - documented_names == set()


def test_reference_example_outputs_one_plot_and_no_warning(tmp_path):
    example_source = re.search(r"```python\n(.*?)```", REFERENCE_TEXT, re.DOTALL)[1]
    cells = [
        nbformat.v4.new_code_cell(WARNINGS_AS_ERRORS_SOURCE),
        nbformat.v4.new_code_cell(example_source),
    ]
    notebook_path = tmp_path / "example.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells), notebook_path)

    run_notebooks([notebook_path], {})

    (output,) = nbformat.read(notebook_path, as_version=4).cells[1].outputs
    assert "image/png" in output.data
