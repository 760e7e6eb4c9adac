"""Detection of the frequency column of an aggregated table."""

import numpy as np
import pandas as pd

from xaihelpers.cli.schema_inference.column_types import SAMPLE_ROW_COUNT
from xaihelpers.cli.schema_inference.duplicate_columns import group_by_partition
from xaihelpers.data.file_columns import parse_if_numeric

# In a table of single loans, a pair of equal rows has opposite targets with a probability of at
# most 1/2, so this many pairs all do with a probability below one in a million.
MIN_DISCORDANT_PAIR_COUNT = 20
# IDs are uniformly distributed, which is a skewness of 0.
MIN_COUNT_SKEWNESS = 1
# In a wider table, almost every combination of values would be a single loan.
MAX_GROUPED_COLUMN_COUNT = 50


def find_count_columns(table: pd.DataFrame, y: pd.Series) -> list[str]:
    """Return the name of the frequency column of ``table``, followed by those of its duplicates.

    In an aggregated table, rows that are equal in all other columns occur only in pairs with
    different values of ``y``. The result is empty if ``table`` is not aggregated.
    """
    if len(table.columns) > MAX_GROUPED_COLUMN_COUNT:
        return []
    sample = table.head(SAMPLE_ROW_COUNT)
    target_hashes = pd.util.hash_array(y.head(SAMPLE_ROW_COUNT).to_numpy())
    unique_names = [name for name in sample if sample[name].is_unique]
    name_groups = group_by_partition([sample[name] for name in sample if name not in unique_names])
    # A unique column, such as a row number, would separate every pair, so it is not hashed.
    row_hashes = np.zeros(len(sample), np.uint64)
    for names in name_groups:
        row_hashes += _hash_column(sample[names[0]])

    if _has_only_discordant_duplicates(row_hashes, target_hashes):
        name_groups = [[name] for name in unique_names if _is_right_skewed(sample[name])]
    else:
        name_groups = [
            names
            for names in name_groups
            if _has_only_discordant_duplicates(
                row_hashes - _hash_column(sample[names[0]]), target_hashes
            )
        ]
    for names in name_groups:
        for name in names:
            if _is_count_column(table[name]):
                return [name, *(other_name for other_name in names if other_name != name)]
    return []


def _has_only_discordant_duplicates(row_hashes: np.ndarray, target_hashes: np.ndarray) -> bool:
    """Return whether ``row_hashes`` has duplicates, all of which differ in ``target_hashes``.

    At least ``MIN_DISCORDANT_PAIR_COUNT`` duplicate pairs are required.
    """
    pair_count = len(row_hashes) - len(pd.unique(row_hashes))
    return (
        pair_count >= MIN_DISCORDANT_PAIR_COUNT and pd.Index(row_hashes + target_hashes).is_unique
    )


def _is_right_skewed(column: pd.Series) -> bool:
    numbers = parse_if_numeric(column)
    return numbers is not None and bool(numbers.skew() >= MIN_COUNT_SKEWNESS)


def _hash_column(column: pd.Series) -> np.ndarray:
    """Return a hash of each value of ``column``, salted with the column name."""
    codes, _ = pd.factorize(column)
    (name_hash,) = pd.util.hash_array(np.array([column.name], dtype=object))
    return pd.util.hash_array(codes.astype(np.uint64) + name_hash)


def _is_count_column(column: pd.Series) -> bool:
    numbers = parse_if_numeric(column)
    if numbers is None or numbers.nunique() <= 2:
        return False
    return bool(((numbers >= 0) & (numbers % 1 == 0)).all())
