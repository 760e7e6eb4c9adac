"""Translation of the codes in a SAS, Stata or SPSS file to the values that a study declares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from xaihelpers.data.schema import Column, StudyFile
from xaihelpers.data.target_parsing import list_target_labels
from xaihelpers.data.vocabulary import (
    EMPTY_VOCABULARY,
    Vocabulary,
    get_declared_labels,
    invert_labels,
)
from xaihelpers.io.category_parsing import normalize_category
from xaihelpers.io.metadata import (
    USER_MISSING_NOTE,
    ColumnMetadata,
    is_in_ranges,
    read_file_metadata,
)
from xaihelpers.io.notes import ParsingLog
from xaihelpers.io.tables import read_table
from xaihelpers.io.values import count_codes, factorize_column, format_value


@dataclass(frozen=True)
class DeclaredValues:
    """The column settings, vocabularies and labels that a study declares, by column name."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    """The features and protected attributes."""
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)
    labels: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The labels that the study lists for the target and for the split column."""

    @classmethod
    def from_study(cls, study: StudyFile) -> Self:
        """Create an instance from the columns, target labels and split labels of ``study``."""
        labels = {study.target: list_target_labels(study.bad, study.good, study.neither)}
        if study.own_split:
            labels[study.own_split.column] = study.own_split.train + study.own_split.test
        return cls(study.features | study.protected, labels=labels)


def read_recoded_table(
    path: Path,
    sheet: str | None,
    encoding: str | None,
    expected_names: Collection[str],
    declared: DeclaredValues,
    log: ParsingLog | None = None,
) -> pd.DataFrame:
    """Read ``path`` with :func:`read_table`, and apply :func:`recode_table` with ``declared``."""
    table = read_table(path, sheet, encoding, expected_names, log)
    metadata = read_file_metadata(path, encoding, expected_names)
    return recode_table(table, metadata, declared, log)


def recode_table(
    table: pd.DataFrame,
    metadata: Mapping[str, ColumnMetadata],
    declared: DeclaredValues,
    log: ParsingLog | None = None,
) -> pd.DataFrame:
    """Return ``table`` with its labelled codes matched to ``declared`` by label.

    A user-missing code becomes missing, unless it is one of the column's special codes.
    """
    table = table.copy(deep=False)
    for index, (name, values) in enumerate(table.items()):
        column_metadata = metadata.get(name)
        if column_metadata is None or pd.api.types.is_datetime64_any_dtype(values):
            continue
        file_labels = column_metadata.value_labels
        column = declared.columns.get(name) or Column()
        vocabulary = declared.vocabularies.get(name, EMPTY_VOCABULARY)
        replacements = _match_listed_labels(file_labels, declared.labels.get(name, ()))
        if not replacements:
            replacements = _match_training_labels(file_labels, column, vocabulary)
        if replacements or column_metadata.missing_ranges or column_metadata.missing_strings:
            recoded = _recode_column(
                values, column_metadata, replacements, column.special_codes, log
            )
            table.isetitem(index, recoded)
    return table


def _match_listed_labels(
    file_labels: Mapping[str, str], listed_labels: Collection[str]
) -> dict[str, str]:
    """Return the entries of ``file_labels`` whose code is not in ``listed_labels``.

    The result is empty unless ``listed_labels`` contains a value label that is not also a code.
    """
    listed_keys = {normalize_category(label) for label in listed_labels}
    code_keys = {normalize_category(code) for code in file_labels}
    label_keys = {normalize_category(label) for label in file_labels.values()}
    if listed_keys.isdisjoint(label_keys - code_keys):
        return {}
    return {
        code: label
        for code, label in file_labels.items()
        if normalize_category(code) not in listed_keys
    }


def _match_training_labels(
    file_labels: Mapping[str, str], column: Column, vocabulary: Vocabulary
) -> dict[str, str]:
    """Map each code in ``file_labels`` to the training value that has the same label.

    Codes that equal their training value are omitted. In a categorical ``column``, a code with an
    unknown label is mapped to that label if any other code is remapped or if ``vocabulary`` labels
    the code differently. It is then parsed as an unknown category.
    """
    study_labels = get_declared_labels(column) | vocabulary.value_labels
    study_label_by_key = {
        normalize_category(code): normalize_category(label) for code, label in study_labels.items()
    }
    value_by_label = (
        {normalize_category(category): category for category in vocabulary.categories}
        | vocabulary.aliases
        | invert_labels(get_declared_labels(column))
        | invert_labels(vocabulary.value_labels)
    )

    replacements = {}
    unmatched_labels = {}
    for code, label in file_labels.items():
        code_key = normalize_category(code)
        label_key = normalize_category(label)
        if study_label_by_key.get(code_key) == label_key:
            continue
        if label_key not in value_by_label:
            unmatched_labels[code] = label
        elif normalize_category(value_by_label[label_key]) != code_key:
            replacements[code] = value_by_label[label_key]

    if column.kind == "categorical":
        has_remapped_codes = bool(replacements)
        for code, label in unmatched_labels.items():
            if has_remapped_codes or code in vocabulary.value_labels:
                replacements[code] = label
    return replacements


def _recode_column(
    column: pd.Series,
    metadata: ColumnMetadata,
    replacements: Mapping[str, str],
    special_codes: Collection[float],
    log: ParsingLog | None,
) -> pd.Series:
    """Apply ``replacements`` to ``column``, and replace its user-missing values with nulls."""
    row_codes, unique_values = factorize_column(column)
    stored_values = pd.Series(unique_values, dtype=object)
    replacement_by_key = {
        normalize_category(code): _parse_code(value) for code, value in replacements.items()
    }
    keys = stored_values.map(normalize_category)
    is_replaced = keys.isin(replacement_by_key).to_numpy()
    new_values = stored_values.mask(is_replaced, keys.map(replacement_by_key))

    numbers = pd.to_numeric(stored_values, errors="coerce")
    is_missing = is_in_ranges(numbers, metadata.missing_ranges)
    is_missing |= stored_values.isin(metadata.missing_strings).to_numpy()
    is_missing &= ~new_values.isin(special_codes).to_numpy()
    new_values[is_missing] = None

    if log is not None:
        row_counts = count_codes(row_codes, len(unique_values))
        replaced_count = row_counts[is_replaced & ~is_missing].sum()
        missing_count = row_counts[is_missing].sum()
        log.record_conversion("Codes were matched by value label", column.name, replaced_count)
        log.record_conversion(USER_MISSING_NOTE, column.name, missing_count)
    lookup = np.append(new_values.to_numpy(), [None])
    return pd.Series(lookup[row_codes], column.index, name=column.name).infer_objects()


def _parse_code(text: str) -> float | str:
    """Return ``text`` as a float if the conversion is lossless, and otherwise unchanged.

    A float is not affected by the study's decimal separator.
    """
    try:
        number = float(text)
    except ValueError:
        return text
    return number if format_value(number) == text else text
