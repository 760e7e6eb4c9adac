"""The values that a feature had in training, and their aliases."""

from collections.abc import Collection, Iterable, Mapping

import pandas as pd
from pydantic import Field

from xaihelpers.data.schema import Column, StudySection
from xaihelpers.io.category_parsing import FLOAT_PATTERN, INTEGER_PATTERN, normalize_category
from xaihelpers.io.metadata import ColumnMetadata, is_in_ranges
from xaihelpers.io.number_parsing import MISSING_MARKERS, NUMERIC_MISSING_MARKERS
from xaihelpers.io.values import format_value
from xaihelpers.validation import MIN_DISCLOSURE_COUNT

# These are booleans even if the column has a third category, such as "unknown".
BOOLEAN_WORD_PAIRS = (("yes", "no"), ("y", "n"), ("true", "false"))
# These are booleans only if the column has no third category, since they can be initials or codes.
BOOLEAN_CODE_PAIRS = (("t", "f"), ("1", "0"))
BOOLEAN_BY_SPELLING = {
    spelling: spelling == pair[0]
    for pair in BOOLEAN_WORD_PAIRS + BOOLEAN_CODE_PAIRS
    for spelling in pair
}
BOOLEAN_WORDS = {spelling for pair in BOOLEAN_WORD_PAIRS for spelling in pair}


class Vocabulary(StudySection):
    """The categories, value labels and aliases of a feature in the training data.

    Categories with fewer than ``MIN_DISCLOSURE_COUNT`` rows are omitted. The field names are
    frozen-model JSON keys.
    """

    categories: list[str] = Field(default=[])
    """The categories that occur in at least ``MIN_DISCLOSURE_COUNT`` training rows."""
    value_labels: dict[str, str] = Field(default={})
    """The training file's label of each code."""
    aliases: dict[str, str] = Field(default={})
    """The training value for each normalized alternative spelling, or ``""`` for missing."""
    missing_ranges: list[tuple[float, float]] = Field(default=[])
    """The training file's user-missing ranges, for a numeric feature."""


EMPTY_VOCABULARY = Vocabulary()


def build_vocabulary(values: pd.Series, column: Column, metadata: ColumnMetadata) -> Vocabulary:
    """Return the vocabulary of the parsed training ``values``.

    :param metadata: The column's metadata in the training file.
    """
    if column.kind == "numeric":
        return _build_numeric_vocabulary(values, column, metadata)
    return _build_categorical_vocabulary(values, column, metadata)


def get_declared_labels(column: Column) -> dict[str, str]:
    """Return the labels of ``column.values`` and ``column.special_codes``, keyed by code string."""
    special_labels = {format_value(code): label for code, label in column.special_codes.items()}
    return special_labels | column.values


def invert_labels(*label_mappings: Mapping[str, str]) -> dict[str, str]:
    """Map each normalized label in ``label_mappings`` to its code, unless it has several codes."""
    codes_by_label: dict[str, dict[str, str]] = {}
    for labels in label_mappings:
        for code, label in labels.items():
            codes = codes_by_label.setdefault(normalize_category(label), {})
            codes.setdefault(normalize_category(code), code)
    return {
        label: next(iter(codes.values()))
        for label, codes in codes_by_label.items()
        if len(codes) == 1
    }


def _build_numeric_vocabulary(
    values: pd.Series, column: Column, metadata: ColumnMetadata
) -> Vocabulary:
    declared_labels = get_declared_labels(column)
    code_by_label = invert_labels(metadata.value_labels, declared_labels)
    aliases = {}
    if column.ordinary(values).isin([0, 1]).all():
        aliases = _find_boolean_aliases(["0", "1"], ["0", "1"], code_by_label)
    aliases |= code_by_label
    reserved_keys = NUMERIC_MISSING_MARKERS | _normalize_categories(
        [*column.missing, *column.read_as]
    )
    return Vocabulary(
        value_labels=metadata.value_labels,
        aliases={
            alias: normalize_category(code)
            for alias, code in aliases.items()
            if _is_number(code) and not _is_number(alias) and alias not in reserved_keys
        },
        missing_ranges=metadata.missing_ranges,
    )


def _build_categorical_vocabulary(
    values: pd.Series, column: Column, metadata: ColumnMetadata
) -> Vocabulary:
    counts = values.value_counts()
    all_categories = list(counts.index[counts > 0])
    categories = sorted(counts.index[counts >= MIN_DISCLOSURE_COUNT])
    category_by_key = {normalize_category(category): category for category in categories}
    code_by_label = invert_labels(metadata.value_labels, get_declared_labels(column))

    aliases = _find_boolean_aliases(all_categories, categories, code_by_label)
    missing_keys = _find_user_missing_keys(metadata)
    aliases |= dict.fromkeys(sorted(missing_keys), "")
    for label, code in code_by_label.items():
        code_key = normalize_category(code)
        if code_key in missing_keys or code_key in _normalize_categories(column.missing):
            aliases[label] = ""
        elif code_key in category_by_key:
            aliases[label] = category_by_key[code_key]
        elif label in category_by_key:
            aliases[code_key] = category_by_key[label]

    reserved_keys = category_by_key.keys() | MISSING_MARKERS | _normalize_categories(column.missing)
    return Vocabulary(
        categories=categories,
        value_labels={
            code: label
            for code, label in metadata.value_labels.items()
            if normalize_category(code) in category_by_key
        },
        aliases={alias: value for alias, value in aliases.items() if alias not in reserved_keys},
    )


def _find_user_missing_keys(metadata: ColumnMetadata) -> set[str]:
    """Return the normalized user-missing strings and codes that are listed in ``metadata``."""
    single_codes = [lower for lower, upper in metadata.missing_ranges if lower == upper]
    labelled_codes = [
        code
        for code in metadata.value_labels
        if _is_number(code) and is_in_ranges(float(code), metadata.missing_ranges)
    ]
    return _normalize_categories([*metadata.missing_strings, *single_codes, *labelled_codes])


def _find_boolean_aliases(
    all_categories: Collection[str],
    frequent_categories: Collection[str],
    code_by_label: Mapping[str, str],
) -> dict[str, str]:
    """Map each boolean string to the element of ``frequent_categories`` with its truth value.

    A string is omitted unless exactly one category matches. The result is empty if
    ``all_categories`` are not boolean.
    """
    spelling_by_key = {key: key for key in _normalize_categories(all_categories)}
    # A label takes precedence over its code: 1 is false if it is labelled "No".
    for label, code in code_by_label.items():
        if label in BOOLEAN_BY_SPELLING and normalize_category(code) in spelling_by_key:
            spelling_by_key[normalize_category(code)] = label
    if not _is_boolean_vocabulary(set(spelling_by_key.values())):
        return {}

    categories_by_boolean: dict[bool | None, list[str]] = {True: [], False: [], None: []}
    for category in frequent_categories:
        spelling = spelling_by_key[normalize_category(category)]
        categories_by_boolean[BOOLEAN_BY_SPELLING.get(spelling)].append(category)
    # Where there is a third category, or the categories are numbers, 0 and 1 can be other codes.
    are_digits_ambiguous = categories_by_boolean[None] or any(map(_is_number, frequent_categories))

    aliases = {}
    for spelling, boolean in BOOLEAN_BY_SPELLING.items():
        categories = categories_by_boolean[boolean]
        if len(categories) == 1 and not (are_digits_ambiguous and spelling.isdigit()):
            aliases[spelling] = categories[0]
    return aliases


def _is_boolean_vocabulary(spellings: set[str]) -> bool:
    """Return whether the normalized categories in ``spellings`` represent booleans.

    They must be a subset of ``BOOLEAN_WORDS``, include one of ``BOOLEAN_WORD_PAIRS``, or equal one
    of ``BOOLEAN_CODE_PAIRS``. For example, ``{"t", "f"}`` is boolean and ``{"m", "f"}`` is not.
    """
    if spellings <= BOOLEAN_WORDS:
        return True
    if any(spellings >= set(pair) for pair in BOOLEAN_WORD_PAIRS):
        return True
    return any(spellings == set(pair) for pair in BOOLEAN_CODE_PAIRS)


def _normalize_categories(values: Iterable[object]) -> set[str]:
    return {normalize_category(value) for value in values}


def _is_number(text: str) -> bool:
    key = normalize_category(text)
    return bool(INTEGER_PATTERN.fullmatch(key) or FLOAT_PATTERN.fullmatch(key))
