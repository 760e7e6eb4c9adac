"""Parsing of new applicants with the settings of the study's training data."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from xaihelpers.data.column_types import parse_columns
from xaihelpers.data.recoding import DeclaredValues, read_recoded_table
from xaihelpers.data.schema import Feature, StudySection
from xaihelpers.data.vocabulary import EMPTY_VOCABULARY, Vocabulary, build_vocabulary
from xaihelpers.errors import InputError
from xaihelpers.io.category_parsing import format_category, normalize_category
from xaihelpers.io.headers import find_column_errors, match_column_names, validate_header
from xaihelpers.io.identifier_parsing import parse_text
from xaihelpers.io.metadata import ColumnMetadata, read_file_metadata
from xaihelpers.io.notes import ParsingLog
from xaihelpers.io.number_parsing import MISSING_MARKERS
from xaihelpers.io.units import remove_scaling_error
from xaihelpers.io.values import is_oversized_integer

if TYPE_CHECKING:
    from xaihelpers.data.study import Study

PLAIN_NUMBER_PATTERN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


class _Sentinel(Enum):
    NEEDS_COLUMN_PARSER = auto()


class InputSchema(StudySection):
    """The serializable settings for parsing applicants. The aliases are frozen-model JSON keys."""

    model_config = ConfigDict(serialize_by_alias=True)

    features: dict[str, Feature] = Field(alias="features")
    id: str | None = Field(default=None, alias="id")
    decimal: Literal[".", ","] | None = Field(default=None, alias="decimal")
    encoding: str | None = Field(default=None, alias="encoding")
    vocabularies: dict[str, Vocabulary] = Field(default={}, alias="vocabularies")

    @classmethod
    def from_study(cls, study: Study) -> Self:
        """Create the schema of ``study``, with the vocabularies of its development loans."""
        return cls(
            features=study.features,
            id=study.id,
            decimal=study.data.decimal,
            encoding=study.data.encoding,
            vocabularies=_build_vocabularies(study),
        )


def _build_vocabularies(study: Study) -> dict[str, Vocabulary]:
    """Return the non-empty vocabularies of the features and target of ``study``, by name."""
    metadata: dict[str, ColumnMetadata] = defaultdict(ColumnMetadata)
    if study.file is not None:
        metadata.update(read_file_metadata(study.file, study.data.encoding, study.columns))
    X = study.development_loans.X
    vocabularies = {
        name: build_vocabulary(X[name], feature, metadata[name])
        for name, feature in study.features.items()
    }
    vocabularies[study.target] = Vocabulary(value_labels=metadata[study.target].value_labels)
    return {
        name: vocabulary
        for name, vocabulary in vocabularies.items()
        if vocabulary != EMPTY_VOCABULARY
    }


class Applicants(NamedTuple):
    """The parsed features, the unparsed IDs if present, and the parsing log's messages."""

    X: pd.DataFrame
    ids: pd.Series | None
    notes: list[str]


def read_applicants(
    source: Path | str | pd.DataFrame,
    study: Study | InputSchema,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Applicants:
    """Parse the applicants in ``source``, a file or a DataFrame, with the settings of ``study``.

    ``encoding`` and ``decimal`` default to those of ``study``. The decimal separator is never
    inferred from ``source``, so a row's values do not depend on its batch. Numbers are converted to
    the study's units, or raise ``InputError``. Value labels and boolean strings are converted to
    the training data's values. The index of ``X`` is that of the DataFrame, or each row's 0-based
    position below the file's header.
    """
    schema = study if isinstance(study, InputSchema) else InputSchema.from_study(study)
    log = ParsingLog()
    expected_names = list(schema.features)
    if schema.id:
        expected_names.append(schema.id)
    if isinstance(source, pd.DataFrame):
        source_name = "The applicant table"
        table = source.rename(columns=match_column_names(source.columns, expected_names))
    else:
        source_name = str(source)
        declared = DeclaredValues(schema.features, schema.vocabularies)
        table = read_recoded_table(
            Path(source), sheet, encoding or schema.encoding, expected_names, declared, log
        )

    if schema.id is not None and schema.id not in table:
        log.add_message(
            f"The applicants have no column '{schema.id}', which the study names as the ID."
        )
        expected_names.remove(schema.id)
    features = schema.features
    if decimal:
        # An explicit separator overrides the per-column separators too.
        features = {
            name: feature.model_copy(update={"decimal": None}) for name, feature in features.items()
        }

    column_errors = find_column_errors(table.columns, expected_names)
    try:
        if column_errors:
            validate_header(table)
        else:
            decimal = decimal or schema.decimal or "."
            X = parse_columns(table, features, decimal, log, schema.vocabularies)
            ids = parse_text(table[schema.id]) if schema.id in expected_names else None
    except InputError as error:
        raise InputError(f"{source_name}: {error}") from error
    if column_errors:
        raise InputError.listing(f"{source_name} does not match the study", column_errors)
    return Applicants(X, ids, log.format_messages())


def parse_applicant(
    applicant: Mapping[str, object], schema: InputSchema
) -> dict[str, float | str | None]:
    """Parse ``applicant`` with ``schema``, with the same result as :func:`read_applicants`.

    :return: By feature name, a float or NaN if it is numeric, and otherwise a string or ``None``.
    """
    values: dict[str, float | str | None] = dict.fromkeys(schema.features)
    unparsed_features = {}
    for name, feature in schema.features.items():
        if name in applicant:
            vocabulary = schema.vocabularies.get(name, EMPTY_VOCABULARY)
            value = _parse_scalar(applicant[name], feature, vocabulary, schema.decimal)
            if value is not _Sentinel.NEEDS_COLUMN_PARSER:
                values[name] = value
                continue
        unparsed_features[name] = feature
    if not unparsed_features:
        return values

    row = _build_row(applicant, unparsed_features)
    X = read_applicants(row, schema.model_copy(update={"features": unparsed_features})).X
    for name, column in X.items():
        if unparsed_features[name].kind == "numeric":
            values[name] = float(column.iloc[0])
        elif not column.hasnans:
            values[name] = column.iloc[0]
    return values


def _build_row(applicant: Mapping[str, object], names: Collection[str]) -> pd.DataFrame:
    """Return ``applicant`` as a one-row DataFrame, with inferred dtypes for ``names``."""
    new_names = match_column_names(applicant, names)
    row = pd.Series(applicant, dtype=object).to_frame().T.rename(columns=new_names)
    for index, (name, value) in enumerate(zip(row.columns, applicant.values(), strict=True)):
        if name in names and not is_oversized_integer(value):
            row.isetitem(index, pd.Series([value]))
    return row


def _parse_scalar(
    value: object, feature: Feature, vocabulary: Vocabulary, decimal: str | None
) -> float | str | Literal[_Sentinel.NEEDS_COLUMN_PARSER] | None:
    """Parse ``value`` for ``feature`` without the overhead of constructing a DataFrame.

    Return ``NEEDS_COLUMN_PARSER`` for a formatted number, a missing-value marker or an unsupported
    type.
    """
    is_numeric = feature.kind == "numeric"
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return math.nan if is_numeric else None
    if not isinstance(value, str | int | float | np.integer | np.bool_) or is_oversized_integer(
        value
    ):
        return _Sentinel.NEEDS_COLUMN_PARSER
    if not is_numeric:
        category = vocabulary.aliases.get(normalize_category(value), value)
        key = normalize_category(category)
        if key in MISSING_MARKERS or key in map(normalize_category, feature.missing):
            return _Sentinel.NEEDS_COLUMN_PARSER
        return format_category(category)

    has_decimal_comma = (feature.decimal or decimal) == ","
    if isinstance(value, str) and (has_decimal_comma or not PLAIN_NUMBER_PATTERN.fullmatch(value)):
        return _Sentinel.NEEDS_COLUMN_PARSER
    number = float(value)
    if any(number == pd.to_numeric(marker, errors="coerce") for marker in feature.missing):
        return math.nan
    is_user_missing = any(lower <= number <= upper for lower, upper in vocabulary.missing_ranges)
    if is_user_missing and number not in feature.special_codes:
        return math.nan
    return float(remove_scaling_error(number, feature.unit))
