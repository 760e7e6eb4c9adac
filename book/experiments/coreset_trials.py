"""Measure the disclosure and the error of the coreset in a frozen monotone network.

    python book/experiments/coreset_trials.py

This writes coreset_trials.md in book/results. It takes a few minutes, and requires
``XAIHELPERS_DATA``.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from frozen_trials import format_markdown_table
from scipy.spatial.distance import cdist
from scipy.special import expit

import xaihelpers as xh
from xaihelpers.attribution.explain import build_explainer, compute_attributions
from xaihelpers.freezing import fit_development_model
from xaihelpers.models.adapter import adapt_model

BOOK_DIRECTORY = Path(__file__).parents[1]
STUDY_SOURCES: dict[str, str | Path] = {
    "credit-data": "credit-data",
    "lending-club": "lending-club",
    "Taiwan": "taiwan",
    "HMEQ": BOOK_DIRECTORY / "studies/hmeq.yml",
    "South German": BOOK_DIRECTORY / "studies/south_german.yml",
    "Lending Club 2007 to 2011": BOOK_DIRECTORY / "studies/lending_2007_2011.yml",
}
WIDE_FEATURE_COUNTS = (100, 300)
WIDE_ROW_COUNT = 10_000
FACTOR_COUNT = 10
# The run time of the exact values limits the applicants times the square of the feature count.
MAX_APPLICANTS = 200
APPLICANT_BUDGET = 1_000_000
MATCH_TOLERANCE = 1e-6
MAX_ERROR = 0.005


def write_wide_study(directory: Path, feature_count: int) -> Path:
    """Write a synthetic study of correlated log-normal features, which all affect the PD."""
    rng = np.random.default_rng(0)
    feature_indices = np.arange(feature_count)
    factors = rng.normal(size=(WIDE_ROW_COUNT, FACTOR_COUNT))
    noise = rng.normal(size=(WIDE_ROW_COUNT, feature_count))
    latent_values = 0.6 * factors[:, feature_indices % FACTOR_COUNT] + 0.8 * noise
    scores = latent_values @ rng.normal(size=feature_count)
    table = pd.DataFrame(1000 * np.exp(latent_values / 2)).round(2).add_prefix("x")
    is_missing = (rng.random(table.shape) < 0.05) & (feature_indices % 5 == 0)
    is_default = rng.random(WIDE_ROW_COUNT) < expit(1.5 * scores / scores.std() - 2)
    loans = pd.concat(
        [table.mask(is_missing), pd.Series(is_default, name="bad", dtype=int)], axis=1
    )

    study_path = directory / f"wide_{feature_count}.yml"
    loans.to_csv(study_path.with_suffix(".csv"), index=False)
    header = f"version: 1\ndata: {{file: {study_path.stem}.csv}}\ntarget: bad\nbad: 1\nfeatures:\n"
    feature_lines = [f"  {name}: {{kind: numeric}}\n" for name in table]
    study_path.write_text(header + "".join(feature_lines), encoding="utf-8")
    return study_path


def measure_coresets(label: str, study: xh.Study) -> Iterator[dict[str, str]]:
    """Yield the matches and errors of the stored rows, for each reference group."""
    loans = study.development_loans
    model = fit_development_model(study, "network_monotone")
    adapter = adapt_model(model)
    loan_inputs = adapter.encode(loans.X).to_numpy()
    declined = loans.X[xh.risk(model, loans.X) > xh.cutoff(model, study)]
    affordable_count = APPLICANT_BUDGET // len(study.features) ** 2
    applicant_count = min(len(declined), MAX_APPLICANTS, affordable_count)
    applicants = declined.sample(applicant_count, random_state=0)

    for reference in ("cutoff", "all"):
        background = xh.reference_applicants(model, study, reference, loans=loans)
        explainer = build_explainer(model, background)
        stored_rows = np.array(explainer.to_dict()["references"])
        distances = cdist(stored_rows, loan_inputs, "chebyshev").min(axis=1)
        values = explainer.compute_shapley_values(adapter.encode(applicants).to_numpy())
        expected = compute_attributions(model, applicants, background, method="exact").values
        error = np.abs(values - expected).sum() / np.abs(expected).sum()
        yield {
            "Portfolio": label,
            "Features": str(len(study.features)),
            "Reference": reference,
            "Loans in it": f"{len(background):,}",
            "Stored rows": str(len(stored_rows)),
            "Rows that match a loan": str(np.sum(distances < MATCH_TOLERANCE)),
            "Declined applicants": str(applicant_count),
            "Error": f"{error:.2%}",
            "Stated error": f"{explainer.error:.2%}",
            f"At most {MAX_ERROR:.1%}": "pass" if error <= MAX_ERROR else "fail",
        }


def run_trials() -> Iterator[dict[str, str]]:
    """Yield the results for the real portfolios, then for the synthetic wide ones."""
    for label, source in STUDY_SOURCES.items():
        yield from measure_coresets(label, xh.load_study(source))
    with TemporaryDirectory() as directory:
        for feature_count in WIDE_FEATURE_COUNTS:
            study_path = write_wide_study(Path(directory), feature_count)
            yield from measure_coresets("Synthetic", xh.load_study(study_path))


if __name__ == "__main__":
    table = format_markdown_table(list(run_trials()))
    (BOOK_DIRECTORY / "results/coreset_trials.md").write_text(table, encoding="utf-8")
