"""The declared requirements: one Python version, and a lower bound on every dependency."""

import tomllib
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
PYTHON_VERSION = (CHECKOUT / ".python-version").read_text(encoding="utf-8").strip()


def has_lower_bound(requirement):
    return any(specifier.operator == ">=" for specifier in requirement.specifier)


def test_every_dependency_has_a_lower_bound():
    project = PYPROJECT["project"]
    declarations = chain(
        PYPROJECT["build-system"]["requires"],
        project["dependencies"],
        *project["optional-dependencies"].values(),
    )
    unbounded_names = {
        requirement.name
        for requirement in map(Requirement, declarations)
        if not has_lower_bound(requirement)
    }
    assert unbounded_names - {project["name"]} == set()


def test_every_file_requires_the_same_python_version():
    assert PYPROJECT["project"]["requires-python"] == f"=={PYTHON_VERSION}.*"
    assert f"- python={PYTHON_VERSION}\n" in (CHECKOUT / "environment.yml").read_text("utf-8")
    assert f"Python {PYTHON_VERSION}" in (CHECKOUT / "README.md").read_text("utf-8")
