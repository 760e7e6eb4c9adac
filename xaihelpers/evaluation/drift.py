"""The population stability index (PSI), which measures drift between two samples."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri

from xaihelpers.data.loans import Loans
from xaihelpers.errors import InputError
from xaihelpers.evaluation.intervals import SampleDesign
from xaihelpers.features.bins import CategoryBins, NumericBins, weight_of_evidence
from xaihelpers.features.microaggregation import anonymize_edges
from xaihelpers.io.category_parsing import parse_categories
from xaihelpers.validation import MIN_DISCLOSURE_COUNT, is_regular_value

SIGNIFICANCE_LEVEL = 0.05


class PSIResult(NamedTuple):
    """A population stability index (``psi``) and its ``critical_value`` at the 5% level."""

    psi: float
    critical_value: float


def population_shift(
    before: ArrayLike,
    after: ArrayLike,
    bins: int = 10,
    special_codes: Iterable[float] = (),
    loans: Loans | None = None,
) -> PSIResult:
    """Compute the population stability index (PSI) between two samples of one column.

    Numeric values are binned at the quantiles of ``before``. Each category, each special code and
    the missing values have their own bin. Categories with fewer than 10 rows in ``before`` form one
    bin. These are the bins of a frozen model, so :func:`monitor` gives the same PSI.

    PSI is the information value with two samples instead of two classes, and has the same
    smoothing: if a bin is empty in one sample, both of its proportions increase by half a row of
    the smaller sample.

    :param loans: The loans that supply the sample weights and borrowers. ``before`` and ``after``
        must then be Series, which are aligned with ``loans`` by index.
    :return: A named tuple of ``psi`` and its critical value at the 5% significance level.

    >>> round(population_shift([0] * 50 + [1] * 50, [0] * 25 + [1] * 75).psi, 3)
    0.275
    """
    baseline = pd.Series(before)
    current = pd.Series(after)
    if baseline.empty or current.empty:
        raise InputError(
            f"before has {len(baseline):,} rows and after has {len(current):,}, "
            "expected at least one row in each sample."
        )
    baseline_design = SampleDesign.from_rows(baseline, loans)
    current_design = SampleDesign.from_rows(current, loans)
    binning = _fit_bins(baseline, baseline_design.weights, bins, special_codes)

    bin_count = len(binning.labels) + 1
    effective_sizes = np.empty(2)
    counts = np.empty((2, bin_count))
    samples = [(baseline, baseline_design), (current, current_design)]
    for sample_index, (values, design) in enumerate(samples):
        effective_size = design.compute_effective_size()
        scaled_weights = design.weights * effective_size / design.weights.sum()
        bin_indices = binning.locate(values) + 1  # `locate` returns -1 for an unknown category.
        counts[sample_index] = np.bincount(bin_indices, scaled_weights, minlength=bin_count)
        effective_sizes[sample_index] = effective_size

    degrees_of_freedom = max(drop_empty_bins(counts).shape[1] - 1, 1)
    critical_value = chdtri(degrees_of_freedom, SIGNIFICANCE_LEVEL) * (1 / effective_sizes).sum()
    return PSIResult(compute_psi(counts), float(critical_value))


def compute_psi(counts: np.ndarray) -> float:
    """Compute the PSI from ``counts`` of shape (2, bins), which has one row for each sample."""
    baseline_counts, current_counts = drop_empty_bins(counts)
    return float(weight_of_evidence(baseline_counts, current_counts).iv.sum())


def drop_empty_bins(counts: np.ndarray) -> np.ndarray:
    """Return the columns of ``counts``, of shape (2, bins), that are nonzero in either sample."""
    return counts[:, counts.any(axis=0)]


def compute_quantile_edges(values: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Compute the edges that divide ``values`` into ``bins`` bins of about equal total weight.

    ``values`` and ``weights`` have one element for each row. The edges are passed through
    :func:`anonymize_edges` for disclosure control.
    """
    if not len(values):
        return values
    probabilities = np.arange(1, bins) / bins
    quantiles = np.quantile(values, probabilities, weights=weights, method="inverted_cdf")
    edges, quantile_counts = np.unique(quantiles, return_counts=True)
    # A value that spans several quantiles gets its own bin. Otherwise it would dominate its bin
    # and mask drift in the smaller values.
    point_mass_lower_edges = np.nextafter(edges[quantile_counts > 1], -np.inf)
    return anonymize_edges(np.union1d(edges, point_mass_lower_edges), values)


def _fit_bins(
    column: pd.Series, weights: np.ndarray, bin_count: int, special_codes: Iterable[float]
) -> NumericBins | CategoryBins:
    """Return quantile bins for a numeric ``column``, or category bins for any other dtype.

    There are about ``bin_count`` quantile bins. A category has a bin if it has at least
    ``MIN_DISCLOSURE_COUNT`` rows.
    """
    if not pd.api.types.is_numeric_dtype(column):
        row_counts = parse_categories(column).value_counts(sort=False)
        categories = row_counts.index[row_counts >= MIN_DISCLOSURE_COUNT]
        return CategoryBins([[category] for category in categories])
    code_labels = dict.fromkeys(special_codes, "")
    values = column.to_numpy(float, na_value=np.nan)
    is_regular = is_regular_value(values, code_labels)
    edges = compute_quantile_edges(values[is_regular], weights[is_regular], bin_count)
    return NumericBins(edges, code_labels)
