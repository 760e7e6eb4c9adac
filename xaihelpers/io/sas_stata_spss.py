"""Reader for SAS, Stata and SPSS files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from xaihelpers.errors import InputError
from xaihelpers.io.date_formats import StatisticalPackage, decode_dates, find_date_encoding
from xaihelpers.io.headers import clean_column_names
from xaihelpers.io.limits import check_size
from xaihelpers.io.notes import ParsingLog


class ReadstatFormat(NamedTuple):
    """A file format's pyreadstat reader function name, and its statistical package."""

    function_name: str
    package: StatisticalPackage


READSTAT_FORMAT_BY_SUFFIX = {
    ".sas7bdat": ReadstatFormat("read_sas7bdat", "sas"),
    ".xpt": ReadstatFormat("read_xport", "sas"),
    ".dta": ReadstatFormat("read_dta", "stata"),
    ".sav": ReadstatFormat("read_sav", "spss"),
    ".zsav": ReadstatFormat("read_sav", "spss"),
}
# From release 118, a Stata file is UTF-8. Earlier releases do not record an encoding.
UTF8_STATA_HEADER_PATTERN = re.compile(rb"<stata_dta><header><release>(?!117)")


def read_sas_stata_spss(path: Path, encoding: str | None, log: ParsingLog) -> pd.DataFrame:
    """Read the file at ``path``, with dates as datetimes and labelled values as their codes.

    SPSS user-missing codes are returned as values. The extended missing values of SAS and Stata,
    such as ``.a``, have no numeric value and are NaN.
    """
    _, header = call_readstat(path, encoding, metadataonly=True)
    check_size(row_count=header.number_rows or 0, column_count=header.number_columns)
    table, header = call_readstat(path, encoding)

    package = READSTAT_FORMAT_BY_SUFFIX[path.suffix.lower()].package
    for name, stored_type in header.readstat_variable_types.items():
        if stored_type == "string":
            continue
        date_encoding = find_date_encoding(package, header.original_variable_types[name] or "")
        if date_encoding is not None:
            numbers = table[name].astype(float)
            for bounds in header.missing_ranges.get(name, ()):
                numbers = numbers.mask(numbers.between(bounds["lo"], bounds["hi"]))
            table[name] = decode_dates(numbers, date_encoding)
            invalid_count = numbers.count() - table[name].count()
            description = "A date outside the years 1 to 9999 was read as missing"
            log.record_conversion(description, name, invalid_count)
        elif stored_type == "float":
            # pyreadstat widens single-precision columns. `widen_float32` needs their stored type.
            table[name] = table[name].astype("float32")
    return table.set_axis(clean_column_names(table.columns), axis=1)


def call_readstat(path: Path, encoding: str | None, **options: Any) -> tuple[pd.DataFrame, Any]:
    """Read the file at ``path`` with pyreadstat, and return its raw table and its metadata.

    :param encoding: Applies only to a file that does not record its own encoding.
    :param options: Further keyword arguments of the pyreadstat function.
    """
    import pyreadstat

    file_format = READSTAT_FORMAT_BY_SUFFIX[path.suffix.lower()]
    read_file = getattr(pyreadstat, file_format.function_name)
    if file_format.package == "spss":
        options["user_missing"] = True
    if _has_declared_encoding(path):
        encoding = None
    try:
        return read_file(str(path), encoding=encoding, disable_datetime_conversion=True, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"The file is not a valid {path.suffix} file: {error}.") from error


def _has_declared_encoding(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".dta":
        with path.open("rb") as file:
            return UTF8_STATA_HEADER_PATTERN.match(file.read(64)) is not None
    return suffix != ".xpt"
