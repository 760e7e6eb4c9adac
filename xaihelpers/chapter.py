"""Initialization for the first cell of every chapter."""

import warnings
from typing import Literal, overload

from xaihelpers.data.study import Study, load_study
from xaihelpers.plots.theme import use_theme


@overload
def begin(study: Literal[True] = True) -> Study: ...
@overload
def begin(study: Literal[False]) -> None: ...
def begin(study: bool = True) -> Study | None:
    """Set the figure style. If ``study`` is true, load the study in ``XAIHELPERS_STUDY``."""
    # A missing glyph is visible in the figure as a box, so its warning is redundant.
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
    use_theme()
    return load_study() if study else None
