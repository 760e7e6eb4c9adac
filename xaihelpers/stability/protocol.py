"""The stability and robustness protocol of Löfström, Löfström, Johansson and Sönströd (2024)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from xaihelpers.errors import InputError
from xaihelpers.stability.explainers import Attributions, Task, run_explainers
from xaihelpers.stability.scorers import Scorer, TreeScorer

# These names are stored in experiment directories, as part of each unit's file name.
EXPERIMENTS = ("stability", "robustness")
MAX_CATEGORICAL_VALUES = 9


@dataclass(frozen=True)
class ExperimentProtocol:
    """The parameters of an experiment. The defaults are those of the published protocol.

    ``seed`` selects the test rows, and the single split and fit of the stability experiment. The
    zero-based run index seeds the explainers and, in the robustness experiment, the split and fit.
    """

    runs: int = 30
    seed: int = 42
    rows_per_class: int = 10
    trees: int = 100
    lime_samples: int = Task.lime_samples
    shap_background: int = Task.shap_background
    shap_evaluations: int = Task.shap_evaluations

    def __post_init__(self) -> None:
        if self.runs < 2:
            raise InputError(f"runs must be at least 2 to compute a variance, got {self.runs}.")

    def to_settings(self) -> dict[str, int]:
        """Return the parameters as a dictionary, whose keys are part of the unit file format."""
        return {
            "runs": self.runs,
            "seed": self.seed,
            "rows_per_class": self.rows_per_class,
            "trees": self.trees,
            "lime_samples": self.lime_samples,
            "shap_background": self.shap_background,
            "shap_evaluations": self.shap_evaluations,
        }


def find_categorical_columns(X: np.ndarray) -> list[int]:
    """Return the indices of the columns of ``X`` that have fewer than 10 distinct values."""
    return [
        column_index
        for column_index, column in enumerate(X.T)
        if len(np.unique(column)) <= MAX_CATEGORICAL_VALUES
    ]


def prepare_dataset(
    X: np.ndarray, y: np.ndarray, protocol: ExperimentProtocol, seed: int
) -> tuple[dict[str, Scorer], Task]:
    """Split ``X`` and ``y``, fit both models, and return their scorers and the task.

    The test rows are held out, and the other rows are split 2:1 into training and calibration.

    :param seed: The random state of the split and of both models.
    """
    rng = np.random.RandomState(protocol.seed)
    test_indices = np.concatenate(
        [
            rng.choice(np.flatnonzero(y == label), size=protocol.rows_per_class, replace=False)
            for label in (0, 1)
        ]
    )
    remaining_indices = np.setdiff1d(np.arange(len(y)), test_indices)
    train_indices, calibration_indices = train_test_split(
        remaining_indices, test_size=1 / 3, random_state=seed
    )
    # The keys are stored in experiment directories, as part of each array's name.
    models = {
        "boosted_trees": XGBClassifier(n_estimators=protocol.trees, random_state=seed, n_jobs=1),
        "random_forest": RandomForestClassifier(n_estimators=protocol.trees, random_state=seed),
    }
    scorers: dict[str, Scorer] = {}
    for name, model in models.items():
        model.fit(X[train_indices], y[train_indices])
        scorers[name] = TreeScorer(model)
    task = Task(
        rows=X[test_indices],
        calibration_rows=X[calibration_indices],
        calibration_target=y[calibration_indices],
        categorical_indices=find_categorical_columns(X),
        lime_samples=protocol.lime_samples,
        shap_background=protocol.shap_background,
        shap_evaluations=protocol.shap_evaluations,
    )
    return scorers, task


def generate_runs(
    X: np.ndarray, y: np.ndarray, experiment: str, protocol: ExperimentProtocol
) -> Iterator[tuple[dict[str, Scorer], Task, int]]:
    """Yield the scorers, the task and the explainers' seed for each run of ``experiment``."""
    if experiment == "stability":
        scorers, task = prepare_dataset(X, y, protocol, protocol.seed)
        for run_index in range(protocol.runs):
            yield scorers, task, run_index
    else:
        for run_index in range(protocol.runs):
            scorers, task = prepare_dataset(X, y, protocol, run_index)
            yield scorers, task, run_index


def run_experiment(
    X: np.ndarray, y: np.ndarray, experiment: str, protocol: ExperimentProtocol
) -> Attributions:
    """Run ``experiment`` on ``X`` and ``y``, and return attributions by ``(model, explainer)``.

    Each array has shape (runs, rows, features).
    """
    results = [
        run_explainers(scorers, task, seed)
        for scorers, task, seed in generate_runs(X, y, experiment, protocol)
    ]
    return {key: np.array([result[key] for result in results]) for key in results[0]}
