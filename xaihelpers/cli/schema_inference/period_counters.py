"""Detection of columns that count calendar periods, or the periods since a loan's origination."""

import pandas as pd

from xaihelpers.cli.schema_inference import name_patterns
from xaihelpers.cli.schema_inference.draft import ExcludedColumnError, StudyDraft

MONTHS_PER_YEAR = 12
MIN_PANEL_PERIOD_COUNT = 3
MIN_CONSECUTIVE_FRACTION = 0.9
MIN_COMMON_BOUND_FRACTION = 0.5


def check_period_counter(values: pd.Series, group_ids: pd.Series, draft: StudyDraft) -> None:
    """Raise ``ExcludedColumnError`` if the numeric column ``values`` is a loan age or time index.

    :param group_ids: The borrower of each row.
    """
    name = str(values.name)
    if draft.matches_name(name, name_patterns.LOAN_AGE):
        raise ExcludedColumnError(
            "The column's name denotes the time since origination, which is 0 at application."
        )
    is_named_counter = draft.matches_name(name, name_patterns.PERIOD) and not _is_term_or_month(
        values
    )
    # The number of a borrower's earlier loans also increases by 1 in each row.
    is_panel_counter = (
        draft.borrower is not None
        and not draft.matches_name(name, name_patterns.PRE_ORIGINATION)
        and _is_panel_index(values, group_ids)
    )
    if is_named_counter or is_panel_counter:
        raise ExcludedColumnError(
            f"The column is a time index with {values.nunique():,} distinct periods, which "
            "do not recur in out-of-time data."
        )


def _is_term_or_month(values: pd.Series) -> bool:
    """Return whether ``values`` has at most 12 distinct values, or over 50% multiples of 6.

    The former indicates calendar months, and the latter loan terms.
    """
    return values.nunique() <= MONTHS_PER_YEAR or (values.dropna() % 6 == 0).mean() > 0.5


def _is_panel_index(values: pd.Series, group_ids: pd.Series) -> bool:
    """Return whether ``values`` is a consecutive time index within the groups ``group_ids``.

    At least ``MIN_CONSECUTIVE_FRACTION`` of the groups must have consecutive integers, and at least
    ``MIN_COMMON_BOUND_FRACTION`` must have the same minimum or the same maximum. The second
    condition is false for a feature that increases with time, such as months employed.
    """
    if values.hasnans or (values % 1 != 0).any():
        return False
    groups = values.groupby(group_ids).agg(["min", "max", "size"])
    groups = groups[groups["size"] >= MIN_PANEL_PERIOD_COUNT]
    if groups["size"].sum() < len(values) / 2:
        return False
    is_consecutive = groups["max"] - groups["min"] + 1 == groups["size"]
    if is_consecutive.mean() < MIN_CONSECUTIVE_FRACTION:
        return False
    common_bound_count = max(groups[bound].value_counts().max() for bound in ("min", "max"))
    return bool(common_bound_count >= MIN_COMMON_BOUND_FRACTION * len(groups))
