import doctest
import importlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "xaihelpers"
MODULES_WITH_DOCTESTS = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", MODULES_WITH_DOCTESTS)
def test_doctests_pass(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed
