import ctypes
import datetime
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from xaihelpers.io.metadata import ColumnMetadata, read_file_metadata
from xaihelpers.io.notes import ParsingLog
from xaihelpers.io.tables import read_table

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
SAS_DAY = (datetime.date(2020, 7, 8) - datetime.date(1960, 1, 1)).days
SPSS_SECOND = (datetime.date(2020, 7, 8) - datetime.date(1582, 10, 14)).total_seconds()
READSTAT_TYPE_STRING = 0
READSTAT_TYPE_DOUBLE = 5


def write_sas7bdat(table, path, labels, formats):
    """Write ``table`` with the C writer that pyreadstat bundles but does not wrap."""
    library = ctypes.CDLL(pyreadstat._readstat_writer.__file__)
    library.readstat_writer_init.restype = ctypes.c_void_p
    library.readstat_add_variable.restype = ctypes.c_void_p
    chunks = []

    @ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
    def collect_chunk(address, length, context):
        chunks.append(ctypes.string_at(address, length))
        return length

    writer = ctypes.c_void_p(library.readstat_writer_init())
    library.readstat_set_data_writer(writer, collect_chunk)
    variables = []
    for name, column in table.items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        stored_type = READSTAT_TYPE_DOUBLE if is_numeric else READSTAT_TYPE_STRING
        width = ctypes.c_size_t(8 if is_numeric else 32)
        variable = ctypes.c_void_p(
            library.readstat_add_variable(writer, name.encode(), stored_type, width)
        )
        library.readstat_variable_set_label(variable, labels.get(name, "").encode())
        library.readstat_variable_set_format(variable, formats.get(name, "").encode())
        variables.append(variable)

    assert library.readstat_begin_writing_sas7bdat(writer, None, ctypes.c_long(len(table))) == 0
    for row in table.itertuples(index=False):
        assert library.readstat_begin_row(writer) == 0
        for variable, value in zip(variables, row, strict=True):
            if isinstance(value, str):
                library.readstat_insert_string_value(writer, variable, value.encode())
            elif np.isnan(value):
                library.readstat_insert_tagged_missing_value(writer, variable, ctypes.c_char(b"A"))
            else:
                library.readstat_insert_double_value(writer, variable, ctypes.c_double(value))
        assert library.readstat_end_row(writer) == 0
    assert library.readstat_end_writing(writer) == 0
    library.readstat_writer_free(writer)
    path.write_bytes(b"".join(chunks))


@pytest.mark.skipif(sys.platform == "win32", reason="The Windows build does not export ReadStat.")
def test_sas7bdat_file_loads_with_its_dates_labels_and_encoding(study_loader, loans, tmp_path):
    loans.loc[0, "rate"] = np.nan
    dates = pd.to_datetime(loans.applied)
    seconds = (dates - pd.Timestamp("1960-01-01")).dt.total_seconds()
    path = tmp_path / "loans.sas7bdat"
    write_sas7bdat(
        loans.assign(applied=seconds), path, {"rate": "Interest rate"}, {"applied": "DTDATE9."}
    )
    study = study_loader(file=path.name, data_yaml="encoding: cp1252")
    pd.testing.assert_frame_equal(
        study.loans.X.astype({"job": str}), loans[["amount", "rate", "job"]]
    )
    assert study.loans.dates.tolist() == dates.tolist()
    assert read_file_metadata(path, None)["rate"].label == "Interest rate"


@pytest.mark.parametrize(
    ("suffix", "display_format", "stored_value", "expected"),
    [
        ("dta", "%td", SAS_DAY, "2020-07-08"),
        ("dta", "%tdnn/dd/CCYY", SAS_DAY, "2020-07-08"),
        ("dta", "%-dD_m_Y", -1, "1959-12-31"),
        ("dta", "%tcDDmonCCYY_HH:MM", SAS_DAY * 86_400_000 + 60_000, "2020-07-08 00:01"),
        ("dta", "%tw", 60 * 52 + 51, "2020-12-23"),
        ("dta", "%tw", 61 * 52, "2021-01-01"),
        ("dta", "%tmMon_CCYY", 726, "2020-07-01"),
        ("dta", "%tq", 243, "2020-10-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%ty", 2020, "2020-01-01"),
        ("xpt", "MONYY7.", SAS_DAY, "2020-07-08"),
        ("xpt", "E8601DA10.", SAS_DAY, "2020-07-08"),
        ("xpt", "YYMMDDN8.", 2_936_549, "9999-12-31"),
        ("xpt", "DTDATE9.", SAS_DAY * 86_400, "2020-07-08"),
        ("xpt", "NLDATM19.", SAS_DAY * 86_400 + 3_600, "2020-07-08 01:00"),
        ("xpt", "DATETIME22.3", SAS_DAY * 86_400, "2020-07-08"),
        ("sav", "MOYR8", SPSS_SECOND, "2020-07-08"),
        ("sav", "QYR8", SPSS_SECOND, "2020-07-08"),
        ("sav", "ADATE10", SPSS_SECOND, "2020-07-08"),
    ],
)
def test_dates_are_decoded_by_display_format_and_epoch(
    tmp_path, suffix, display_format, stored_value, expected
):
    path = tmp_path / f"loans.{suffix}"
    table = pd.DataFrame({"applied": [stored_value, np.nan], "amount": [stored_value, 1.0]})
    WRITERS[suffix](table, str(path), variable_format={"applied": display_format})
    result = read_table(path)
    assert result.applied.tolist() == [pd.Timestamp(expected), pd.NaT]
    assert result.amount.tolist() == [stored_value, 1]


def test_out_of_range_date_is_parsed_as_missing_and_logged(tmp_path):
    table = pd.DataFrame({"applied": [SAS_DAY, 2e9, 1e30]})
    WRITERS["dta"](table, str(tmp_path / "loans.dta"), variable_format={"applied": "%td"})
    log = ParsingLog()
    assert read_table(tmp_path / "loans.dta", log=log).applied.count() == 1
    assert log.format_messages() == [
        "A date outside the years 1 to 9999 was read as missing: 2 values in 'applied'."
    ]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_encoding_argument_does_not_override_declared_encoding(tmp_path, suffix):
    path = tmp_path / f"loans.{suffix}"
    WRITERS[suffix](pd.DataFrame({"job": ["Café"]}), str(path), column_labels=["Métier"])
    assert read_table(path, encoding="cp1252").job[0] == "Café"
    assert read_file_metadata(path, "cp1252")["job"].label == "Métier"


@pytest.mark.parametrize("version", [114, 117])
def test_encoding_argument_applies_to_stata_file_without_declared_encoding(tmp_path, version):
    stored_text = "Да".encode("cp1251").decode("latin-1")
    pd.DataFrame({"job": [stored_text]}).to_stata(tmp_path / "loans.dta", version=version)
    assert read_table(tmp_path / "loans.dta", encoding="cp1251").job[0] == "Да"


def test_spss_metadata_lists_labels_and_user_missing_codes(tmp_path):
    path = tmp_path / "loans.sav"
    WRITERS["sav"](
        pd.DataFrame({"V1": [5, 99, 995], "V2": ["a", "x", "b"]}),
        str(path),
        column_labels={"V1": "Months"},
        variable_value_labels={"V1": {99: "Refused"}},
        missing_ranges={"V1": [99, {"lo": 990, "hi": 999}], "V2": ["x"]},
    )
    assert read_table(path).V1.tolist() == [5, 99, 995]
    metadata = read_file_metadata(path, None, expected_names=["v2"])
    assert metadata["V1"].label == "Months"
    assert metadata["V1"].value_labels == {"99": "Refused"}
    assert metadata["V1"].missing_codes == {99: "Refused", 995: "code 995"}
    assert metadata["v2"] == ColumnMetadata(missing_strings=["x"])
    assert read_file_metadata(tmp_path / "loans.csv", None) == {}
