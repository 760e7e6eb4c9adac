"""Record the five-fold cross-validated AUC of every model and peer library on five portfolios.

    python book/experiments/five_folds.py [--peers] [--only NAME ...]

This updates book/results/five_folds.csv, and requires ``XAIHELPERS_DATA``. Fitting the peer
libraries' models takes minutes, so their rows are recomputed only with ``--peers``. Processes with
different ``--only`` portfolios can run concurrently. Near-duplicate loans are kept in one fold,
also in the peers' inner validation sets.
"""

import argparse
import fcntl
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import xaihelpers as xh
from xaihelpers.comparison.refits import split_folds

if TYPE_CHECKING:
    from optbinning import Scorecard

type Fold = tuple[xh.Loans, xh.Loans]  # (train, test)
type Predictor = Callable[[xh.Study, xh.Loans, pd.DataFrame], ArrayLike]

BOOK_DIRECTORY = Path(__file__).parents[1]
RESULTS_PATH = BOOK_DIRECTORY / "results/five_folds.csv"
STUDY_SOURCES: dict[str, str | Path] = {
    "Taiwan": "taiwan",
    "HMEQ": BOOK_DIRECTORY / "studies/hmeq.yml",
    "Consumer loans": "credit-data",
    "Lending Club": "lending-club",
    "South German": BOOK_DIRECTORY / "studies/south_german.yml",
}
EBM_BAG_COUNT = 4
# The training and validation fractions of each bag, which are the defaults of interpret.
EBM_BAG_SPLIT = (0.85, 0.15)
MONOTONE_CONSTRAINTS = {"higher_risk": 1, "lower_risk": -1}
LIGHTGBM_PARAMETERS = {
    "objective": "binary",
    "metric": "auc",
    "learning_rate": 0.05,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,
    "verbose": -1,
}


class Portfolio(NamedTuple):
    """A study with its cross-validation folds."""

    label: str
    study: xh.Study
    folds: list[Fold]


class FoldResult(NamedTuple):
    """One row of ``RESULTS_PATH``. ``seconds`` is the CPU time to fit and predict."""

    study: str
    model: str
    fold: int
    auc: float
    seconds: float


def load_portfolio(label: str, seed: int = 0) -> Portfolio:
    """Load the study ``STUDY_SOURCES[label]``, and split its loans into folds with ``seed``."""
    study = xh.load_study(STUDY_SOURCES[label])
    return Portfolio(label, study, split_folds(study.loans, seed))


def predict_with_registered_model(
    model_name: str, study: xh.Study, train: xh.Loans, X_test: pd.DataFrame
) -> pd.Series:
    """Fit the xaihelpers model ``model_name`` on ``train``, and return the PDs of ``X_test``."""
    model = xh.fit(xh.make_model(model_name, study), train)
    return xh.risk(model, X_test)


def to_object_dtype(X: pd.DataFrame) -> pd.DataFrame:
    """Return ``X`` with its categorical columns converted to dtype ``object``."""
    return X.astype(dict.fromkeys(X.select_dtypes("category"), object))


def predict_with_ebm(study: xh.Study, train: xh.Loans, X_test: pd.DataFrame) -> np.ndarray:
    """Fit an explainable boosting machine on ``train``, and return the PDs of ``X_test``."""
    from interpret.glassbox import ExplainableBoostingClassifier

    # In `bags`, 1 marks a training row and -1 a row for early stopping.
    partitions = np.column_stack([train.deal(EBM_BAG_SPLIT, seed) for seed in range(EBM_BAG_COUNT)])
    bags = np.where(partitions == 0, 1, -1).astype(np.int8)
    model = ExplainableBoostingClassifier(outer_bags=EBM_BAG_COUNT, n_jobs=1, random_state=0)
    model.fit(to_object_dtype(train.X), train.y, bags=bags)
    return model.predict_proba(to_object_dtype(X_test))[:, 1]


def tune_lightgbm(
    train: xh.Loans, fixed_parameters: dict[str, object]
) -> tuple[dict[str, object], int]:
    """Return the parameters and boosting round count with the highest three-fold AUC on ``train``.

    The grid is over ``num_leaves`` and ``min_data_in_leaf``. Early stopping sets the round count.
    """
    import lightgbm as lgb

    fold_indices = train.folds(3)
    inner_folds = [
        (np.flatnonzero(fold_indices != fold), np.flatnonzero(fold_indices == fold))
        for fold in range(3)
    ]
    trials = []
    for leaf_count, min_leaf_rows in product((3, 10, 40), (10, 50)):
        parameters = fixed_parameters | {
            "num_leaves": leaf_count,
            "min_data_in_leaf": min_leaf_rows,
        }
        history = lgb.cv(
            parameters,
            lgb.Dataset(train.X, train.y),
            num_boost_round=600,
            folds=inner_folds,
            callbacks=[lgb.early_stopping(50, verbose=False)],
        )
        auc_by_round = np.asarray(history["valid auc-mean"])
        trials.append((auc_by_round[-1], parameters, len(auc_by_round)))
    _, best_parameters, round_count = max(trials, key=lambda trial: trial[0])
    return best_parameters, round_count


def predict_with_lightgbm(
    study: xh.Study, train: xh.Loans, X_test: pd.DataFrame, *, monotone: bool = False
) -> np.ndarray:
    """Tune and fit LightGBM on ``train``, and return the mean PDs of ``X_test`` over three seeds.

    :param monotone: Whether to apply the study's monotonic constraints.
    """
    import lightgbm as lgb

    fixed_parameters = dict(LIGHTGBM_PARAMETERS)
    if monotone:
        fixed_parameters["monotone_constraints"] = [
            MONOTONE_CONSTRAINTS.get(feature.expected_direction or "", 0)
            for feature in study.features.values()
        ]
    parameters, round_count = tune_lightgbm(train, fixed_parameters)
    predictions = []
    for seed in range(3):
        dataset = lgb.Dataset(train.X, train.y)
        booster = lgb.train(parameters | {"seed": seed}, dataset, num_boost_round=round_count)
        predictions.append(np.asarray(booster.predict(X_test)))
    return np.mean(predictions, axis=0)


def build_optbinning_scorecard(study: xh.Study) -> Scorecard:
    """Build an unfitted optbinning scorecard with the study's special codes and minimum IV."""
    from optbinning import BinningProcess, Scorecard

    fit_parameters = {}
    for name, feature in study.features.items():
        if feature.special_codes:
            special_bins = {str(code): [code] for code in feature.special_codes}
            fit_parameters[name] = {"special_codes": special_bins}
    binning = BinningProcess(
        list(study.features),
        selection_criteria={"iv": {"min": study.selection.iv_floor}},
        binning_fit_params=fit_parameters,
    )
    return Scorecard(binning, LogisticRegression(max_iter=1000))


def predict_with_optbinning(study: xh.Study, train: xh.Loans, X_test: pd.DataFrame) -> np.ndarray:
    """Fit an optbinning scorecard on ``train``, and return the PDs of ``X_test``."""
    scorecard = build_optbinning_scorecard(study)
    # By default, optbinning assigns a WOE of 0 to missing values and special codes.
    scorecard.fit(
        to_object_dtype(train.X), train.y, metric_special="empirical", metric_missing="empirical"
    )
    return scorecard.predict_proba(to_object_dtype(X_test))[:, 1]


def build_predictors(include_peers: bool) -> dict[str, Predictor]:
    """Return each model's fit-and-predict function, keyed by its label in the results."""
    predictors: dict[str, Predictor] = {}
    for model_name, label in xh.MODEL_LABELS.items():
        predictors[label] = partial(predict_with_registered_model, model_name)
    if include_peers:
        predictors["EBM"] = predict_with_ebm
        predictors["optbinning Scorecard"] = predict_with_optbinning
        predictors["Tuned LightGBM"] = predict_with_lightgbm
        predictors["Tuned LightGBM, monotone"] = partial(predict_with_lightgbm, monotone=True)
    return predictors


def cross_validate_predictor(
    portfolio: Portfolio, model_label: str, predict: Predictor
) -> Iterator[FoldResult]:
    """Yield the test AUC and CPU time of ``predict`` on each fold of ``portfolio``."""
    for fold, (train, test) in enumerate(portfolio.folds):
        start_time = time.process_time()
        auc = roc_auc_score(test.y, predict(portfolio.study, train, test.X))
        seconds = time.process_time() - start_time
        yield FoldResult(portfolio.label, model_label, fold, round(auc, 5), round(seconds, 2))


def update_results_file(fold_results: list[FoldResult]) -> pd.DataFrame:
    """Add ``fold_results`` to ``RESULTS_PATH``, and return all its rows.

    Rows with the same key are replaced, and rows of unknown portfolios or models are removed.
    """
    key_columns = ["study", "model", "fold"]
    results = pd.DataFrame(fold_results)
    with RESULTS_PATH.open("a+", encoding="utf-8") as file:
        # The lock prevents concurrent processes from overwriting each other's rows.
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if previous_text := file.read():
            results = pd.concat([pd.read_csv(io.StringIO(previous_text)), results])
        model_labels = list(build_predictors(include_peers=True))
        results = results[
            results.study.isin(list(STUDY_SOURCES)) & results.model.isin(model_labels)
        ]
        results = results.drop_duplicates(key_columns, keep="last").sort_values(key_columns)
        file.truncate(0)
        results.to_csv(file, index=False)
    return results


def main() -> None:
    """Update ``RESULTS_PATH`` after each model, and print the mean AUCs."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--peers", action="store_true", help="refit the peer libraries' models")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=list(STUDY_SOURCES),
        default=list(STUDY_SOURCES),
        help="run only these portfolios",
    )
    arguments = parser.parse_args()

    predictors = build_predictors(include_peers=arguments.peers)
    for label in arguments.only:
        portfolio = load_portfolio(label)
        for model_label, predict in predictors.items():
            fold_results = list(cross_validate_predictor(portfolio, model_label, predict))
            results = update_results_file(fold_results)
    mean_aucs = results.pivot_table("auc", index="model", columns="study")
    print(mean_aucs.round(4).to_string())


if __name__ == "__main__":
    main()
