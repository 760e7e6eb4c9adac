from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaihelpers.stability.datasets import load_dataset
from xaihelpers.stability.protocol import ExperimentProtocol, generate_runs, run_experiment
from xaihelpers.stability.summary import QUANTITIES, summarize_experiment

RESULTS_DIRECTORY = Path(__file__).parents[2] / "book" / "results"


@pytest.mark.parametrize(("experiment", "is_refit"), [("stability", False), ("robustness", True)])
def test_generate_runs_fixes_test_rows_and_refits_only_for_robustness(
    make_data, experiment, is_refit
):
    X, y = make_data(5, rows=140)
    first_run, second_run = generate_runs(X, y, experiment, ExperimentProtocol(runs=2, trees=3))
    first_scorers, first_task, first_seed = first_run
    second_scorers, second_task, second_seed = second_run
    # Column 0 is continuous, so its values identify the rows.
    row_index_by_value = {value: row_index for row_index, value in enumerate(X[:, 0])}
    test_indices = [row_index_by_value[value] for value in first_task.rows[:, 0]]
    calibration_indices = [row_index_by_value[value] for value in first_task.calibration_rows[:, 0]]

    assert list(y[test_indices]) == [0] * 10 + [1] * 10
    assert len(calibration_indices) == 40
    assert set(test_indices).isdisjoint(calibration_indices)
    assert (first_seed, second_seed) == (0, 1)
    assert first_task.categorical_indices == [2, 3]
    np.testing.assert_array_equal(first_task.rows, second_task.rows)
    assert (first_task.calibration_rows != second_task.calibration_rows).any() == is_refit
    first_scores = first_scorers["random_forest"](X)
    second_scores = second_scorers["random_forest"](X)
    assert (first_scores != second_scores).any() == is_refit


def test_to_settings_stores_every_field_under_its_pinned_key():
    protocol = ExperimentProtocol(2, 3, 4, 5, 6, 7, 8)
    assert protocol.to_settings() == {
        "runs": 2,
        "seed": 3,
        "rows_per_class": 4,
        "trees": 5,
        "lime_samples": 6,
        "shap_background": 7,
        "shap_evaluations": 8,
    }
    assert len(protocol.to_settings()) == len(astuple(protocol))


def test_run_experiment_reproduces_recorded_variances(data_dir):
    attributions = run_experiment(*load_dataset("haberman"), "robustness", ExperimentProtocol())
    actual = summarize_experiment({("haberman", "robustness"): attributions})
    recorded_table = pd.read_csv(RESULTS_DIRECTORY / "experiment.csv")
    expected = recorded_table.query("dataset == 'haberman' and experiment == 'robustness'")
    # Every run is seeded, so only rounding may differ: the CSV file has 9 significant digits, and
    # XGBoost's float32 scores have 7. Other seeds would change each variance by about 10%.
    columns = list(QUANTITIES)
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=1e-5)
