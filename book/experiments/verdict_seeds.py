"""Record the replacement rule's outcome on each real portfolio for ten seeds.

    python book/experiments/verdict_seeds.py    # writes book/results/verdict_seeds.csv

The seed determines the folds, splits and refits. If a study defines ``incumbent``, the scorecard is
evaluated as a second champion. ``XAIHELPERS_DATA`` must be the directory of the public data sets.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

import xaihelpers as xh
from xaihelpers.cache import use_shared_cache
from xaihelpers.comparison.findings import compute_deep_shap_findings

BOOK_DIRECTORY = Path(__file__).parents[1]
RESULTS_PATH = BOOK_DIRECTORY / "results/verdict_seeds.csv"
STUDY_SOURCES: list[str | Path] = [
    "credit-data",
    "lending-club",
    "taiwan",
    *sorted(BOOK_DIRECTORY.glob("studies/*.yml")),
]
SEEDS = range(10)


def run_trials(source: str | Path, seeds: Iterable[int] = SEEDS) -> Iterator[dict[str, object]]:
    """Yield the outcome and estimates for each seed and champion of the study ``source``."""
    base_study = xh.load_study(source)
    # None selects the study's champion, which by default is the scorecard.
    incumbents = ["logistic_woe", None] if base_study.incumbent else [None]
    for seed in seeds:
        study = base_study.model_copy(update={"seed": seed})
        with use_shared_cache():
            deep_shap_findings = compute_deep_shap_findings(study)
            for incumbent in incumbents:
                verdict = xh.keep_or_replace(study, incumbent=incumbent)
                unmet_conditions = [f"{name} {verdict.states[name]}" for name in verdict.unmet]
                yield {
                    "portfolio": study.name,
                    "incumbent": verdict.names.incumbent,
                    "seed": seed,
                    "outcome": verdict.outcome,
                    "unmet": "; ".join(unmet_conditions),
                    "gain": verdict.auc_gain.value,
                    "low": verdict.auc_gain.low,
                    "high": verdict.auc_gain.high,
                    "saving": verdict.saving.value,
                    "deep_reasons_woe": deep_shap_findings["deep_reasons_woe"].value,
                }


def main() -> None:
    """Write ``RESULTS_PATH``, and print the outcome counts by portfolio and champion."""
    records: list[dict[str, object]] = []
    for source in STUDY_SOURCES:
        records.extend(run_trials(source))
    results = pd.DataFrame(records).round(5)
    results.to_csv(RESULTS_PATH, index=False)
    print(pd.crosstab([results.portfolio, results.incumbent], results.outcome))


if __name__ == "__main__":
    main()
