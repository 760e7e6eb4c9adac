import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


def compute_logit(table):
    return table.a


def test_scorecard_reasons_change_with_resampling_but_not_with_seed(study_factory):
    study = study_factory(lambda table: table.a + table.b)
    applicants = study.split().test.X
    assert not xh.reason_changes("logistic_woe", study, applicants, resample=False).any()
    assert xh.reason_changes("logistic_woe", study, applicants).any()


def test_split_by_date_holds_out_latest_20_percent_without_overlapping_dates(study_factory):
    dates = pd.Series(np.tile(pd.date_range("2020-01-01", periods=10), 300))
    study = study_factory(compute_logit, "date: day", day=dates.mask(dates.index < 50))
    train, test = xh.split_by_date(study)
    assert train.dates.max() < test.dates.min()
    assert len(train) == 2360
    assert len(test) == 590


def test_split_by_date_has_disjoint_borrowers(study_factory):
    study = study_factory(
        compute_logit,
        "date: day\nborrower: borrower_id",
        day=pd.date_range("2015-01-01", periods=3000),
        borrower_id=np.arange(3000) % 1500,
    )
    train, test = xh.split_by_date(study)
    assert len(train) == 1800
    assert len(test) == 600
    assert set(train.borrowers).isdisjoint(test.borrowers)


def test_split_by_date_accepts_two_dates_with_unequal_row_counts(study_factory):
    dates = ["2020-01-01"] * 1000 + ["2021-01-01"] * 2000
    train, test = xh.split_by_date(study_factory(compute_logit, "date: day", day=dates))
    assert len(train) == 1000
    assert len(test) == 2000


@pytest.mark.parametrize(
    ("extra_yaml", "dates"),
    [
        ("", None),
        ("date: day", "2020-01-01"),
        ("date: day", ["2020-01-01"] * 2990 + ["2021-01-01"] * 10),
    ],
    ids=["no_dates", "single_date", "test_period_too_small"],
)
def test_split_by_date_returns_none_without_two_usable_periods(study_factory, extra_yaml, dates):
    assert xh.split_by_date(study_factory(compute_logit, extra_yaml, day=dates)) is None
