"""Record each model's robustness to undersampling, near-duplicates and a high-cardinality feature.

    python book/experiments/sample_checks.py [sampled_down near_copies leakage random_code]

This writes book/results/models_NAME.csv for each named experiment, or for all. It requires
``XAIHELPERS_DATA``.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.pipeline import Pipeline

import xaihelpers as xh
from xaihelpers.cache import use_shared_cache
from xaihelpers.data.schema import Feature
from xaihelpers.data.splits import FOLD_COUNT

BOOK_DIRECTORY = Path(__file__).parents[1]
RESULTS_DIRECTORY = BOOK_DIRECTORY / "results"
UNDERSAMPLING_FACTOR = 10
COPY_COUNT = 4
LEAKAGE_LOAN_COUNT = 900
LEAKAGE_COPY_COUNT = 5
CATEGORY_COUNT = 200
PREDICTIVE_CATEGORY_COUNT = 10
# The seeds of the high-cardinality experiment, by effect size in log-odds.
SEEDS_BY_EFFECT = {0: range(10), 2: range(3)}


def fit_all_models(study: xh.Study, train: xh.Loans) -> dict[str, Pipeline]:
    """Fit every registered model on ``train``, and return the models by name."""
    with use_shared_cache():
        return {name: xh.fit(xh.make_model(name, study), train) for name in xh.MODEL_LABELS}


def undersample_non_defaults(loans: xh.Loans) -> xh.Loans:
    """Return every default and every tenth non-default. The latter have a sample weight of 10."""
    is_default = loans.y == 1
    is_sampled = (~is_default).cumsum() % UNDERSAMPLING_FACTOR == 0
    sample = loans.take((is_default | is_sampled).to_numpy())
    weights = sample.y.map({0: float(UNDERSAMPLING_FACTOR), 1: 1.0})
    return replace(sample, weights=weights)


def run_undersampling_trials() -> Iterator[dict[str, object]]:
    """Yield each model's calibration and decline rate after undersampling the training set.

    The test set is not undersampled.
    """
    for source in ("simulated:100000", "taiwan"):
        study = xh.load_study(source)
        train, _, test = study.split()
        full_models = fit_all_models(study, train)
        undersampled_models = fit_all_models(study, undersample_non_defaults(train))
        for name, full_model in full_models.items():
            undersampled_model = undersampled_models[name]
            full_pds = xh.risk(full_model, test.X)
            undersampled_pds = xh.risk(undersampled_model, test.X)
            yield {
                "study": source,
                "model": name,
                "mean_risk_over_true_rate": undersampled_pds.mean() / test.default_rate,
                "declined_unsampled": (full_pds > xh.cutoff(full_model, study)).mean(),
                "declined": (undersampled_pds > xh.cutoff(undersampled_model, study)).mean(),
            }


def create_near_duplicates(loans: xh.Loans, study: xh.Study, copy_count: int) -> xh.Loans:
    """Repeat each loan ``copy_count`` times under one borrower ID.

    Numeric features with more than 50 distinct values get 1% multiplicative Gaussian noise.
    """
    repeated_indices = np.repeat(np.arange(len(loans)), copy_count)
    borrowers = loans.places if loans.borrowers is None else loans.borrowers
    copies = replace(loans, borrowers=borrowers).take(repeated_indices)
    X = copies.X.copy()
    rng = np.random.default_rng(0)
    for name, feature in study.features.items():
        if feature.kind == "numeric" and X[name].nunique() > 50:
            X[name] *= rng.normal(1, 0.01, len(X))
    return replace(copies, X=X)


def run_near_duplicate_trials() -> Iterator[dict[str, object]]:
    """Yield each model's test AUC and confidence interval width, with and without duplicates."""
    for source in ("credit-data", BOOK_DIRECTORY / "studies/hmeq.yml"):
        study = xh.load_study(source)
        original_train, _, original_test = study.split()
        duplicated_train = create_near_duplicates(original_train, study, COPY_COUNT)
        duplicated_test = create_near_duplicates(original_test, study, COPY_COUNT)
        for copy_count, train, test in (
            (1, original_train, original_test),
            (COPY_COUNT, duplicated_train, duplicated_test),
        ):
            for name, model in fit_all_models(study, train).items():
                auc = xh.measure(test, xh.risk(model, test.X).to_numpy())
                yield {
                    "study": study.name,
                    "model": name,
                    "copies": copy_count,
                    "auc": auc.value,
                    "width": auc.high - auc.low,
                }


def load_without_borrowers(loans: xh.Loans, study: xh.Study) -> xh.Study:
    """Write the features and outcomes of ``loans`` to a file with no ID, and load it as a study."""
    content = study.model_dump(mode="json", include={"version", "features"}, exclude_defaults=True)
    content |= {"data": {"file": "loans.parquet"}, "target": "default", "bad": 1}
    table = loans.X.assign(default=loans.y.to_numpy())
    with TemporaryDirectory() as directory:
        table.to_parquet(Path(directory, "loans.parquet"), index=False)
        study_path = Path(directory, "study.yml")
        study_path.write_text(json.dumps(content), encoding="utf-8")
        return xh.load_study(study_path)


def cross_validate_auc(study: xh.Study, borrowers: pd.Series | None) -> pd.Series:
    """Return each model's mean AUC over folds that are grouped by ``borrowers``."""
    loans = replace(study.loans, borrowers=borrowers).in_order()
    fold_indices = loans.folds(FOLD_COUNT, study.seed)
    fold_aucs = []
    for fold in range(FOLD_COUNT):
        models = fit_all_models(study, loans.take(fold_indices != fold))
        test = loans.take(fold_indices == fold)
        fold_aucs.append(
            {name: xh.measure(test, xh.risk(model, test.X)).value for name, model in models.items()}
        )
    return pd.DataFrame(fold_aucs).mean()


def run_leakage_trials() -> Iterator[dict[str, object]]:
    """Yield each model's cross-validated AUC on near-duplicates, with three groupings of them."""
    source_study = xh.load_study("credit-data")
    originals = source_study.loans.sample(LEAKAGE_LOAN_COUNT)
    copies = create_near_duplicates(originals, source_study, LEAKAGE_COPY_COUNT)
    study = load_without_borrowers(copies, source_study)
    true_groups = pd.Series(np.asarray(copies.borrowers))
    ungrouped_aucs = cross_validate_auc(study, borrowers=None)
    detected_aucs = cross_validate_auc(study, study.loans.borrowers)
    true_aucs = cross_validate_auc(study, true_groups)
    for name in xh.MODEL_LABELS:
        yield {
            "model": name,
            "detected_group_count": study.near_duplicates.group_count,
            "auc_ungrouped": ungrouped_aucs[name],
            "auc_detected_groups": detected_aucs[name],
            "auc_true_groups": true_aucs[name],
        }


def add_random_categories(loans: xh.Loans, seed: int, effect: float) -> xh.Loans:
    """Return ``loans`` with a uniformly random categorical column, ``code``.

    In ``PREDICTIVE_CATEGORY_COUNT`` of its ``CATEGORY_COUNT`` categories, non-defaults are
    relabelled at random, so that the log-odds of the default rate increase by ``effect``.
    """
    loans = loans.in_order()
    rng = np.random.default_rng(seed)
    categories = rng.integers(CATEGORY_COUNT, size=len(loans))
    base_rate = loans.default_rate
    increased_rate = expit(logit(base_rate) + effect)
    flip_probability = (increased_rate - base_rate) / (1 - base_rate)
    is_predictive = categories < PREDICTIVE_CATEGORY_COUNT
    is_flipped = is_predictive & (rng.random(len(loans)) < flip_probability)
    X = loans.X.assign(code=pd.Categorical(categories.astype(str)))
    return replace(loans, X=X, y=loans.y.mask(is_flipped, 1))


def run_high_cardinality_trials() -> Iterator[dict[str, object]]:
    """Yield each model's AUC gain from ``code``, and the proportion of PDs that depend on it."""
    study = xh.load_study("credit-data")
    extended_features = study.features | {"code": Feature(kind="categorical", label="Code")}
    for effect, seeds in SEEDS_BY_EFFECT.items():
        for seed in seeds:
            loans = add_random_categories(study.loans, seed, effect)
            baseline_study = study.model_copy(update={"loans": loans})
            extended_study = baseline_study.model_copy(update={"features": extended_features})
            train, _, test = extended_study.split()
            X_permuted = test.X.assign(code=np.roll(test.X.code, 1))
            baseline_models = fit_all_models(baseline_study, train)
            for name, model in fit_all_models(extended_study, train).items():
                pds = xh.risk(model, test.X)
                baseline_pds = xh.risk(baseline_models[name], test.X)
                pd_changes = pds - xh.risk(model, X_permuted)
                yield {
                    "effect": effect,
                    "seed": seed,
                    "model": name,
                    "auc_gain": xh.difference(test, pds, baseline_pds).value,
                    # A feature that changes no PD has a Shapley value of 0, so it is no reason.
                    "share_moved_by_code": (pd_changes.abs() > 1e-12).mean(),
                }


EXPERIMENTS = {
    "sampled_down": run_undersampling_trials,
    "near_copies": run_near_duplicate_trials,
    "leakage": run_leakage_trials,
    "random_code": run_high_cardinality_trials,
}


def main() -> None:
    """Write and print the results of the experiments named on the command line, or of all."""
    for name in sys.argv[1:] or EXPERIMENTS:
        results = pd.DataFrame(EXPERIMENTS[name]()).round(4)
        results.to_csv(RESULTS_DIRECTORY / f"models_{name}.csv", index=False)
        print(results.to_string())


if __name__ == "__main__":
    main()
