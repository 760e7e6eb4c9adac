import datetime

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def dates(rng):
    """900 random dates from 2020 to 2022."""
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1096, 900), "D")


def test_columns_derived_from_application_date_are_excluded(loans, init_runner, dates, rng):
    date_proxies = {
        "yr": dates.year,
        "period": dates.year * 12 + dates.month,
        "half": [f"H{date.month // 7 + 1} of {date.year}" for date in dates],
    }
    features = {"year": rng.integers(2005, 2020, len(loans)), "month": dates.month}
    study = init_runner(loans.assign(app_date=dates, **date_proxies, **features)).study
    assert study.date == "app_date"
    assert study.left_out.keys() == date_proxies.keys()


@pytest.mark.parametrize("name", ["application_year", "IssueYr", "vintage", "Year"])
def test_year_column_is_fallback_application_date(loans, init_runner, dates, name):
    loans[name] = dates.year
    loans["year_built"] = dates.year - np.arange(len(loans)) % 30
    study = init_runner(loans).study
    assert study.date == name
    assert list(study.features)[-1] == "year_built"
    assert study.loans.dates.dt.year.tolist() == dates.year.tolist()


def test_year_column_is_inferred_as_feature_if_table_has_vehicle_make_column(
    loans, init_runner, dates
):
    table = loans.assign(year=dates.year, make=np.resize(["a", "b"], len(loans)))
    assert "year" in init_runner(table).study.features


def test_sas_day_offsets_with_missing_value_are_parsed_as_dates(loans, init_runner, dates):
    day_offsets = (dates - pd.Timestamp("1960-01-01")).days.astype(str)
    table = loans.assign(application_date=[".", *day_offsets[1:]], paid_to_date=day_offsets)
    study = init_runner(table).study
    assert study.loans.dates[1:].tolist() == dates[1:].tolist()
    assert "a date" not in study.left_out.get("paid_to_date", "")


@pytest.mark.parametrize("active_label", ["current", ""])
def test_until_excludes_immature_months(loans, init_runner, dates, rng, active_label):
    is_active = (dates.year == 2022) & (loans.bad == 0) & (rng.random(len(loans)) < 0.8)
    labels = loans.bad.astype(str).mask(is_active, active_label)
    result = init_runner(loans.assign(app_date=dates, bad=labels), good="0")
    assert result.study.until == datetime.date(2021, 12, 31)
    assert result.study.neither == [active_label]
    assert result.study.loans.default_rate == loans.bad[dates.year < 2022].mean()
    assert "From January 2022" in result.summary


def test_until_is_unset_if_targets_are_missing_at_random(loans, init_runner, dates, rng):
    for _ in range(5):
        labels = loans.bad.astype(str).mask(rng.random(len(loans)) < 0.2, "unclear")
        study = init_runner(loans.assign(app_date=dates, bad=labels), good="0").study
        assert study.until is None


def test_summary_reports_high_fraction_of_missing_targets_without_dates(loans, init_runner):
    labels = loans.bad.astype(str).mask(loans.index < 450, "current")
    result = init_runner(loans.assign(bad=labels), good="0")
    assert "50% of the loans have no outcome" in result.summary


def test_spreadsheet_serial_dates_are_detected_regardless_of_column_name(
    loans, init_runner, dates, rng
):
    loans["x1"] = (dates - pd.Timestamp("1899-12-30")).days
    loans["x2"] = (pd.Timestamp("2024-01-01") - dates).days
    loans["salary"] = rng.integers(35_000, 50_000, len(loans))
    study = init_runner(loans).study
    assert study.loans.dates.tolist() == dates.tolist()
    assert list(study.features) == ["income", "arrears", "salary"]


def test_period_counters_are_excluded_but_loan_term_is_not(loans, init_runner, rng):
    counter_names = ["time", "months_since_origination"]
    for name in counter_names:
        loans[name] = rng.integers(1, 61, len(loans))
    loans["period"] = 6 * rng.integers(1, 20, len(loans))
    loans["months_since_arrears"] = rng.integers(1, 61, len(loans))
    assert list(init_runner(loans).study.left_out) == counter_names
