"""Backward compatibility with programs and study files written for release 0.1.0.

Its experiment directories are tested in ``tests/stability``.
"""

import shutil
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd

import xaihelpers as xh

FIXTURE_DIRECTORY = Path(__file__).parent


def test_all_documented_0_1_names_are_importable():
    names = (FIXTURE_DIRECTORY / "names_0.1.0.txt").read_text().split()
    assert len(names) == 87
    for name in names:
        assert attrgetter(name)(xh) is not None, name


def test_format_1_study_with_all_keys_loads(tmp_path):
    rng = np.random.default_rng(0)
    row_count = 400
    debt = rng.integers(0, 900, row_count)
    is_default = rng.random(row_count) < debt / 1200
    loans = {
        "loan": np.arange(row_count),
        "applied": pd.date_range("2024-01-01", periods=row_count).strftime("%d/%m/%Y"),
        "status": np.where(is_default, rng.choice(["late", "written off"], row_count), "paid"),
        "sex": rng.integers(1, 3, row_count),
        "age": rng.integers(18, 80, row_count),
        "debt": ["refused", -9, *debt[2:]],
        "income": rng.integers(-1, 50, row_count),
        "job": rng.choice(["a", "b"], row_count),
        "branch": 1,
    }
    pd.DataFrame(loans).to_csv(tmp_path / "loans.csv", index=False)
    study = xh.load_study(shutil.copy(FIXTURE_DIRECTORY / "study_format_1.yml", tmp_path))

    assert (study.name, study.seed, study.cost_ratio) == ("Made-up loans", 3, 2)
    assert study.loans.y.tolist() == is_default.tolist()
    assert study.loans.dates.iloc[1] == pd.Timestamp("2024-01-02")
    assert (list(study.protected), list(study.left_out)) == (["sex", "age"], ["branch"])
    feature = study.features["debt"]
    assert [feature.describe(value) for value in study.loans.X.debt[:2]] == ["missing", "no record"]
    assert (feature.edges, feature.change.max) == ([300, 600], 900)
    scorecard = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]
    assert list(scorecard["encode"].bins_["debt"].edges) == [300, 600]
