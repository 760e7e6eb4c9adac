"""Checks of the committed results of the stability experiment."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from xaihelpers.stability.datasets import DATASETS
from xaihelpers.stability.protocol import ExperimentProtocol
from xaihelpers.stability.summary import QUANTITIES

RESULTS_DIRECTORY = Path(__file__).parents[2] / "book" / "results"


def test_recorded_settings_match_default_protocol():
    metadata = json.loads((RESULTS_DIRECTORY / "experiment.json").read_text())
    assert ExperimentProtocol().to_settings().items() <= metadata["settings"].items()


def test_recorded_table_has_finite_variances_for_every_dataset():
    table = pd.read_csv(RESULTS_DIRECTORY / "experiment.csv")
    assert table.groupby("dataset").size().to_dict() == dict.fromkeys(DATASETS, 4)
    assert np.isfinite(table[list(QUANTITIES)]).all(axis=None)
