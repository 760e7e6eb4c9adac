"""Selection of the reference population that serves as the background of an explanation.

This module is separate from the ``background`` module, which must not import scikit-learn.
"""

from typing import Any

import numpy as np
import pandas as pd

from xaihelpers.attribution.background import attach_weights
from xaihelpers.data.loans import Loans
from xaihelpers.data.study import Study
from xaihelpers.errors import InputError
from xaihelpers.evaluation import thresholds
from xaihelpers.models.scoring import risk
from xaihelpers.validation import MIN_DISCLOSURE_COUNT, validate_choice

REFERENCE_METHODS = ("cutoff", "all")
NEAR_CUTOFF_FRACTION = 0.1


def reference_applicants(
    model: Any,
    study: Study,
    method: str = "cutoff",
    rows: int | None = None,
    *,
    loans: Loans | None = None,
    cutoff: float | None = None,
) -> pd.DataFrame:
    """Select training applicants as the background for :func:`explain`.

    The methods follow the two examples in the commentary to Regulation B, 12 CFR 1002.9(b)(2).

    - ``"cutoff"``: the approved applicants whose PD is nearest the model's :func:`cutoff`,
      nearest first, up to 10% of the training set by weight, and at least ten.
    - ``"all"``: all training applicants, approved or declined.

    The table carries the study's sample weights, which :func:`group_weights` returns.

    :param rows: The maximum number of rows: the nearest for ``"cutoff"``, or a random sample
        drawn with the study's seed for ``"all"``.
    :param loans: The loans that ``model`` was fitted on. The default is the study's training set.
    :param cutoff: A probability of default. The default is the model's :func:`cutoff`.
    """
    validate_choice("reference", method, REFERENCE_METHODS)
    if rows is not None and rows < 1:
        raise InputError(f"rows must be a positive integer, got {rows}.")
    train = study.split().train if loans is None else loans.in_order()
    if method == "all":
        reference = train.sample(rows or len(train), study.seed)
    else:
        if cutoff is None:
            cutoff = thresholds.cutoff(model, study)
        indices = _select_indices_near_cutoff(model, train, cutoff)
        reference = train.take(indices[:rows])
    return attach_weights(reference.X, reference.weights)


def _select_indices_near_cutoff(model: Any, train: Loans, threshold: float) -> np.ndarray:
    """Return the indices of the approved rows nearest ``threshold``, nearest first.

    At least ``MIN_DISCLOSURE_COUNT`` indices are returned, as a frozen model requires. If fewer
    rows are approved, all rows are candidates.
    """
    margins = np.round(threshold - risk(model, train.X).to_numpy(), 9)
    candidate_indices = np.flatnonzero(margins >= 0)
    if len(candidate_indices) < MIN_DISCLOSURE_COUNT:
        candidate_indices = np.arange(len(train))
    distances = np.abs(margins[candidate_indices])
    sorted_indices = candidate_indices[np.argsort(distances, kind="stable")]
    weights = train.sample_weight
    cumulative_fractions = np.cumsum(weights[sorted_indices]) / weights.sum()
    row_count = np.sum(cumulative_fractions <= NEAR_CUTOFF_FRACTION + 1e-12)
    return sorted_indices[: max(row_count, MIN_DISCLOSURE_COUNT)]
