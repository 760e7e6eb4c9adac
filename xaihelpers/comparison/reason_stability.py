"""Stability of adverse action reason codes across repeated explanations."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from xaihelpers.attribution.reasons import top_reasons
from xaihelpers.data.loans import Loans
from xaihelpers.errors import InputError
from xaihelpers.evaluation.intervals import Estimate, SampleDesign

MIN_JACKKNIFE_RUNS = 3


def reason_steadiness(
    runs: ArrayLike, baseline: ArrayLike | None = None, loans: Loans | None = None, k: int = 4
) -> Estimate:
    """Estimate reason-code stability: the attribution-weighted overlap of the top ``k`` reasons.

    For two runs, the overlap is one run's positive attribution summed over the other run's top
    ``k`` features, divided by the sum over its own. It is 1 if the reasons are identical. Swapping
    two nearly tied features lowers it slightly, and omitting the largest reason lowers it most.

    The estimate is the mean over pairs of runs and over applicants. The interval covers the
    sampling error of both, and requires at least three runs and two applicants.

    >>> first_run = [[5, 3, 2]]
    >>> second_run = [[5, 2, 3]]
    >>> reason_steadiness([first_run, second_run], k=2).value  # (5 + 2) / (5 + 3)
    0.875

    :param runs: Attributions of shape (n_runs, n_applicants, n_features).
    :param baseline: Attributions for as many runs and applicants. The result is then the stability
        of ``runs`` minus that of ``baseline``, paired by run and by applicant.
    :param loans: The applicants' rows, which supply sample weights and borrower IDs.
    :param k: The number of reasons for each applicant.
    """
    overlap = compute_reason_overlap(runs, k)
    if baseline is not None:
        baseline_overlap = compute_reason_overlap(baseline, k)
        if baseline_overlap.shape != overlap.shape:
            raise InputError(
                f"`baseline` has (n_runs, n_applicants) = {baseline_overlap.shape[1:]}, "
                f"expected {overlap.shape[1:]} as in `runs`."
            )
        overlap = overlap - baseline_overlap

    applicant_means = np.nanmean(overlap, axis=(0, 1))
    design = SampleDesign.from_rows(applicant_means, loans)
    value, _, high = design.compute_normal_interval(
        design.compute_mean(applicant_means), applicant_means
    )
    if len(overlap) < MIN_JACKKNIFE_RUNS:
        return Estimate(value, np.nan, np.nan)

    run_pair_means = np.average(overlap, axis=2, weights=design.weights)
    half_width = np.hypot(high - value, _compute_jackknife_half_width(run_pair_means))
    min_value = 0 if baseline is None else -1
    bounds = np.clip([value - half_width, value + half_width], min_value, 1)
    return Estimate(value, *bounds.tolist())


def compute_reason_overlap(runs: ArrayLike, k: int = 4) -> np.ndarray:
    """Return the overlap of :func:`reason_steadiness`, of shape (n_runs, n_runs, n_applicants).

    Element ``[a, b, i]`` is run ``b``'s positive attribution for applicant ``i``, summed over run
    ``a``'s top ``k`` features and divided by the sum over run ``b``'s. It is NaN if ``a == b``.
    """
    # Rounding prevents floating-point error from turning a zero attribution into a reason.
    attributions = np.fmax(np.round(np.asarray(runs, dtype=float), 10), 0)
    if attributions.ndim != 3 or len(attributions) < 2:
        raise InputError(
            f"The attributions in `runs` or `baseline` have shape {attributions.shape}, expected "
            "(n_runs, n_applicants, n_features) with n_runs >= 2."
        )
    feature_indices = np.arange(attributions.shape[2])
    is_reason = np.array(
        [(top_reasons(run, k)[:, :, None] == feature_indices).any(axis=1) for run in attributions]
    )
    cross_totals = np.einsum("aij,bij->abi", is_reason, attributions)
    max_totals = np.einsum("bbi->bi", cross_totals)

    # If run b has no reason, the overlap is 1 where run a has none either, and otherwise 0.
    has_no_reason = is_reason.sum(axis=2)[:, None] == 0
    overlap = np.broadcast_to(has_no_reason, cross_totals.shape).astype(float)
    np.divide(cross_totals, max_totals, out=overlap, where=max_totals > 0)
    overlap[np.diag_indices(len(overlap))] = np.nan
    return overlap


def _compute_jackknife_half_width(run_pair_means: np.ndarray) -> float:
    """Return the jackknife 95% half-width for the mean of the square matrix ``run_pair_means``."""
    run_count = len(run_pair_means)
    leave_one_out_means = []
    for run_index in range(run_count):
        remaining_rows = np.delete(run_pair_means, run_index, axis=0)
        remaining_pairs = np.delete(remaining_rows, run_index, axis=1)
        leave_one_out_means.append(np.nanmean(remaining_pairs))
    standard_error = np.sqrt((run_count - 1) * np.var(leave_one_out_means))
    return stdtrit(run_count - 1, 0.975) * standard_error
