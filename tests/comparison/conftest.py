import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import xaihelpers as xh

BASE_STUDY_YAML = """\
version: 1
data: {file: loans.csv}
target: bad
bad: 1
features: {a: {direction: higher_risk}, b: {}, c: {}, d: {}}
"""


@pytest.fixture
def study_factory(tmp_path):
    """A function that writes and loads a synthetic study in `tmp_path`."""

    def make_study(compute_logit, extra_yaml="", row_count=3000, transform=None, **extra_columns):
        """Return a study with the standard normal features a to d. `latent` is not a feature.

        :param compute_logit: Maps the table to the true log-odds of default.
        :param extra_yaml: Lines to append to the study file.
        :param transform: Applied to the table before it is written.
        :param extra_columns: Passed to `DataFrame.assign`.
        """
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.normal(size=(row_count, 5)), columns=[*"abcd", "latent"])
        table["bad"] = (rng.random(row_count) < expit(compute_logit(table))).astype(int)
        table = table.assign(**extra_columns)
        if transform is not None:
            table = transform(table)
        table.to_csv(tmp_path / "loans.csv", index=False)
        (tmp_path / "study.yml").write_text(BASE_STUDY_YAML + extra_yaml)
        return xh.load_study(tmp_path / "study.yml")

    return make_study
