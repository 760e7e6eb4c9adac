from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from xaihelpers.cli.commands.init import init_study
from xaihelpers.data.study import Study, load_study


class InitResult(NamedTuple):
    study: Study
    summary: str
    study_yaml: str


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def loans(rng):
    """A table of 900 rows with the features `income` and `arrears` and the target `bad`."""
    target = (rng.random(900) < 0.25).astype(int)
    income = rng.normal(3000 - 500 * target, 700).round(2)
    arrears = rng.poisson(0.4 + target)
    return pd.DataFrame({"income": income, "arrears": arrears, "bad": target})


@pytest.fixture
def init_runner(tmp_path):
    """A function that runs `init_study` in `tmp_path` and returns an `InitResult`."""

    def run_init(table=None, file_name="loans.csv", bad="1", **options):
        """Write `table` to `file_name` unless it is None, then draft and load study.yml."""
        if table is not None:
            table.to_csv(tmp_path / file_name, index=False)
        study_path = tmp_path / "study.yml"
        study_path.unlink(missing_ok=True)
        summary = init_study(tmp_path / file_name, "bad", bad, out=study_path, **options)
        return InitResult(load_study(study_path), summary, study_path.read_text(encoding="utf-8"))

    return run_init
