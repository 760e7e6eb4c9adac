"""Global feature importance, and a wrapper of shap's beeswarm plot that uses the same ranking."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from xaihelpers.errors import InputError
from xaihelpers.plots.explanations import ExplanationLike, get_feature_names
from xaihelpers.plots.labels import clipped
from xaihelpers.plots.theme import LOW_TO_HIGH
from xaihelpers.validation import validate_sample_weight

MAX_POINTS_PER_FEATURE = 2000


def importance(explanation: ExplanationLike, weights: ArrayLike | None = None) -> pd.Series:
    """Compute each feature's mean absolute attribution, sorted in descending order.

    This is the row order of :func:`beeswarm`. Features with zero importance are omitted.

    :param weights: The sample weight of each explained row.
    """
    if np.ndim(explanation.values) != 2:
        raise InputError(
            f"explanation.values has shape {np.shape(explanation.values)}, "
            "expected (rows, features)."
        )
    importances = _compute_sorted_importances(explanation.values, weights)
    importances.index = get_feature_names(explanation)[importances.index]
    return importances[importances.to_numpy() > 0]


def draw_beeswarm(
    ax: Axes,
    attributions: np.ndarray,
    explanation: ExplanationLike,
    max_features: int,
    weights: ArrayLike | None = None,
) -> None:
    """Draw the ``max_features`` most important columns of ``attributions`` on ``ax``.

    :param attributions: An array of shape (rows, features).
    :param explanation: The source of the feature names, and of the feature values whose ranks
        determine the colours.
    """
    import shap

    importances = _compute_sorted_importances(attributions, weights)
    nonzero_count = max(int(np.count_nonzero(importances)), 1)
    feature_count = min(max_features, nonzero_count)
    feature_indices = importances.index[:feature_count]
    row_indices = _sample_row_indices(validate_sample_weight(weights, len(attributions), "weights"))
    selection = np.ix_(row_indices, feature_indices)

    feature_values = pd.DataFrame(np.asarray(explanation.data)[selection])
    value_ranks = feature_values.apply(pd.to_numeric, errors="coerce").rank()
    labels = [clipped(name) for name in get_feature_names(explanation)[feature_indices]]
    sampled_explanation = shap.Explanation(
        attributions[selection], data=value_ranks.to_numpy(), feature_names=labels
    )
    with _seed_global_rng(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")  # a categorical feature has no ranks
        shap.plots.beeswarm(
            sampled_explanation,
            max_display=feature_count,
            order=np.arange(feature_count),
            ax=ax,
            show=False,
            color=LOW_TO_HIGH,
            color_bar=False,
            s=9,
            plot_size=None,
        )
    ax.set_yticks(range(feature_count), labels[::-1], parse_math=False, fontsize=9)
    ax.tick_params(labelsize=9)
    ax.tick_params(axis="y", length=0)
    ax.grid(visible=False, axis="y")
    ax.set_ylim(-0.6, feature_count - 0.4)
    ax.set_xlabel("", fontsize=10)


def add_colorbar(figure: Figure, axes: Axes | np.ndarray) -> None:
    """Add the colorbar for the feature values of :func:`draw_beeswarm` beside ``axes``."""
    colorbar = figure.colorbar(ScalarMappable(cmap=LOW_TO_HIGH), ax=axes, aspect=40, pad=0.02)
    colorbar.set_ticks([0, 1], labels=["Low", "High"], fontsize=9)
    colorbar.set_label("Feature value\n(grey: missing, code, category)", labelpad=-18, fontsize=8)
    colorbar.outline.set_visible(False)


def _compute_sorted_importances(attributions: np.ndarray, weights: ArrayLike | None) -> pd.Series:
    """Return each column's mean absolute value of ``attributions``, in descending order.

    The mean is weighted by ``weights``, and the result is indexed by column index.
    """
    if weights is not None:
        weights = validate_sample_weight(weights, len(attributions), "weights")
    importances = pd.Series(np.average(np.abs(attributions), axis=0, weights=weights))
    return importances.sort_values(ascending=False, kind="stable")


def _sample_row_indices(weights: np.ndarray) -> np.ndarray:
    """Draw a systematic sample of row indices, with probabilities proportional to ``weights``.

    The sample size is at most ``MAX_POINTS_PER_FEATURE``. If all weights are equal, no index is
    repeated.
    """
    permutation = np.random.default_rng(0).permutation(len(weights))
    sample_size = min(len(weights), MAX_POINTS_PER_FEATURE)
    thresholds = (np.arange(sample_size) + 0.5) / sample_size * weights.sum()
    cumulative_weights = np.cumsum(weights[permutation])
    return permutation[np.searchsorted(cumulative_weights, thresholds)]


@contextmanager
def _seed_global_rng() -> Iterator[None]:
    """Seed NumPy's global RNG, which shap uses for jitter, and restore its state on exit."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(state)
