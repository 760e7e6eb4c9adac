"""Conversion of raw columns to the kinds that a study declares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd

from xaihelpers.data.schema import Column
from xaihelpers.data.vocabulary import EMPTY_VOCABULARY, Vocabulary
from xaihelpers.errors import InputError
from xaihelpers.io.category_parsing import get_declared_markers, parse_categories
from xaihelpers.io.column_parsing import parse_numbers_with_unit
from xaihelpers.io.metadata import USER_MISSING_NOTE, is_in_ranges
from xaihelpers.io.notes import ParsingLog
from xaihelpers.io.units import infer_implicit_unit, remove_scaling_error
from xaihelpers.validation import select_columns


class ErrorCollector(list[str]):
    """Error messages that are accumulated and then raised as one ``InputError``."""

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Suppress an ``InputError`` in the block, and append its message."""
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def raise_errors(self, heading: str) -> None:
        """Raise the collected messages under ``heading``, if there are any."""
        if self:
            raise InputError.listing(heading, self)


def parse_columns(
    table: pd.DataFrame,
    columns: Mapping[str, Column],
    decimal: str | None = None,
    log: ParsingLog | None = None,
    vocabularies: Mapping[str, Vocabulary] | None = None,
) -> pd.DataFrame:
    """Parse the ``columns`` of ``table`` as floats and categoricals.

    A single ``InputError`` lists all invalid columns.

    :param vocabularies: The training data's spellings, to which the values are converted.
    """
    errors = ErrorCollector()
    selected = select_columns(table, list(columns))
    parsed_table, _ = parse_columns_with_units(
        selected, columns, decimal, log, errors, vocabularies
    )
    errors.raise_errors("Some columns cannot be parsed")
    return parsed_table


def parse_columns_with_units(
    table: pd.DataFrame,
    columns: Mapping[str, Column],
    decimal: str | None,
    log: ParsingLog | None,
    errors: ErrorCollector,
    vocabularies: Mapping[str, Vocabulary] | None = None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the parsed valid ``columns`` of ``table``, and the unit of each numeric column.

    :param errors: Receives a message for each invalid column.
    """
    parsed_columns = {}
    units = {}
    for name, column in columns.items():
        vocabulary = (vocabularies or {}).get(name, EMPTY_VOCABULARY)
        with errors.catch_errors():
            if column.kind == "numeric":
                numeric_aliases = {alias: float(code) for alias, code in vocabulary.aliases.items()}
                numbers, source_unit = parse_numbers_with_unit(
                    table[name],
                    decimal=column.decimal or decimal,
                    missing=column.missing,
                    log=log,
                    unit=column.unit,
                    read_as=numeric_aliases | column.read_as,
                )
                values = _mask_user_missing(numbers, column, vocabulary, log)
                units[name] = column.unit or source_unit or infer_implicit_unit(values)
                parsed_columns[name] = remove_scaling_error(values, units[name])
            else:
                aliases = vocabulary.aliases | get_declared_markers(column.values)
                categories = parse_categories(table[name], column.missing, log, aliases)
                parsed_columns[name] = categories.array
    return pd.DataFrame(parsed_columns, index=table.index, copy=False), units


def _mask_user_missing(
    numbers: pd.Series, column: Column, vocabulary: Vocabulary, log: ParsingLog | None
) -> np.ndarray:
    """Return ``numbers`` with NaN for each user-missing value that is not a special code."""
    values = numbers.to_numpy()
    if not vocabulary.missing_ranges:
        return values
    is_missing = is_in_ranges(values, vocabulary.missing_ranges)
    is_missing &= ~np.isin(values, list(column.special_codes))
    if log is not None:
        log.record_conversion(USER_MISSING_NOTE, numbers.name, is_missing.sum())
    return np.where(is_missing, np.nan, values)
