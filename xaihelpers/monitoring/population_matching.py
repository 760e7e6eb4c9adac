"""Adjustment of the baseline's performance to the applicants whose outcomes are known.

Lenders observe the target for approved applicants, and for none, some or all of the declined. Any
model has a lower AUC on a narrower range of PDs, so a direct comparison would be a false positive.
"""

from typing import NamedTuple

import numpy as np

from xaihelpers.serving.baseline_schema import DefaultCounts, Performance, PredictionStatistics

# A sample whose decline rate is below this fraction of the baseline's is assumed to omit declined
# applicants, so it does not represent the population "all".
MIN_DECLINE_RATE_RATIO = 0.5


class ImpliedAUCs(NamedTuple):
    """The results of :func:`compute_implied_auc` for three subsets of the monitoring sample."""

    approved: float
    labelled: float
    overall: float


def match_baseline_performance(
    baseline: PredictionStatistics,
    scores: np.ndarray,
    weights: np.ndarray,
    is_labelled: np.ndarray,
    cutoff: float,
) -> Performance:
    """Return the performance of ``baseline``, adjusted to the rows in the mask ``is_labelled``.

    The result is the baseline's ``all`` population if every row is labelled, and its ``approved``
    population if exactly the approved rows are. Otherwise it is interpolated between the two, by
    the AUC that the PDs imply for each set of rows.

    :param scores: The PD of each scored row of the monitoring sample, labelled or not.
    """
    is_approved = scores <= cutoff
    implied_aucs = ImpliedAUCs(
        approved=compute_implied_auc(scores[is_approved], weights[is_approved]),
        labelled=compute_implied_auc(scores[is_labelled], weights[is_labelled]),
        overall=compute_implied_auc(scores, weights),
    )
    has_labelled_declines = bool((is_labelled & ~is_approved).any())
    decline_rate = np.average(~is_approved, weights=weights)
    omits_declines = decline_rate < MIN_DECLINE_RATE_RATIO * (1 - baseline.approval_rate)

    auc_range = implied_aucs.overall - implied_aucs.approved
    if omits_declines or not has_labelled_declines:
        overall_weight = 0.0
    elif auc_range > 0 and is_approved.any():
        overall_weight = np.clip((implied_aucs.labelled - implied_aucs.approved) / auc_range, 0, 1)
    else:
        overall_weight = 1.0

    overall = baseline.performance["all"]
    approved = baseline.performance.get("approved", overall)
    observed, forecast = np.average(
        [
            [approved.defaults.observed, approved.defaults.forecast],
            [overall.defaults.observed, overall.defaults.forecast],
        ],
        weights=[1 - overall_weight, overall_weight],
        axis=0,
    )
    auc, auc_standard_error = _match_auc(baseline, implied_aucs, overall_weight, omits_declines)
    return Performance(
        auc=auc,
        auc_standard_error=auc_standard_error,
        defaults=DefaultCounts(observed=observed, forecast=forecast),
        grades=overall.grades if has_labelled_declines else approved.grades,
    )


def compute_implied_auc(scores: np.ndarray, weights: np.ndarray) -> float:
    """Return the expected AUC of ``scores`` under the assumption that they are the true PDs.

    The result is 0.5 if the expected total of ``weights`` is 0 for either class.

    >>> compute_implied_auc(np.array([0.25, 0.75]), np.ones(2))
    0.75
    """
    _, score_ranks = np.unique(scores, return_inverse=True)
    default_weights = np.bincount(score_ranks, weights * scores)
    good_weights = np.bincount(score_ranks, weights * (1 - scores))
    pair_weight = default_weights.sum() * good_weights.sum()
    if not pair_weight:
        return 0.5
    lower_good_weights = np.cumsum(good_weights) - good_weights / 2
    return float(default_weights @ lower_good_weights / pair_weight)


def _match_auc(
    baseline: PredictionStatistics,
    implied_aucs: ImpliedAUCs,
    overall_weight: float,
    omits_declines: bool,
) -> tuple[float | None, float | None]:
    """Return the AUC of ``baseline`` for the labelled rows, and its standard error.

    ``overall_weight`` interpolates between the ``approved`` (0) and ``all`` (1) populations. Both
    results are ``None`` if ``baseline`` has no applicable AUC.
    """
    overall = baseline.performance["all"]
    approved = baseline.performance.get("approved")
    if approved is None or approved.auc is None:
        # The baseline has too few approved defaults for an AUC.
        if omits_declines:
            return None, None
        approved = overall
        overall_weight = 1.0
    if approved.auc is None or overall.auc is None:
        return None, None
    auc, standard_error, implied_auc = np.average(
        [
            [approved.auc, approved.auc_standard_error or 0, implied_aucs.approved],
            [overall.auc, overall.auc_standard_error or 0, implied_aucs.overall],
        ],
        weights=[1 - overall_weight, overall_weight],
        axis=0,
    )
    # The offset is 0 if the labelled rows lie between the two populations.
    auc_offset = implied_aucs.labelled - implied_auc
    return np.clip(auc + auc_offset, 0, 1), standard_error
