"""Size limits of loan files and studies, and the minimum count for disclosing a value."""

from xaihelpers.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_BYTES = 4_000_000_000  # After decompression
MAX_FEATURES = 500
MAX_CATEGORIES = 1_000
# With fewer loans in a class, the validation or test set would have fewer than five.
MIN_PER_CLASS = 25


def check_size(row_count: int = 0, column_count: int = 0, byte_count: int = 0) -> None:
    """Raise ``InputError`` if a file's dimensions exceed the size limits.

    The maximum is ``MAX_ROWS`` for ``row_count``, ``MAX_COLUMNS`` for ``column_count`` and
    ``MAX_BYTES`` for ``byte_count``.
    """
    checks = [
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (byte_count, MAX_BYTES, "bytes of text"),
    ]
    for size, limit, unit in checks:
        if size > limit:
            raise InputError(
                f"The file exceeds the limit of {limit:,} {unit}: it has at least {size:,}. "
                "Use a subset."
            )
