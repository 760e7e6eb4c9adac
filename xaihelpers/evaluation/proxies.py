"""Detection of proxy features, which predict membership of a protected group."""

from dataclasses import replace

import pandas as pd
from sklearn.linear_model import LogisticRegression

from xaihelpers.data.loans import Loans
from xaihelpers.data.study import Study
from xaihelpers.errors import InputError
from xaihelpers.evaluation.adverse_impact import protected_groups
from xaihelpers.evaluation.intervals import Estimate
from xaihelpers.evaluation.metrics import measure
from xaihelpers.models.fitting import fit
from xaihelpers.models.registry import woe_encoder

MAX_SPLIT_ROWS = 20_000


def proxy_strength(study: Study, attribute: str, group: str) -> tuple[Estimate, pd.Series]:
    """Compute the test AUC with which the features predict membership of a protected group.

    A scorecard for group membership is fitted on the training rows. Each split is subsampled to
    at most 20,000 rows.

    :param group: One of the labels that :func:`protected_groups` returns for ``attribute``.
    :return: The AUC of all features together, and a Series with the univariate AUC of each
        feature, in descending order of validation AUC.
    """
    train, validation, test = (
        _sample_membership_loans(study, loans, attribute, group) for loans in study.split()
    )
    # The study's bin edges and monotonic constraints apply to default, not to group membership.
    unconstrained_features = {
        name: feature.model_copy(update={"edges": None, "direction": None})
        for name, feature in study.features.items()
    }
    unconstrained_study = study.model_copy(update={"features": unconstrained_features})
    encoder = fit(woe_encoder(unconstrained_study, max_bins=10), train)
    # WOE is higher for class 0, so its negation is a score for membership.
    train_scores = -encoder.transform(train.X)
    validation_scores = -encoder.transform(validation.X)
    test_scores = -encoder.transform(test.X)

    ranked_features = sorted(
        test_scores.columns, key=lambda name: -measure(validation, validation_scores[name]).value
    )
    univariate_aucs = {name: measure(test, test_scores[name]) for name in ranked_features}

    normalized_weights = train.sample_weight / train.sample_weight.mean()
    classifier = LogisticRegression(solver="newton-cholesky")
    classifier.fit(train_scores, train.y, sample_weight=normalized_weights)
    multivariate_auc = measure(test, classifier.decision_function(test_scores))
    return multivariate_auc, pd.Series(univariate_aucs)


def _sample_membership_loans(study: Study, loans: Loans, attribute: str, group: str) -> Loans:
    """Subsample ``loans`` and replace their target with the indicator of ``group``.

    The result keeps the sample weights and borrowers of ``loans``.
    """
    sample = loans.sample(MAX_SPLIT_ROWS, study.seed)
    membership = (protected_groups(study, attribute, sample) == group).astype(int)
    if membership.nunique() < 2:
        raise InputError(
            f"Group '{group}' of '{attribute}' has {membership.sum():,} of the {len(sample):,} "
            "rows of a split, expected at least one member and one non-member."
        )
    return replace(sample, y=membership)
