"""Fixtures for tests that load a study from a small loan file."""

import numpy as np
import pandas as pd
import pytest

from xaihelpers.data.study import load_study

STUDY_TEMPLATE = """\
version: 1
data: {{file: {file}, {data_yaml}}}
target: status
{target_yaml}
id: id
date: applied
features:
  amount:
  rate:
  job: {{kind: categorical}}
{extra_yaml}"""


@pytest.fixture
def loans():
    """A valid table of 120 loans, of which 40 are defaults."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{index:03}" for index in range(120)],
            "applied": pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d"),
            "amount": rng.integers(200, 40_000, 120) / 4,
            "rate": rng.integers(20, 200, 120) / 10,
            "job": ["Sales", "Café owner", "None", "Sales"] * 30,
            "status": ["good", "good", "bad"] * 40,
        }
    )


@pytest.fixture
def study_loader(tmp_path):
    """A function that writes a loan file and a study file to ``tmp_path``, and loads the study.

    ``content`` is a DataFrame, a string or bytes, or ``None`` to use the existing ``file``.
    """

    def write_and_load_study(
        content=None, file="loans.csv", data_yaml="", target_yaml="bad: bad", extra_yaml=""
    ):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, lineterminator="\n")
        if isinstance(content, str):
            content = content.encode()
        if content is not None:
            (tmp_path / file).write_bytes(content)
        study_yaml = STUDY_TEMPLATE.format(
            file=file, data_yaml=data_yaml, target_yaml=target_yaml, extra_yaml=extra_yaml
        )
        (tmp_path / "study.yml").write_text(study_yaml, encoding="utf-8")
        return load_study(tmp_path / "study.yml")

    return write_and_load_study
