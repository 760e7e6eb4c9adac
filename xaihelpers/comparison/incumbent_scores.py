"""Selection and validation of the scores in the column that ``incumbent`` names."""

import re

import numpy as np
import pandas as pd

from xaihelpers.data.loans import Loans
from xaihelpers.data.schema import Incumbent
from xaihelpers.errors import InputError
from xaihelpers.evaluation.metrics import measure
from xaihelpers.validation import is_regular_value

# Zero, a negative integer, or an integer such as 99, 998 or 9999.
SENTINEL_PATTERN = re.compile(r"0|-[0-9]+|9+[6-9]")
MAX_CODES_PER_TAIL = 4
MIN_DISTINCT_SCORES = 5
# A tail is isolated if its distance to the other scores exceeds this fraction of their range.
MIN_RELATIVE_DISTANCE = 0.5
# A tail's default rate is compared with that of this fraction of the other scores.
ADJACENT_FRACTION = 0.1
TREND_REVERSAL_Z_THRESHOLD = 4


def select_incumbent_scores(loans: Loans, incumbent: Incumbent) -> pd.Series:
    """Validate and return ``loans.incumbent``, without missing values and special codes."""
    assert loans.incumbent is not None
    has_score = is_regular_value(loans.incumbent, incumbent.special_codes)
    scores = loans.incumbent[has_score]
    scored_loans = loans.take(has_score)
    if scored_loans.y.nunique() < 2:
        raise InputError(
            f"incumbent: column '{incumbent.column}' has a score for {len(scores):,} loans, with "
            f"{scored_loans.y.sum():,} defaults. Expected at least one default and one non-default."
        )
    _validate_no_undeclared_codes(scores, scored_loans.y, incumbent)
    if incumbent.scale == "probability":
        _validate_probabilities(scores, incumbent)
    _validate_direction(scores, scored_loans, incumbent)
    _validate_cutoff(scores, incumbent)
    return scores


def detect_no_score_codes(scores: np.ndarray, y: np.ndarray) -> list[float]:
    """Return the lowest or highest values of ``scores`` that encode a missing score.

    The values of a tail are codes if two of three criteria hold: they match ``SENTINEL_PATTERN``,
    their distance from the other scores exceeds ``MIN_RELATIVE_DISTANCE`` times those scores'
    range, and their default rate in ``y`` reverses the trend of the other scores. A valid score,
    such as grade 0 or a PD of 1, can satisfy one criterion.
    """
    return sorted([*_detect_tail_codes(scores, y, sign=-1), *_detect_tail_codes(scores, y, sign=1)])


def _detect_tail_codes(scores: np.ndarray, y: np.ndarray, sign: int) -> list[float]:
    """Return the sentinel values in the upper (``sign`` 1) or lower (-1) tail of ``scores``."""
    signed_scores = sign * scores
    distinct_scores = np.unique(signed_scores)
    max_tail_size = min(MAX_CODES_PER_TAIL, len(distinct_scores) - MIN_DISTINCT_SCORES)
    for tail_size in range(max_tail_size, 0, -1):
        tail_scores = distinct_scores[-tail_size:]
        other_scores = distinct_scores[:-tail_size]
        codes = (sign * tail_scores + 0.0).tolist()  # Adding 0.0 converts -0.0 to 0.0.
        is_sentinel = all(SENTINEL_PATTERN.fullmatch(f"{code:.15g}") for code in codes)
        distance = tail_scores[0] - other_scores[-1]
        is_isolated = distance > MIN_RELATIVE_DISTANCE * np.ptp(other_scores)
        is_reversed = _has_trend_reversal(signed_scores, y, tail_start=tail_scores[0])
        if sum([is_sentinel, is_isolated, is_reversed]) >= 2:
            return codes
    return []


def _has_trend_reversal(scores: np.ndarray, y: np.ndarray, tail_start: float) -> bool:
    """Return whether the default rate of ``scores >= tail_start`` reverses the trend in ``y``.

    The difference from the default rate of the adjacent scores must exceed
    ``TREND_REVERSAL_Z_THRESHOLD`` standard errors.
    """
    is_tail = scores >= tail_start
    adjacent_start = np.quantile(scores[~is_tail], 1 - ADJACENT_FRACTION)
    is_adjacent = ~is_tail & (scores >= adjacent_start)
    trend_sign = np.sign(y[is_adjacent].mean() - y[~is_tail].mean())
    reversal = trend_sign * (y[is_adjacent].mean() - y[is_tail].mean())
    # Under the null hypothesis, both groups have the pooled rate. At least the overall variance is
    # used, because the normal approximation fails for a small tail beside a rate near 0.
    variance = max(y[is_tail | is_adjacent].var(), y.var())
    standard_error = np.sqrt(variance * (1 / is_tail.sum() + 1 / is_adjacent.sum()))
    return bool(reversal > TREND_REVERSAL_Z_THRESHOLD * standard_error)


def _validate_no_undeclared_codes(scores: pd.Series, y: pd.Series, incumbent: Incumbent) -> None:
    codes = detect_no_score_codes(scores.to_numpy(), y.to_numpy())
    if not codes:
        return
    is_code = scores.isin(codes)
    other_scores = scores[~is_code]
    raise InputError(
        f"incumbent: column '{incumbent.column}' has {_format_codes(codes)} in {is_code.sum():,} "
        f"rows, and its other scores range from {other_scores.min():g} to {other_scores.max():g}. "
        "A code for 'no score' must not be ranked as a score. Add 'special_codes: "
        f"[{_format_codes([*incumbent.special_codes, *codes])}]' to 'incumbent'."
    )


def _format_codes(codes: list[float]) -> str:
    return ", ".join(f"{code:.15g}" for code in codes)


def _validate_probabilities(scores: pd.Series, incumbent: Incumbent) -> None:
    if not scores.between(0, 1).all():
        raise InputError(
            f"incumbent: column '{incumbent.column}' ranges from {scores.min():g} to "
            f"{scores.max():g}, but 'scale: probability' requires PDs from 0 to 1. Divide "
            "percentages by 100, and list any code for 'no score' in 'special_codes'."
        )


def _validate_direction(scores: pd.Series, loans: Loans, incumbent: Incumbent) -> None:
    auc = measure(loans, incumbent.sign * scores)
    if not auc.high < 0.5:
        return
    if incumbent.scale == "probability":
        setting = "scale: probability"
        remedy = "The column must hold the probability of default, not of repayment."
    else:
        setting = f"higher: {incumbent.higher}"
        opposite_direction = "safer" if incumbent.higher == "riskier" else "riskier"
        remedy = f"Set 'higher: {opposite_direction}'."
    raise InputError(
        f"incumbent: with '{setting}', column '{incumbent.column}' has an AUC of {auc:.2f}, "
        f"expected at least 0.5. {remedy}"
    )


def _validate_cutoff(scores: pd.Series, incumbent: Incumbent) -> None:
    if incumbent.cutoff is None:
        return
    if incumbent.sign * incumbent.cutoff < (incumbent.sign * scores).min():
        raise InputError(
            f"incumbent: 'cutoff: {incumbent.cutoff:g}' gives an approval rate of 0. Expected a "
            f"value in the range of column '{incumbent.column}', {scores.min():g} to "
            f"{scores.max():g}."
        )
