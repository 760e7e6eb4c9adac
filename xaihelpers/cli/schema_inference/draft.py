"""The mutable result of schema inference."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from xaihelpers.cli.schema_inference.name_patterns import NamePattern
from xaihelpers.io.metadata import ColumnMetadata


class ExcludedColumnError(Exception):
    """Raised to exclude a column from the features.

    The message is the exclusion reason. The report prints it, so it must not contain row values.
    """


class IdentifierColumnError(ExcludedColumnError):
    """Raised to exclude an identifier, which is a candidate for the study's ``id``."""

    def __init__(self) -> None:
        super().__init__("The column is an ID or a row number, based on its name or unique values.")


@dataclass
class ColumnSpec:
    """A column's entry in the study file.

    :param options: The entry's YAML keys and values.
    :param comments: Notes for the reviewer, which are written as a YAML comment.
    :param inferred_codes: The special codes that are inferred from the column's values.
    """

    options: dict[str, Any]
    comments: list[str] = field(default_factory=list)
    inferred_codes: set[float] = field(default_factory=set)


@dataclass
class ParsedColumn:
    """A column's name, parsed values and entry in the study file."""

    name: str
    values: pd.Series
    spec: ColumnSpec

    @property
    def is_numeric(self) -> bool:
        """Whether the column's ``kind`` is numeric."""
        return self.spec.options["kind"] == "numeric"


@dataclass
class StudyDraft:
    """The inferred role of each column. Fields not listed below are keys of the study file.

    :param metadata: The file's column metadata, by column name.
    :param suggested_incumbent: The ``incumbent`` entry for a feature that may be a model score.
    :param role_comments: A comment for each column with a role other than feature.
    :param feature_comments: A comment for each feature that may have another role.
    """

    decimal: str | None
    metadata: Mapping[str, ColumnMetadata]
    id: str | None = None
    date: str | None = None
    until: datetime.date | None = None
    weight: str | None = None
    borrower: str | None = None
    split: dict[str, str | list[str]] | None = None
    incumbent: dict[str, Any] | None = None
    suggested_incumbent: dict[str, Any] | None = None
    features: dict[str, ColumnSpec] = field(default_factory=dict)
    protected: dict[str, ColumnSpec] = field(default_factory=dict)
    sparse_features: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    role_comments: dict[str, str] = field(default_factory=dict)
    feature_comments: dict[str, str] = field(default_factory=dict)

    def is_assigned(self, name: str) -> bool:
        """Return whether column ``name`` is excluded or has a role other than feature."""
        return name in self.role_comments or name in self.left_out

    def get_metadata(self, name: str) -> ColumnMetadata:
        """Return the metadata of column ``name``, which is empty if the file has none."""
        return self.metadata.get(name, ColumnMetadata())

    def matches_name(self, name: str, *patterns: NamePattern) -> bool:
        """Return whether any of ``patterns`` matches ``name`` or that column's variable label."""
        label = self.get_metadata(name).label or ""
        return any(
            pattern.matches_name(name) or pattern.matches_name(label) for pattern in patterns
        )

    def select_names(self, names: Iterable[str], *patterns: NamePattern) -> list[str]:
        """Return the ``names`` for which :meth:`matches_name` is true."""
        return [name for name in names if self.matches_name(name, *patterns)]

    def sort_column_entries(self, names: list[str]) -> None:
        """Sort the keys of each per-column mapping by their index in ``names``."""
        self.features = _sort_keys(self.features, names)
        self.protected = _sort_keys(self.protected, names)
        self.left_out = _sort_keys(self.left_out, names)
        self.role_comments = _sort_keys(self.role_comments, names)


def _sort_keys[T](mapping: dict[str, T], keys: list[str]) -> dict[str, T]:
    return {key: mapping[key] for key in keys if key in mapping}
