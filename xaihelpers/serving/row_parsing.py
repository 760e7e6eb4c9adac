"""Conversion of applicants to one array for each feature, the input of the scoring code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from xaihelpers.data.applicants import InputSchema, parse_applicant
from xaihelpers.data.schema import Feature
from xaihelpers.io.headers import match_column_names
from xaihelpers.io.values import format_value

FeatureArrays = Mapping[str, np.ndarray | ExtensionArray]


def extract_feature_arrays(X: pd.DataFrame, features: Mapping[str, Feature]) -> FeatureArrays:
    """Return the array of each feature in the parsed DataFrame ``X``."""
    return {
        name: X[name].to_numpy() if feature.kind == "numeric" else X[name].array
        for name, feature in features.items()
    }


def add_unused_features(
    columns: FeatureArrays, features: Mapping[str, Feature], row_count: int
) -> FeatureArrays:
    """Return ``columns`` with an all-missing array for each of ``features`` that it lacks."""
    return {**dict.fromkeys(features, np.full(row_count, np.nan)), **columns}


def extract_single_row(table: pd.DataFrame) -> dict[str, Any]:
    """Convert the one-row DataFrame ``table`` to a dict.

    A float32 value keeps its type, because widening it before parsing would add spurious digits.
    """
    names = table.columns.tolist()
    row = dict(zip(names, table.to_numpy(object)[0], strict=True))
    for name, dtype in zip(names, table.dtypes.tolist(), strict=True):
        if dtype.kind == "f" and dtype.itemsize < 8 and not pd.isna(row[name]):
            row[name] = np.float32(row[name])
    return row


def parse_row_features(row: Mapping[str, Any], schema: InputSchema) -> FeatureArrays:
    """Parse the applicant ``row`` into an array of length 1 for each feature in ``schema``.

    This bypasses the DataFrame parser, which takes ten times as long as scoring one row.
    """
    return {
        name: np.array([value], float if isinstance(value, float) else object)
        for name, value in parse_applicant(row, schema).items()
    }


def parse_row_id(row: Mapping[str, Any], id_column: str) -> str | None:
    """Return the applicant's ID as text, or ``None`` if no key of ``row`` matches ``id_column``."""
    if id_column not in row:
        canonical_names = match_column_names(list(row), [id_column])
        row = {canonical_names.get(key, key): value for key, value in row.items()}
    if id_column not in row:
        return None
    if pd.isna(row[id_column]):
        return ""
    return format_value(row[id_column]).strip()
