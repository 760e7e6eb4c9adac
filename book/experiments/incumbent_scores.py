"""Apply the replacement rule to synthetic champion scores of each strength, scale and direction.

    python book/experiments/incumbent_scores.py    # writes book/results/incumbent_scores.csv

The strong score is the simulator's true PD, which depends on a latent variable that no feature
contains. The weak score adds Gaussian noise to its log-odds. The challenger is the monotone
network.
"""

import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import xaihelpers as xh
from xaihelpers.cache import use_shared_cache


class ScoreScale(NamedTuple):
    """The study file's value of ``incumbent.higher``, and the conversion from log-odds."""

    higher: str
    from_log_odds: Callable[[pd.Series], pd.Series]


RESULTS_PATH = Path(__file__).parents[1] / "results/incumbent_scores.csv"
ROW_COUNT = 10_000
SEEDS = range(3)
NOISE_STANDARD_DEVIATIONS = {"strong": 0, "weak": 2}
SCORE_SCALES = {
    "probability": ScoreScale("riskier", expit),
    "points": ScoreScale("safer", lambda log_odds: (500 - 29 * log_odds).round()),
    "odds of repaying, in millions": ScoreScale("safer", lambda log_odds: 1e6 * np.exp(-log_odds)),
    "twenty grades": ScoreScale("riskier", lambda log_odds: pd.qcut(log_odds, 20, labels=False)),
}
STUDY_TEMPLATE = """\
version: 1
data:
  file: loans.parquet
target: default
bad: 1
incumbent:
  column: score
  higher: {higher}
features:
  age:
  monthly_inst_to_income:
  credit_utilisation:
  worst_arrears_l3m:
  regular_income_flg:
"""


def run_trial(directory: Path, seed: int, strength: str, scale_name: str) -> dict[str, object]:
    """Write a simulated study to ``directory``, and return its outcome and AUC gain.

    :param strength: A key of ``NOISE_STANDARD_DEVIATIONS``.
    :param scale_name: A key of ``SCORE_SCALES``.
    """
    scale = SCORE_SCALES[scale_name]
    loans = xh.simulate(ROW_COUNT, seed)
    rng = np.random.default_rng([1, seed])
    noise = rng.normal(0, NOISE_STANDARD_DEVIATIONS[strength], ROW_COUNT)
    scores = scale.from_log_odds(logit(loans.true_risk) + noise)
    loans.assign(score=scores).to_parquet(directory / "loans.parquet")
    study_path = directory / "study.yml"
    study_path.write_text(STUDY_TEMPLATE.format(higher=scale.higher), encoding="utf-8")
    verdict = xh.keep_or_replace(xh.load_study(study_path))
    return {
        "seed": seed,
        "score": strength,
        "scale": scale_name,
        "higher": scale.higher,
        "outcome": verdict.outcome,
        "gain": verdict.auc_gain.value,
    }


def main() -> None:
    """Write ``RESULTS_PATH``, and print the outcome counts by score strength."""
    records = []
    with tempfile.TemporaryDirectory() as directory, use_shared_cache():
        for seed, strength, scale_name in product(SEEDS, NOISE_STANDARD_DEVIATIONS, SCORE_SCALES):
            records.append(run_trial(Path(directory), seed, strength, scale_name))
    results = pd.DataFrame(records)
    results.round(4).to_csv(RESULTS_PATH, index=False)
    print(pd.crosstab(results.score, results.outcome))


if __name__ == "__main__":
    main()
