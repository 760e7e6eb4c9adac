"""Conversion of the numbers in SAS, Stata and SPSS files to dates, by their display formats."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

type StatisticalPackage = Literal["sas", "stata", "spss"]

MIN_DATE = np.datetime64("0001-01-01", "ms")
MAX_DATE = np.datetime64("9999-12-31T23:59:59.999", "ms")
# An offset of this many years still fits in a 64-bit count of days.
MAX_OFFSET = 1e15
STATA_WEEKS_PER_YEAR = 52


class DateEncoding(NamedTuple):
    """A date stored as the number of periods since ``epoch``, each ``step`` NumPy units long."""

    epoch: str
    unit: Literal["ms", "s", "D", "W", "M", "Y"]
    step: int = 1


SAS_DATETIME_NAMES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|NLDATM[A-Z]*"
    r"|(?:B|E|IS)8601(?:D[NTXZ]|LX)|[A-Z]{3}DFDT"
)
SAS_DATE_NAMES = (
    r"DATE|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|YEAR|QTRR?|MONTH|MONNAME"
    r"|DAY|DOWNAME|WEEKDAY|(?:YY)?WEEK[UVW]|(?:WEEK|WORD)DAT[EX]|JULIAN|JULDAY|PDJUL[GI]"
    r"|NLDATE[A-Z]*|(?:B|E|IS)8601DA|[A-Z]{3}DF(?:D[DEN]|DWN|M[NY]|W[DK]X)|NENGO|MINGUO|H(?:EB)?DATE"
)
SPSS_DATE_NAMES = r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR"
WIDTH_PATTERN = r"\d*\.?\d*"
ENCODING_BY_FORMAT_PATTERN: dict[StatisticalPackage, dict[str, DateEncoding]] = {
    "sas": {
        rf"(?i)(?:{SAS_DATETIME_NAMES}){WIDTH_PATTERN}": DateEncoding("1960-01-01", "s"),
        rf"(?i)(?:{SAS_DATE_NAMES}){WIDTH_PATTERN}": DateEncoding("1960-01-01", "D"),
    },
    "stata": {
        r"%-?t[cC].*": DateEncoding("1960-01-01", "ms"),
        r"%-?t?d.*": DateEncoding("1960-01-01", "D"),
        r"%-?tw.*": DateEncoding("1960", "W"),
        r"%-?tm.*": DateEncoding("1960", "M"),
        r"%-?tq.*": DateEncoding("1960", "M", step=3),
        r"%-?th.*": DateEncoding("1960", "M", step=6),
        r"%-?ty.*": DateEncoding("0000", "Y"),
    },
    "spss": {rf"(?i)(?:{SPSS_DATE_NAMES}){WIDTH_PATTERN}": DateEncoding("1582-10-14", "s")},
}


def find_date_encoding(package: StatisticalPackage, display_format: str) -> DateEncoding | None:
    """Return the date encoding of ``display_format``, or ``None`` if it is not a date format."""
    for pattern, encoding in ENCODING_BY_FORMAT_PATTERN[package].items():
        if re.fullmatch(pattern, display_format):
            return encoding
    return None


def decode_dates(column: pd.Series, encoding: DateEncoding) -> pd.Series:
    """Convert the period offsets in ``column`` to dates, according to ``encoding``.

    Each date is the start of its period. A date outside ``MIN_DATE`` to ``MAX_DATE`` becomes NaT.
    """
    numbers = column.to_numpy(float, na_value=np.nan)
    is_valid = np.abs(numbers) < MAX_OFFSET
    offsets = np.floor(np.where(is_valid, numbers, 0)).astype(np.int64) * encoding.step
    epoch = np.datetime64(encoding.epoch)
    if encoding.unit == "W":
        # Stata's weeks restart on 1 January, and the 52nd has the remaining days of the year.
        years, weeks = np.divmod(offsets, STATA_WEEKS_PER_YEAR)
        dates = epoch + years.astype("timedelta64[Y]") + (7 * weeks).astype("timedelta64[D]")
    else:
        dates = epoch + offsets.astype(f"timedelta64[{encoding.unit}]")
    is_valid &= (dates >= MIN_DATE.astype(dates.dtype)) & (dates <= MAX_DATE.astype(dates.dtype))
    dates[~is_valid] = np.datetime64("NaT", "D")
    return pd.Series(dates.astype("datetime64[ms]"), column.index, name=column.name)
