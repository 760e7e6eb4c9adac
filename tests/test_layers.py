"""Imports follow the layers that the manual lists, and the entry points import little."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import nbformat
import pytest

import xaihelpers as xh

CHECKOUT = Path(__file__).parents[1]
PACKAGE = CHECKOUT / "xaihelpers"
ENTRY_MODULES = {"__init__", "__main__"}
HEAVY_LIBRARIES = {"numpy", "pandas", "sklearn", "keras", "tensorflow", "matplotlib", "shap"}


def read_documented_layers():
    """Return the modules and packages in the manual's layout table, lowest layer first."""
    manual = (CHECKOUT / "book/extending.md").read_text(encoding="utf-8")
    layout_section = manual.split("\n## ")[1]
    first_column = " ".join(re.findall(r"^\| (`.*?`) \|", layout_section, flags=re.MULTILINE))
    return re.findall(r"`(\w+)(?:/|\.py)`", first_column)


def find_imported_names(source, package):
    """Yield the full dotted name of everything that ``source`` imports from xaihelpers."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        yield from (name for name in names if name.startswith("xaihelpers."))


def get_layer(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_manual_lists_every_layer_once():
    layers = {get_layer(path) for path in PACKAGE.rglob("*.py")} - ENTRY_MODULES
    assert sorted(read_documented_layers()) == sorted(layers)


def test_modules_import_only_their_own_and_lower_layers():
    layers = read_documented_layers()
    violations = []
    for path in PACKAGE.rglob("*.py"):
        if get_layer(path) in ENTRY_MODULES:
            continue
        allowed_layers = layers[: layers.index(get_layer(path)) + 1]
        package = ".".join(path.relative_to(CHECKOUT).parts[:-1])
        for name in find_imported_names(path.read_text(encoding="utf-8"), package):
            if name.split(".")[1] not in allowed_layers:
                violations.append((path.name, name))
    assert violations == []


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_chapter_imports_only_public_names(path):
    public_names = {f"xaihelpers.{name}" for name in xh.__all__}
    public_names |= {f"xaihelpers.plots.{name}" for name in xh.plots.__all__}
    cells = nbformat.read(path, as_version=4).cells
    source = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    assert set(find_imported_names(source, package="")) <= public_names


@pytest.mark.parametrize("module", ["xaihelpers", "xaihelpers.cli.app"])
def test_entry_point_imports_no_heavy_library(module):
    code = f"import sys, {module}; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert HEAVY_LIBRARIES.isdisjoint(imported_modules)
