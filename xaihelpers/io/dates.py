"""Parsing of date columns, with inference of the date format."""

import re
from collections.abc import Hashable, Sequence

import pandas as pd

from xaihelpers.errors import InputError
from xaihelpers.io.category_parsing import parse_categories
from xaihelpers.io.notes import ParsingLog, quote_values
from xaihelpers.io.number_parsing import NUMERIC_MISSING_MARKERS

# These are matched after the time of day is removed and each separator is replaced by a space.
CANDIDATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y %m", "%m %Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y", "%d%b%y", "%Y %b %d"),
    *("%b %Y", "%B %Y", "%Y %b", "%b %y", "%y %b"),
)
FORMAT_BY_DIGIT_COUNT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d"}
FIELD_BY_DIRECTIVE = {"d": "day", "m": "month", "b": "month", "y": "year"}
TIME_OF_DAY_PATTERN = r"(?i)[ T:]\d{1,2}:\d\d.*$"
EPOCH_FORMAT_PATTERN = re.compile(r"(day|second|millisecond)s since (\d{4}-\d\d-\d\d)")
PANDAS_TIME_UNITS = {"day": "D", "second": "s", "millisecond": "ms"}
# The range of numbers that identifies each epoch format. The ranges start in the early 1980s.
EPOCH_FORMAT_RANGES = {
    "days since 1960-01-01": (7_500, 29_999),  # SAS and Stata
    "days since 1899-12-30": (30_000, 60_000),  # Spreadsheets
    "seconds since 1970-01-01": (3.5e8, 4e9),
    "milliseconds since 1970-01-01": (3.5e11, 4e12),
}
QUARTER_PATTERN = (
    r"(?i)^(?:(?P<leading_year>\d{4})[- /]?q(?P<trailing_quarter>[1-4])"
    r"|q(?P<leading_quarter>[1-4])[- /]?(?P<trailing_year>\d{4}))$"
)
QUARTER_REPLACEMENT = r"\g<leading_year>\g<trailing_year>Q\g<trailing_quarter>\g<leading_quarter>"
MISSING_DATE_MARKERS = (*NUMERIC_MISSING_MARKERS, "0", "0000-00-00")
DATE_FORMAT_OPTIONS = "the study's 'date_format' key or --date-format"


def parse_dates(
    column: pd.Series, date_format: str | None = None, log: ParsingLog | None = None
) -> pd.Series:
    """Parse ``column`` as dates without a time of day, with NaT for missing values.

    :param date_format: A ``strptime`` format or an epoch format such as ``days since 1960-01-01``.
        By default the format is inferred, and ambiguous dates raise ``InputError``.
    """
    log = log or ParsingLog()
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None).dt.normalize()
    categorical = parse_categories(column, MISSING_DATE_MARKERS, log).array
    strings = pd.Series(categorical.categories, dtype=str)
    date_strings = strings.str.replace(TIME_OF_DAY_PATTERN, "", regex=True)

    # A workbook's date cells are converted to ISO 8601, regardless of the format of its text cells.
    dates = _parse_with_format(date_strings, "%Y-%m-%d")
    if dates.hasnans and date_format:
        iso_dates = dates
        dates = _parse_with_format(strings, date_format)
        dates = dates.fillna(_parse_with_format(date_strings, date_format)).fillna(iso_dates)
        if dates.hasnans:
            example = quote_values(strings[dates.isna()], max_count=1)
            raise InputError(
                f"column '{column.name}' contains {example}, "
                f"which does not match the date_format '{date_format}'"
            )
    elif dates.hasnans:
        format_name, dates = _infer_format_and_parse(date_strings, column.name)
        value_count = (categorical.codes >= 0).sum()
        log.record_conversion(f"Dates were read as {format_name}", column.name, value_count)

    row_dates = dates.dt.normalize().array.take(categorical.codes, allow_fill=True)
    return pd.Series(row_dates, column.index, name=column.name)


def _parse_with_format(strings: pd.Series, date_format: str) -> pd.Series:
    """Return timezone-naive timestamps, with NaT where a string does not match ``date_format``."""
    try:
        if epoch_match := EPOCH_FORMAT_PATTERN.fullmatch(date_format):
            unit, origin = epoch_match.groups()
            offsets = pd.to_numeric(strings, errors="coerce")
            return pd.to_datetime(
                offsets, unit=PANDAS_TIME_UNITS[unit], origin=origin, errors="coerce"
            )
        dates = pd.to_datetime(strings, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"'{date_format}' is not a valid date_format: {error}") from error
    return dates.dt.tz_localize(None)


def _infer_format_and_parse(strings: pd.Series, column_name: Hashable) -> tuple[str, pd.Series]:
    """Return a description of the format that matches all ``strings``, and the parsed dates."""
    numbers = pd.to_numeric(strings, errors="coerce")
    for epoch_format, (minimum, maximum) in EPOCH_FORMAT_RANGES.items():
        if numbers.between(minimum, maximum).all():
            return epoch_format, _parse_with_format(strings, epoch_format)
    if strings.str.fullmatch(QUARTER_PATTERN).all():
        quarters = strings.str.replace(QUARTER_PATTERN, QUARTER_REPLACEMENT, regex=True)
        return "quarters", pd.Series(pd.PeriodIndex(quarters, freq="Q").to_timestamp())

    dates_by_format = _parse_with_candidate_formats(strings)
    matching_formats = [name for name, dates in dates_by_format.items() if not dates.hasnans]
    if not matching_formats:
        best_attempt = max(dates_by_format.values(), key=pd.Series.count, default=None)
        invalid_strings = strings if best_attempt is None else strings[best_attempt.isna()]
        raise InputError(
            f"column '{column_name}' contains {quote_values(invalid_strings, max_count=1)}, "
            "which is not a date in a supported format. "
            f"Correct the value, or set the format with {DATE_FORMAT_OPTIONS}"
        )

    date_format, *alternative_formats = matching_formats
    dates = dates_by_format[date_format]
    for alternative_format in alternative_formats:
        alternative_dates = dates_by_format[alternative_format]
        is_ambiguous = (dates != alternative_dates).to_numpy()
        if is_ambiguous.any():
            index = is_ambiguous.argmax()
            raise InputError(
                f"column '{column_name}' contains '{strings[index]}', which could be "
                f"{dates[index]:%d %B %Y} or {alternative_dates[index]:%d %B %Y}. "
                f"Set the format, such as %d/%m/%Y, with {DATE_FORMAT_OPTIONS}"
            )
    directives = [letter for letter in date_format.lower() if letter in FIELD_BY_DIRECTIVE]
    return "-".join(FIELD_BY_DIRECTIVE[letter] for letter in directives), dates


def _parse_with_candidate_formats(strings: pd.Series) -> dict[str, pd.Series]:
    """Parse ``strings`` with each format that matches at least one of the first 50 values."""
    space_separated = strings.str.replace(r"[-/.,\s]+", " ", regex=True).str.strip()
    codes, unique_values = pd.factorize(space_separated)
    unique_strings = pd.Series(unique_values)
    date_formats: Sequence[str] = CANDIDATE_FORMATS
    if unique_strings[0].isdigit():
        date_formats = [FORMAT_BY_DIGIT_COUNT.get(len(unique_strings[0]), "%Y")]

    dates_by_format = {}
    for date_format in date_formats:
        if _parse_with_format(unique_strings[:50], date_format).notna().any():
            unique_dates = _parse_with_format(unique_strings, date_format)
            dates_by_format[date_format] = unique_dates.take(codes).reset_index(drop=True)
    return dates_by_format
