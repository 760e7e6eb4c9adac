"""The validated options of one attribution call."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from xaihelpers.attribution.arrays import SCALES
from xaihelpers.attribution.network.network_shap import DEFAULT_TOLERANCE
from xaihelpers.errors import InputError
from xaihelpers.validation import validate_choice

METHODS = ("exact", "permutation", "deep", "kernel", "lime")


@dataclass(frozen=True, kw_only=True)
class AttributionOptions:
    """The optional parameters of :func:`explain`, which documents them."""

    method: str | None = None
    scale: str | None = None
    seed: int = 0
    weights: ArrayLike | None = None
    background_rows: int | None = None
    tolerance: float = DEFAULT_TOLERANCE
    samples: int | None = None

    def __post_init__(self) -> None:
        validate_choice("method", self.method, METHODS)
        validate_choice("scale", self.scale, SCALES)
        if self.seed < 0:
            raise InputError(f"seed must be a non-negative integer, got {self.seed}.")
        if self.samples is not None and self.samples < 1:
            raise InputError(f"samples must be a positive integer, got {self.samples}.")
        if self.background_rows is not None and self.background_rows < 1:
            raise InputError(
                f"background_rows must be a positive integer, got {self.background_rows}."
            )
