"""Cross-validation and out-of-time splits, and attributions of refitted models."""

import numpy as np
import pandas as pd

from xaihelpers.attribution.explain import compute_attributions
from xaihelpers.comparison.reason_stability import compute_reason_overlap
from xaihelpers.data.loans import Loans
from xaihelpers.data.splits import FOLD_COUNT
from xaihelpers.data.study import Study
from xaihelpers.models.fitting import fit
from xaihelpers.models.registry import make_model

SEED_COUNT = 3
MAX_REFIT_ROWS = 50_000
BACKGROUND_ROW_COUNT = 100
OUT_OF_TIME_FRACTION = 0.2
# The minimum row count of each class in the training period and in the test period.
MIN_PERIOD_ROWS_PER_CLASS = 10


def split_folds(loans: Loans, seed: int) -> list[tuple[Loans, Loans]]:
    """Split ``loans`` into ``FOLD_COUNT`` (train, test) pairs, grouped by borrower."""
    loans = loans.in_order()
    fold_indices = loans.folds(FOLD_COUNT, seed)
    return [
        (loans.take(fold_indices != fold), loans.take(fold_indices == fold))
        for fold in range(FOLD_COUNT)
    ]


def refit_explanations(
    name: str, study: Study, applicants: pd.DataFrame, resample: bool = True
) -> np.ndarray:
    """Refit the model ``name`` and return each fit's Shapley values for ``applicants``.

    All fits use the same background of 100 training rows, so only the model varies.

    :param name: A key of ``MODEL_LABELS``.
    :param applicants: The rows to explain.
    :param resample: If true, the whole pipeline, including the binning, is fitted on each training
        set of five-fold cross-validation. Any two fits then differ in 25% of their rows, like a
        model and its successor. The folds use at most 50,000 loans and exclude a predefined test
        set. If false, there are three fits on the training rows, which differ only in their seed.
    :returns: An array of shape (n_refits, n_applicants, n_features).
    """
    train = study.split().train
    if resample:
        loans = study.loans
        if loans.held_out is not None:
            loans = loans.take(~loans.held_out)
        folds = split_folds(loans.sample(MAX_REFIT_ROWS, study.seed), study.seed)
        models = [fit(make_model(name, study), fold_train) for fold_train, _ in folds]
    else:
        seeds = range(study.seed, study.seed + SEED_COUNT)
        models = [fit(make_model(name, study, seed), train) for seed in seeds]

    rng = np.random.default_rng(study.seed)
    normalized_weights = train.sample_weight / train.sample_weight.sum()
    background_indices = rng.choice(len(train), BACKGROUND_ROW_COUNT, p=normalized_weights)
    background = train.X.iloc[background_indices].reset_index(drop=True)
    return np.array(
        [compute_attributions(model, applicants, background).values for model in models]
    )


def reason_changes(
    name: str, study: Study, applicants: pd.DataFrame, resample: bool = True
) -> np.ndarray:
    """Return each applicant's reason-code instability: 1 minus :func:`reason_steadiness`.

    The runs are those of :func:`refit_explanations`, which takes the same parameters.
    """
    runs = refit_explanations(name, study, applicants, resample)
    return 1 - np.nanmean(compute_reason_overlap(runs), axis=(0, 1))


def split_by_date(study: Study) -> tuple[Loans, Loans] | None:
    """Split ``study.loans`` into training rows and an out-of-time sample of about the latest 20%.

    The periods have no date or borrower in common: a borrower with loans in both is removed from
    the training rows. Undated rows are excluded from both, and a predefined test set from the
    training rows. Each period is subsampled to at most 50,000 rows.

    :returns: The (train, test) pair, or ``None`` if the study has no dates or a period has fewer
        than ten loans of either class.
    """
    loans = study.loans
    if loans.dates is None or loans.dates.isna().all():
        return None
    last_train_date = _find_last_train_date(loans.dates)
    is_train = loans.dates <= last_train_date
    is_test = loans.dates > last_train_date
    if loans.borrowers is not None:
        is_train &= ~loans.borrowers.isin(loans.borrowers[is_test])
    if loans.held_out is not None:
        is_train &= ~loans.held_out

    train = loans.take(is_train).sample(MAX_REFIT_ROWS, study.seed)
    test = loans.take(is_test).sample(MAX_REFIT_ROWS, study.seed)
    for period in (train, test):
        if np.bincount(period.y, minlength=2).min() < MIN_PERIOD_ROWS_PER_CLASS:
            return None
    return train, test


def _find_last_train_date(dates: pd.Series) -> pd.Timestamp:
    """Return the date after which the fraction of ``dates`` is nearest ``OUT_OF_TIME_FRACTION``."""
    cumulative_fractions = dates.value_counts(normalize=True).sort_index().cumsum()
    if len(cumulative_fractions) > 1:
        # Splitting after the latest date would give an empty test set.
        cumulative_fractions = cumulative_fractions.iloc[:-1]
    return (cumulative_fractions - (1 - OUT_OF_TIME_FRACTION)).abs().idxmin()
