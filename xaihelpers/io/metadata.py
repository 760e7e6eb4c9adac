"""The column metadata of SAS, Stata and SPSS files."""

import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from xaihelpers.io.headers import clean_column_names, match_column_names
from xaihelpers.io.sas_stata_spss import READSTAT_FORMAT_BY_SUFFIX, call_readstat
from xaihelpers.io.values import format_value

USER_MISSING_NOTE = "User-missing codes were read as missing"


@dataclass(frozen=True)
class ColumnMetadata:
    """The label, value labels and user-missing values of a column in a SAS, Stata or SPSS file."""

    label: str | None = None
    value_labels: dict[str, str] = field(default_factory=dict)
    """The label of each code, keyed by the code as a string."""
    missing_codes: dict[float, str] = field(default_factory=dict)
    """The description of each user-missing code, including the observed values within ranges."""
    missing_ranges: list[tuple[float, float]] = field(default_factory=list)
    """The finite, inclusive bounds of the user-missing numbers. A single code has equal bounds."""
    missing_strings: list[str] = field(default_factory=list)
    """The user-missing values of a text column."""


def read_file_metadata(
    path: Path, encoding: str | None, expected_names: Collection[str] = ()
) -> dict[str, ColumnMetadata]:
    """Return the column metadata of the file at ``path``, by column name.

    The result is empty unless the file is a SAS, Stata or SPSS file. ``encoding`` and
    ``expected_names`` are as in :func:`read_table`.
    """
    if path.suffix.lower() not in READSTAT_FORMAT_BY_SUFFIX:
        return {}
    _, header = call_readstat(path, encoding, metadataonly=True)
    clean_names = clean_column_names(header.column_names)
    new_names = match_column_names(clean_names, expected_names)

    metadata = {}
    for stored_name, name in zip(header.column_names, clean_names, strict=True):
        is_text = header.readstat_variable_types[stored_name] == "string"
        # In a numeric column, a text key is an extended missing value, which is read as NaN.
        value_labels = {
            format_value(code): label
            for code, label in header.variable_value_labels.get(stored_name, {}).items()
            if is_text or not isinstance(code, str)
        }
        declared_bounds = header.missing_ranges.get(stored_name, [])
        missing_strings = [bounds["lo"] for bounds in declared_bounds if is_text]
        missing_ranges = [_clip_bounds(bounds) for bounds in declared_bounds if not is_text]
        missing_codes = _find_missing_codes(path, stored_name, missing_ranges)
        metadata[new_names.get(name, name)] = ColumnMetadata(
            label=header.column_names_to_labels[stored_name] or None,
            value_labels=value_labels,
            missing_codes={
                code: value_labels.get(format_value(code), f"code {format_value(code)}")
                for code in missing_codes
            },
            missing_ranges=missing_ranges,
            missing_strings=missing_strings,
        )
    return metadata


def is_in_ranges(numbers: ArrayLike, ranges: Iterable[tuple[float, float]]) -> np.ndarray:
    """Return a mask of the ``numbers`` that are within any of the inclusive ``ranges``."""
    numbers = np.asarray(numbers, float)
    mask = np.zeros(numbers.shape, bool)
    for lower, upper in ranges:
        mask |= (lower <= numbers) & (numbers <= upper)
    return mask


def _clip_bounds(bounds: dict[str, float]) -> tuple[float, float]:
    """Clip ``bounds`` to the finite float range, because JSON cannot represent infinity.

    SPSS's ``LO`` and ``HI`` keywords are read as infinite bounds.
    """
    return max(bounds["lo"], -sys.float_info.max), min(bounds["hi"], sys.float_info.max)


def _find_missing_codes(
    path: Path, stored_name: str, missing_ranges: list[tuple[float, float]]
) -> list[float]:
    """Return the sorted user-missing codes of the column ``stored_name``.

    These are the single-value ``missing_ranges``, and the column's values that are within the other
    ranges.
    """
    codes = {lower for lower, upper in missing_ranges if lower == upper}
    if any(lower < upper for lower, upper in missing_ranges):
        table, _ = call_readstat(path, encoding=None, usecols=[stored_name])
        numbers = table[stored_name].to_numpy(float)
        codes.update(numbers[is_in_ranges(numbers, missing_ranges)].tolist())
    return sorted(codes)
