"""Validation of a batch of applicants against the training distribution of each feature.

A column is rejected only for a statistically significant anomaly that exceeds the thresholds for
drift. A batch of only the highest-risk or lowest-risk applicants can have such a column, so its
risk group is inferred from the other columns and used as the reference distribution.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from xaihelpers.data.schema import Feature
from xaihelpers.display.prose import count
from xaihelpers.io.notes import quote_values
from xaihelpers.serving.feature_profiles import (
    MIN_FREQUENT_PROPORTION,
    QUANTILE_LEVELS,
    RISK_GROUPS,
    FeatureProfile,
    GroupDistribution,
    RiskGroup,
)
from xaihelpers.validation import is_regular_value

# Sampling error alone triggers a check in fewer than one batch in a million.
MIN_NEGATIVE_LOG_P_VALUE = np.log(1e6)
# A floor on the null hypothesis's proportion, so that a few outliers cannot reject a batch.
MIN_NULL_PROPORTION = 0.05
# This factor exceeds long-term drift, and is below the ratio of yearly to monthly values (12).
MEDIAN_SCALE_FACTOR = 5
# A magnitude is an outlier if it is beyond the 1st or 99th training percentile by this factor.
OUTLIER_SCALE_FACTOR = 3
MIN_OUTLIER_FRACTION = 0.2
MIN_CONSTANT_FRACTION = 0.9
# A value with this proportion in the highest-risk or lowest-risk group is exempt from the check.
TAIL_EXEMPTION_PROPORTION = 0.25
# A continuous column with this many distinct values indicates independent rows.
MIN_INDEPENDENT_CARDINALITY = 20


class ExcessThresholds(NamedTuple):
    """The minimum proportion of a batch, and odds ratio to training, at which a check fails."""

    proportion: float
    odds_ratio: float


MISSING_VALUE_THRESHOLDS = ExcessThresholds(proportion=1 / 3, odds_ratio=6)
# For a special code, a constant or the unknown categories.
SINGLE_VALUE_THRESHOLDS = ExcessThresholds(proportion=0.5, odds_ratio=30)


def find_batch_errors(X: pd.DataFrame, profiles: Mapping[str, FeatureProfile]) -> dict[str, str]:
    """Return an error message for each column of ``X`` that is inconsistent with its profile.

    A column that has no entry in ``profiles`` is ignored.
    """
    if len(X) < 2:
        return {}
    X = X[list(profiles)]
    if all(column.isna().all() for _, column in X.items()):
        return dict.fromkeys(X, "missing in every row")
    independent_row_count = _count_independent_rows(X, profiles)

    def find_column_errors(names: Collection[str], group: RiskGroup) -> dict[str, str]:
        errors = {}
        for name in names:
            validator = ColumnValidator(X[name], profiles[name], group, independent_row_count)
            first_error = next(validator.iter_errors(), None)
            if first_error:
                errors[name] = first_error
        return errors

    errors = find_column_errors(list(X), "all")
    if not errors:
        return errors
    group = _infer_risk_group(X.drop(columns=list(errors)), profiles)
    if group == "all":
        return errors
    return {name: errors[name] for name in find_column_errors(errors, group)}


def describe_unknown_categories(
    X: pd.DataFrame, profiles: Mapping[str, FeatureProfile]
) -> Iterator[str]:
    """Yield a warning for each column of ``X`` with categories that are not in its profile."""
    for name, profile in profiles.items():
        if profile.bins.categories is None:
            continue
        unknown_values = _select_unknown_categories(X[name], profile)
        if len(unknown_values):
            yield (
                f"Column '{name}': a category that is absent or rare in the training data, for "
                f"{count(len(unknown_values), 'applicant')} "
                f"({quote_values(unknown_values.unique(), 3)})."
            )


@dataclass(frozen=True)
class ColumnValidator:
    """Compares one column of a batch with the training distribution of one risk group.

    :param independent_row_count: The sample size for the significance tests.
    """

    column: pd.Series
    profile: FeatureProfile
    group: RiskGroup
    independent_row_count: int

    @property
    def distribution(self) -> GroupDistribution:
        return self.profile.groups[self.group]

    def iter_errors(self) -> Iterator[str]:
        """Yield a message for each failed check. The checks run lazily, in order of priority."""
        yield from self._check_missing_values()
        if self.profile.bins.categories is not None:
            yield from self._check_categories(self.profile.bins.categories)
            return
        values = self.column.to_numpy()
        yield from self._check_special_codes(values)
        yield from self._check_infinite_values(values)
        yield from self._check_regular_values(values)

    def _check_missing_values(self) -> Iterator[str]:
        proportion = self.column.isna().mean()
        train_proportion = self.distribution.proportions[-1]
        row_count = self.independent_row_count if self.profile.has_missing else len(self.column)
        # Selecting the extreme PDs of a risk group also selects for informative missing values.
        thresholds = MISSING_VALUE_THRESHOLDS if self.group == "all" else SINGLE_VALUE_THRESHOLDS
        if self._is_excessive_proportion(proportion, train_proportion, row_count, thresholds):
            yield f"missing {_format_proportions(proportion, train_proportion)}"

    def _check_categories(self, train_categories: list[str]) -> Iterator[str]:
        unknown_values = _select_unknown_categories(self.column, self.profile)
        proportion = len(unknown_values) / len(self.column)
        train_proportion = self.distribution.proportions[-2]
        if self._is_excessive_proportion(proportion, train_proportion, self.independent_row_count):
            expected = quote_values(train_categories, 5) or "other categories"
            yield (
                f"unknown categories such as {quote_values(unknown_values.unique()[:3])} in "
                f"{proportion:.0%} of the rows; the training data has {expected}"
            )

    def _check_special_codes(self, values: np.ndarray) -> Iterator[str]:
        special_codes = self.profile.bins.special_codes
        train_proportions = self.distribution.proportions[-1 - len(special_codes) : -1]
        for code, train_proportion in zip(special_codes, train_proportions, strict=True):
            proportion = (values == code).mean()
            if self._is_excessive_proportion(
                proportion, train_proportion, self.independent_row_count
            ):
                yield f"special code {code:g} {_format_proportions(proportion, train_proportion)}"

    def _check_infinite_values(self, values: np.ndarray) -> Iterator[str]:
        is_infinite = np.isinf(values)
        if _has_excess_outliers(is_infinite, len(values)):
            yield f"infinite in {is_infinite.mean():.0%} of the rows, expected finite values"

    def _check_regular_values(self, values: np.ndarray) -> Iterator[str]:
        """Yield range, variance and scale errors for finite ``values`` except special codes."""
        profile = self.profile
        sorted_values = np.sort(values[is_regular_value(values, profile.bins.special_codes)])
        if not len(sorted_values) or profile.limits is None or profile.percentile_range is None:
            return
        ranks = np.rint(np.array([0.01, 0.5, 0.99]) * (len(sorted_values) - 1)).astype(int)
        percentile_1, median, percentile_99 = sorted_values[ranks]
        train_range = f"most training values range {format_range(*profile.percentile_range)}"
        if percentile_1 == percentile_99:
            range_error = f"values are {_format_number(percentile_1)}, but {train_range}"
        else:
            batch_range = format_range(percentile_1, percentile_99)
            range_error = f"values range {batch_range}, but {train_range}"

        lower_limit, upper_limit = profile.limits
        is_out_of_range = (sorted_values < lower_limit) | (sorted_values > upper_limit)
        if _has_excess_outliers(is_out_of_range, len(sorted_values)):
            yield range_error

        median_proportion = (values == median).mean()
        if self._is_unexpected_constant(median, median_proportion):
            yield (
                f"{median_proportion:.0%} of the values are {_format_number(median)}, "
                f"but {train_range}"
            )

        magnitudes = np.abs(sorted_values[sorted_values != 0])
        train_quantiles = self.distribution.magnitude_quantiles
        row_count = min(self.independent_row_count, len(magnitudes))
        if not train_quantiles or not len(magnitudes):
            return
        if _has_scale_shift(magnitudes, train_quantiles, row_count):
            yield (
                f"{range_error} (median magnitude {_format_number(np.median(magnitudes))}, "
                f"expected about {_format_number(np.median(train_quantiles))}). "
                "Check for a different unit or a swapped column."
            )

    def _is_unexpected_constant(self, value: float, proportion: float) -> bool:
        # One frequent value of a count or a flag defines a segment, such as the loans of one term.
        is_frequent = value in self.profile.groups["all"].frequent_values
        is_segment = is_frequent and not self.profile.continuous
        if proportion < MIN_CONSTANT_FRACTION or is_segment:
            return False
        train_proportion = self.distribution.frequent_values.get(value, MIN_FREQUENT_PROPORTION)
        return self._is_excessive_proportion(
            proportion, train_proportion, self.independent_row_count
        )

    def _is_excessive_proportion(
        self,
        proportion: float,
        train_proportion: float,
        row_count: int,
        thresholds: ExcessThresholds = SINGLE_VALUE_THRESHOLDS,
    ) -> bool:
        """Return whether ``proportion`` exceeds ``train_proportion`` by ``thresholds``.

        The excess must also be statistically significant for the sample size ``row_count``.
        """
        if proportion < thresholds.proportion:
            return False
        if self.group != "all" and train_proportion >= TAIL_EXEMPTION_PROPORTION:
            return False
        # The odds ratio is cross-multiplied, because either proportion can be 0 or 1.
        threshold = thresholds.odds_ratio * train_proportion * (1 - proportion)
        has_higher_odds = proportion * (1 - train_proportion) >= threshold
        return has_higher_odds and _is_significant_excess(proportion, train_proportion, row_count)


def _has_scale_shift(magnitudes: np.ndarray, train_quantiles: list[float], row_count: int) -> bool:
    """Return whether ``magnitudes`` differ in scale from ``train_quantiles``.

    :func:`_has_downward_shift` is applied in both directions, with the sample size ``row_count``.
    """
    with np.errstate(divide="ignore"):
        log_values = np.log(magnitudes)
        log_quantiles = np.log(train_quantiles)
    if _has_downward_shift(log_values, log_quantiles, row_count):
        return True
    return _has_downward_shift(-log_values, -log_quantiles[::-1], row_count)


def _has_downward_shift(log_values: np.ndarray, log_quantiles: np.ndarray, row_count: int) -> bool:
    """Return whether ``log_values`` are significantly below the training ``log_quantiles``.

    Either ``MIN_OUTLIER_FRACTION`` of the values are below the 1st percentile by a factor of
    ``OUTLIER_SCALE_FACTOR``, or over half are below the median by a factor of
    ``MEDIAN_SCALE_FACTOR``. ``row_count`` is the sample size of the test.
    """
    is_outlier = log_values < log_quantiles[0] - np.log(OUTLIER_SCALE_FACTOR)
    if _has_excess_outliers(is_outlier, row_count):
        return True
    train_median = np.median(log_quantiles)
    threshold = train_median - np.log(MEDIAN_SCALE_FACTOR)
    proportion = (log_values < threshold).mean()
    train_proportion = QUANTILE_LEVELS[np.searchsorted(log_quantiles, threshold)]
    # A change of unit preserves the distribution's shape. One end of a sorted file is truncated.
    upper_spread = np.ptp(np.quantile(log_values, [0.5, 0.9]))
    train_upper_spread = log_quantiles[QUANTILE_LEVELS.index(0.9)] - train_median
    is_truncated = upper_spread < train_upper_spread / 2
    if proportion <= 0.5 or is_truncated:
        return False
    return _is_significant_excess(proportion, train_proportion, row_count)


def _has_excess_outliers(is_outlier: np.ndarray, row_count: int) -> bool:
    proportion = is_outlier.mean()
    return proportion >= MIN_OUTLIER_FRACTION and _is_significant_excess(proportion, 0, row_count)


def _is_significant_excess(proportion: float, null_proportion: float, row_count: int) -> bool:
    """Return whether ``proportion`` significantly exceeds ``null_proportion``.

    The negative logarithm of the Chernoff bound for the sample size ``row_count`` must exceed
    ``MIN_NEGATIVE_LOG_P_VALUE``.
    """
    null_proportion = min(max(null_proportion, MIN_NULL_PROPORTION), 1 - 1e-9)
    if proportion <= null_proportion:
        return False
    kl_divergence = proportion * np.log(proportion / null_proportion)
    if proportion < 1:
        kl_divergence += (1 - proportion) * np.log((1 - proportion) / (1 - null_proportion))
    return row_count * kl_divergence > MIN_NEGATIVE_LOG_P_VALUE


def _count_independent_rows(X: pd.DataFrame, profiles: Mapping[str, FeatureProfile]) -> int:
    """Estimate the number of distinct applicants in ``X``.

    Duplicates of an applicant count once, even if one continuous feature varies between them.
    """
    sample = X.iloc[:: len(X) // 1000 + 1]
    cardinalities = [
        sample[name].nunique() for name, profile in profiles.items() if profile.continuous
    ]
    cardinalities = sorted(filter(None, cardinalities), reverse=True)
    if len(cardinalities) < 2 or cardinalities[1] >= MIN_INDEPENDENT_CARDINALITY:
        return len(X)
    # With only two continuous features, one may be constant because it is corrupted. The second
    # cardinality is then used only if all other columns are constant too.
    has_one_varying_column = X.shape[1] > 2 and (sample.nunique(dropna=False) > 1).sum() == 1
    if len(cardinalities) > 2 or has_one_varying_column:
        applicant_count = cardinalities[1]
    else:
        applicant_count = cardinalities[0]
    if applicant_count < min(MIN_INDEPENDENT_CARDINALITY, len(X) / 4):
        return applicant_count
    return len(X)


def _infer_risk_group(X: pd.DataFrame, profiles: Mapping[str, FeatureProfile]) -> RiskGroup:
    """Return the risk group under which the binned columns of ``X`` have the highest likelihood."""
    log_likelihoods = dict.fromkeys(RISK_GROUPS, 0.0)
    for name, column in X.items():
        profile = profiles[name]
        batch_proportions = profile.bins.compute_proportions(column)
        overall_proportions = np.array(profile.groups["all"].proportions)
        for group, distribution in profile.groups.items():
            lift = np.divide(
                distribution.proportions,
                overall_proportions,
                out=np.ones(len(batch_proportions)),
                where=overall_proportions > 0,
            )
            # An equal mixture with the overall distribution keeps an empty bin's term finite.
            log_likelihoods[group] += batch_proportions @ np.log((1 + lift) / 2)
    return max(log_likelihoods, key=log_likelihoods.__getitem__)


def _select_unknown_categories(column: pd.Series, profile: FeatureProfile) -> pd.Series:
    other_index = profile.bins.bin_count - 2
    return column[profile.bins.find_bin_indices(column) == other_index]


def _format_proportions(proportion: float, train_proportion: float) -> str:
    return f"in {proportion:.0%} of the rows, compared with {train_proportion:.0%} in training"


def _format_number(value: float) -> str:
    return Feature().describe(value)


def format_range(lower: float, upper: float) -> str:
    """Format a numeric range as ``from 1,200 to 3,400``."""
    return f"from {_format_number(lower)} to {_format_number(upper)}"
