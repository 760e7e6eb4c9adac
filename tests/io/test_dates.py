import pandas as pd
import pytest

from xaihelpers.errors import InputError
from xaihelpers.io.dates import parse_dates


def make_column(*values, dtype=None):
    return pd.Series(values, name="x", dtype=dtype)


def test_parse_dates_handles_quarters_missing_markers_and_epoch_formats():
    expected = [pd.Timestamp("2024-04-01")] * 2
    assert parse_dates(make_column("2024Q2", "Q2 2024")).tolist() == expected
    assert parse_dates(make_column("2024-04-01", ".", ".a", "0")).isna().sum() == 3
    assert parse_dates(make_column(19814, 19814), "days since 1970-01-01").tolist() == expected


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024-01-31T23:30:00-05:00", "2024-02-03 08:00"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/2024 5:00 PM", "2/3/2024"],
        ["31.01.2024", "3.2.2024"],
        ["2024/01/31", "2024/02/03"],
        ["31 Jan 2024", "3 Feb 2024"],
        ["January 31, 2024", "February 3, 2024"],
        ["31JAN2024:00:00:00", "03FEB2024:00:00:00"],
        [20240131, 20240203],
        [45322, 45325.5],
        [23406, 23409],
        [1706700000, 1706950000],
    ],
)
def test_parse_dates_infers_format(values):
    parsed = parse_dates(make_column(*values, None))
    assert parsed[:2].tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-03")]
    assert pd.isna(parsed[2])


@pytest.mark.parametrize("value", ["Dec-2015", "Dec-15", "2015-12", "201512", "12/2015"])
def test_parse_dates_maps_month_to_first_day(value):
    assert parse_dates(make_column(value))[0] == pd.Timestamp("2015-12-01")


def test_parse_dates_rejects_ambiguous_dates_and_invalid_formats():
    dates = make_column("01/02/2024", "01/03/2024")
    with pytest.raises(
        InputError, match=r"'x' contains '01/02/2024'.*February.*January.*date_format"
    ):
        parse_dates(dates)
    assert parse_dates(dates, "%d/%m/%Y").dt.month.tolist() == [2, 3]
    with pytest.raises(InputError, match="does not match the date_format '%Y'"):
        parse_dates(dates, "%Y")
    with pytest.raises(InputError, match="'%Q' is not a valid date_format"):
        parse_dates(dates, "%Q")
    with pytest.raises(InputError, match="'x' contains 'soon'"):
        parse_dates(make_column("2024-01-31", "soon"))
