import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh

PROTECTED_STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: bad
bad: 1
features: {noise: {}, height: {}}
protected:
  sex: {values: {1: woman, 2: man}}
  age: {kind: numeric, special_codes: {-1: withheld}}
"""


@pytest.fixture(scope="session")
def protected_study(tmp_path_factory):
    """A synthetic study with protected attributes, in which `height` is a proxy for `sex`."""
    directory = tmp_path_factory.mktemp("fairness")
    rng = np.random.default_rng(0)
    sex = rng.integers(1, 3, 3000)
    columns = {
        "bad": rng.integers(0, 2, 3000),
        "sex": sex,
        "age": np.r_[np.full(100, np.nan), np.full(100, -1), np.tile(np.arange(21, 61), 70)],
        "noise": rng.normal(size=3000),
        "height": rng.normal(sex),
    }
    pd.DataFrame(columns).to_csv(directory / "loans.csv", index=False)
    (directory / "study.yml").write_text(PROTECTED_STUDY_YAML)
    return xh.load_study(directory / "study.yml")
