"""Summary statistics of each feature in the training data.

A profile stores a training value only if at least ``MIN_DISCLOSURE_COUNT`` loans have that value.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from xaihelpers.data.loans import Loans
from xaihelpers.data.schema import Feature
from xaihelpers.features.encoding import CategoryBins, NumericBins
from xaihelpers.features.microaggregation import SIGNIFICANT_DIGITS, microaggregate
from xaihelpers.serving.records import Proportion, Record, validate_condition
from xaihelpers.serving.value_limits import (
    IMPLAUSIBLE_ROW_PROPORTION,
    MAX_FLOAT,
    compute_limits,
    compute_plausible_magnitudes,
)
from xaihelpers.validation import MIN_DISCLOSURE_COUNT, is_regular_value

RiskGroup = Literal["all", "riskiest", "safest"]
RISK_GROUPS: tuple[RiskGroup, ...] = ("all", "riskiest", "safest")
TAIL_FRACTION = 0.1  # Fraction of the loans in each of the "riskiest" and "safest" groups.
QUANTILE_BIN_COUNT = 10
QUANTILE_LEVELS = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
MIN_ROWS_FOR_QUANTILES = 20
MIN_CONTINUOUS_CARDINALITY = 30  # A column with fewer distinct values is a count or a code.
MIN_FREQUENT_PROPORTION = 0.01


class HistogramBins(Record):
    """Histogram bins of one variable.

    A numeric variable has the intervals (a, b] between ``edges``, then ``special_codes``. A
    categorical one has ``categories``, then one bin for all other categories. The last bin is
    always for missing values.
    """

    edges: Annotated[list[float], Field(alias="edges")] = Field(default=[])
    special_codes: Annotated[list[float], Field(alias="codes")] = Field(default=[])
    categories: Annotated[list[str] | None, Field(alias="categories")] = None

    @classmethod
    def from_numeric_values(
        cls, values: np.ndarray, weights: np.ndarray, special_codes: list[float]
    ) -> Self:
        """Create bins at the weighted deciles of the finite ``values`` not in ``special_codes``."""
        from xaihelpers.evaluation.drift import compute_quantile_edges

        is_regular = is_regular_value(values, special_codes)
        edges = compute_quantile_edges(values[is_regular], weights[is_regular], QUANTILE_BIN_COUNT)
        return cls(edges=edges.tolist(), special_codes=special_codes)

    @property
    def bin_count(self) -> int:
        """Number of bins, including the bin for missing values."""
        if self.categories is not None:
            return len(self.categories) + 2
        return len(self.edges) + len(self.special_codes) + 2

    def format_labels(self, format_number: Callable[[float], str]) -> list[str]:
        """Return a label for each bin, with edges and codes formatted by ``format_number``."""
        if self.categories is not None:
            return [*self.categories, "others", "missing"]
        interval_labels = [
            self._format_interval(lower, upper, format_number)
            for lower, upper in pairwise([-np.inf, *self.edges, np.inf])
        ]
        return [*interval_labels, *map(format_number, self.special_codes), "missing"]

    def compute_proportions(
        self, column: pd.Series, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute the weighted proportion of ``column`` in each bin."""
        counts = np.bincount(self.find_bin_indices(column), weights, self.bin_count)
        return counts / (counts.sum() or 1)

    def find_bin_indices(self, column: pd.Series) -> np.ndarray:
        """Return the bin index of each value in ``column``."""
        bin_indices = self._bins.locate(column)
        if self.categories is None:
            return bin_indices
        other_index = self.bin_count - 2
        missing_index = self.bin_count - 1
        is_unknown = bin_indices < 0
        bin_indices = np.where(column.isna(), missing_index, bin_indices)
        return np.where(is_unknown, other_index, bin_indices)

    def _format_interval(
        self, lower: float, upper: float, format_number: Callable[[float], str]
    ) -> str:
        # A frequent value has a bin to itself, bounded by two adjacent floats.
        if np.nextafter(lower, np.inf) == upper:
            return format_number(upper)
        if np.isinf(upper):
            return "any value" if np.isinf(lower) else f"above {format_number(lower)}"
        next_float = np.nextafter(upper, np.inf)
        if next_float in self.edges:
            return f"under {format_number(next_float)}"
        return f"up to {format_number(upper)}"

    @cached_property
    def _bins(self) -> NumericBins | CategoryBins:
        if self.categories is None:
            return NumericBins(np.array(self.edges), dict.fromkeys(self.special_codes, ""))
        return CategoryBins([[category] for category in self.categories])


class GroupDistribution(Record):
    """Distribution of one feature within one risk group."""

    proportions: Annotated[list[Proportion], Field(alias="shares")]
    """Proportion of the group in each bin."""
    magnitude_quantiles: Annotated[list[float], Field(alias="sizes")] = Field(default=[])
    """Quantiles of the non-zero absolute values, at ``QUANTILE_LEVELS``."""
    frequent_values: Annotated[dict[float, Proportion], Field(alias="common")] = Field(default={})
    """Proportion of the group that has each frequent value."""


class FeatureProfile(Record):
    """Summary statistics of one feature in the training rows."""

    bins: Annotated[HistogramBins, Field(alias="bands")]
    groups: Annotated[dict[RiskGroup, GroupDistribution], Field(alias="groups")]
    has_missing: Annotated[bool, Field(alias="gaps")]
    percentile_range: Annotated[tuple[float, float] | None, Field(alias="usual")] = None
    """The 1st and 99th percentiles."""
    limits: Annotated[tuple[float, float] | None, Field(alias="limits")] = None
    """Lower and upper bounds of a valid value."""
    continuous: Annotated[bool, Field(alias="continuous")] = False
    plausible_magnitudes: Annotated[
        tuple[float, float] | None, Field(alias="plausible_magnitudes")
    ] = None
    """Bounds of a non-zero absolute value, beyond which the value may have a wrong unit."""

    @model_validator(mode="after")
    def _validate_groups(self) -> Self:
        validate_condition(
            len(self.groups) == len(RISK_GROUPS),
            f"'groups' has the keys {list(self.groups)}, expected {list(RISK_GROUPS)}",
        )
        for group, distribution in self.groups.items():
            validate_condition(
                len(distribution.proportions) == self.bins.bin_count,
                f"'groups.{group}.shares' has length {len(distribution.proportions)}, "
                f"expected {self.bins.bin_count} (the number of bins in 'bands')",
            )
            quantile_count = len(distribution.magnitude_quantiles)
            validate_condition(
                quantile_count in (0, len(QUANTILE_LEVELS)),
                f"'groups.{group}.sizes' has {quantile_count} quantiles, "
                f"expected 0 or {len(QUANTILE_LEVELS)}",
            )
        validate_condition(
            self.groups["all"].magnitude_quantiles or not self.plausible_magnitudes,
            "'plausible_magnitudes' requires 'groups.all.sizes'",
        )
        return self


class ValueCounts(NamedTuple):
    """Row count and total sample weight of each distinct value, within one risk group."""

    row_counts: np.ndarray
    weights: np.ndarray


def build_feature_profiles(
    train: Loans,
    features: dict[str, Feature],
    default_probabilities: np.ndarray,
    used_features: Collection[str],
) -> dict[str, FeatureProfile]:
    """Build the profile of each of ``features`` from the loans in ``train``.

    :param default_probabilities: The PD of each training row, which defines the risk groups.
    :param used_features: The features that the model uses. Those that are numeric
        share ``IMPLAUSIBLE_ROW_PROPORTION`` equally.
    """
    weights = train.sample_weight
    lower_quantile, upper_quantile = np.quantile(
        default_probabilities,
        [TAIL_FRACTION, 1 - TAIL_FRACTION],
        weights=weights,
        method="inverted_cdf",
    )
    group_indices: dict[RiskGroup, np.ndarray] = {
        "all": np.arange(len(default_probabilities)),
        "riskiest": np.flatnonzero(default_probabilities >= upper_quantile),
        "safest": np.flatnonzero(default_probabilities <= lower_quantile),
    }
    profiles = {
        name: _build_profile(train.X[name], feature, weights, group_indices)
        for name, feature in features.items()
    }

    numeric_names = [name for name in used_features if features[name].kind == "numeric"]
    for name in numeric_names:
        tail_proportion = IMPLAUSIBLE_ROW_PROPORTION / (2 * len(numeric_names))
        profiles[name].plausible_magnitudes = compute_plausible_magnitudes(
            features[name].ordinary(train.X[name].to_numpy()),
            expected_outlier_count=tail_proportion * len(train),
            is_count=not profiles[name].continuous,
        )
    return profiles


def _build_profile(
    column: pd.Series,
    feature: Feature,
    weights: np.ndarray,
    group_indices: dict[RiskGroup, np.ndarray],
) -> FeatureProfile:
    # The proportions depend only on the distinct values and their counts in each group.
    value_codes, uniques = pd.factorize(column, use_na_sentinel=False)
    distinct_values = pd.Series(uniques)
    counts_by_group = {}
    for group, indices in group_indices.items():
        group_codes = value_codes[indices]
        counts_by_group[group] = ValueCounts(
            row_counts=np.bincount(group_codes, minlength=len(distinct_values)),
            weights=np.bincount(group_codes, weights[indices], minlength=len(distinct_values)),
        )

    total_counts = counts_by_group["all"]
    if feature.kind == "numeric":
        special_codes = list(feature.special_codes)
        bins = HistogramBins.from_numeric_values(column.to_numpy(), weights, special_codes)
    else:
        is_disclosable = total_counts.row_counts >= MIN_DISCLOSURE_COUNT
        bins = HistogramBins(categories=sorted(distinct_values[is_disclosable].dropna()))

    distributions = {}
    for group, counts in counts_by_group.items():
        proportions = bins.compute_proportions(distinct_values, counts.weights)
        distributions[group] = GroupDistribution(proportions=round_significant(proportions))
    profile = FeatureProfile(bins=bins, groups=distributions, has_missing=distinct_values.hasnans)
    if feature.kind == "numeric":
        _set_numeric_statistics(profile, feature.ordinary(distinct_values), counts_by_group)
    return profile


def _set_numeric_statistics(
    profile: FeatureProfile,
    regular_values: pd.Series,
    counts_by_group: dict[RiskGroup, ValueCounts],
) -> None:
    """Set the quantiles, frequent values and limits of ``profile`` in place.

    :param regular_values: The distinct finite values other than special codes, indexed by their
        positions in the arrays of ``counts_by_group``.
    """
    if regular_values.empty:
        return
    regular_values = regular_values.sort_values()
    values = regular_values.to_numpy()
    indices = regular_values.index.to_numpy()
    for group, counts in counts_by_group.items():
        proportions = counts.weights[indices] / counts.weights.sum()
        _set_group_statistics(
            profile.groups[group], values, counts.row_counts[indices], proportions
        )
    row_counts = counts_by_group["all"].row_counts[indices]
    profile.limits = compute_limits(np.repeat(values, row_counts))
    if row_counts.sum() >= MIN_DISCLOSURE_COUNT:
        percentile_1, percentile_99 = _compute_quantiles(
            values, row_counts, weights=row_counts, levels=(0.01, 0.99)
        )
        profile.percentile_range = (percentile_1, percentile_99)
    profile.continuous = len(values) >= MIN_CONTINUOUS_CARDINALITY


def _set_group_statistics(
    distribution: GroupDistribution,
    values: np.ndarray,
    row_counts: np.ndarray,
    proportions: np.ndarray,
) -> None:
    is_frequent = (proportions >= MIN_FREQUENT_PROPORTION) & (row_counts >= MIN_DISCLOSURE_COUNT)
    distribution.frequent_values = dict(
        zip(values[is_frequent].tolist(), round_significant(proportions[is_frequent]), strict=True)
    )
    is_nonzero = (values != 0) & (row_counts > 0)
    if row_counts[is_nonzero].sum() >= MIN_ROWS_FOR_QUANTILES:
        distribution.magnitude_quantiles = _compute_quantiles(
            np.abs(values[is_nonzero]),
            row_counts[is_nonzero],
            weights=proportions[is_nonzero],
            levels=QUANTILE_LEVELS,
        )


def _compute_quantiles(
    values: np.ndarray, row_counts: np.ndarray, weights: np.ndarray, levels: tuple[float, ...]
) -> list[float]:
    """Compute the weighted quantiles of the distinct ``values``, microaggregated and rounded."""
    quantiles = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    aggregates, _ = microaggregate(quantiles, np.sort(np.repeat(values, row_counts)))
    return round_significant(aggregates, SIGNIFICANT_DIGITS)


def round_significant(numbers: np.ndarray | list[float], digits: int = 5) -> list[float]:
    """Round ``numbers`` to ``digits`` significant digits, which reduces the size of the JSON."""
    return [min(float(f"{number:.{digits}g}"), MAX_FLOAT) for number in numbers]
