"""CSV export: the export directory of a build, and protection against formula injection."""

from pathlib import Path

import pandas as pd

# A minus sign starts a formula unless the whole text is one number.
FORMULA_START_PATTERN = r"^(?=\s*[=+@]|\s*-(?![\d.,]+(?:[eE][-+]?\d+)?%?\Z)|[\t\r])"

_export_directory: Path | None = None


def set_export_directory(directory: str | Path) -> None:
    """Enable table exports to ``directory``. A build calls this at the start of each kernel."""
    global _export_directory
    _export_directory = Path(directory)


def get_export_path(filename: str) -> Path | None:
    """Return the path of ``filename`` in the export directory, or ``None`` outside a build."""
    if _export_directory is None:
        return None
    return _export_directory / filename


def escape_csv_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with an apostrophe before each formula in its values and column names.

    A formula is a text that matches ``FORMULA_START_PATTERN``.
    """
    escaped_columns = [_escape_column(column) for _, column in table.items()]
    escaped_names = _escape_column(pd.Series(table.columns, dtype=object))
    return pd.concat(escaped_columns, axis=1).set_axis(list(escaped_names), axis=1)


def _escape_column(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    # With a categorical dtype, each distinct value is converted and matched only once.
    strings = values.astype("category").map(str, na_action="ignore").astype("category")
    categories = pd.Series(strings.cat.categories.astype(object), dtype=object)
    escaped_categories = categories.str.replace(FORMULA_START_PATTERN, "'", regex=True)
    replacements = dict(zip(categories, escaped_categories, strict=True))
    return strings.map(replacements, na_action="ignore")
