"""The protocol's variance metric for repeated runs, and its summary tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from xaihelpers.stability.explainers import EXPLAINERS, Attributions

QUANTITIES = EXPLAINERS | {
    "prediction_calibrated": "Prediction, calibrated",
    "prediction": "Prediction",
}


def compute_top_weight_variance(weights: np.ndarray) -> float:
    """Compute the mean variance across runs of each row's top attribution in ``weights``.

    A row's top feature is the one that most often has the largest absolute attribution; ties
    resolve to the first. The variance is the population variance (``ddof=0``).

    :param weights: Attributions of shape (runs, rows, features).
    """
    _, row_count, feature_count = weights.shape
    # Rounding makes attributions that differ only by floating-point error tie.
    top_feature_by_run = np.abs(weights).round(10).argmax(axis=2)
    top_counts = (top_feature_by_run[:, :, None] == np.arange(feature_count)).sum(axis=0)
    modal_top_features = top_counts.argmax(axis=1)
    top_weights = weights[:, np.arange(row_count), modal_top_features]
    # Subtracting the first run makes the variance of identical runs exactly 0.
    return float((top_weights - top_weights[0]).var(axis=0).mean())


def summarize_experiment(units: Mapping[tuple[str, str], Attributions]) -> pd.DataFrame:
    """Return the variance of each of ``QUANTITIES``, by experiment, data set and model.

    :param units: Attributions keyed by ``(dataset, experiment)``.
    """
    rows = []
    for (dataset, experiment), attributions in sorted(units.items()):
        model_names = sorted({model_name for model_name, _ in attributions})
        for model_name in model_names:
            variances = {
                quantity: compute_top_weight_variance(attributions[model_name, quantity])
                for quantity in QUANTITIES
            }
            rows.append(
                {"experiment": experiment, "dataset": dataset, "model": model_name, **variances}
            )
    return pd.DataFrame(rows)


def build_variance_table(summary: pd.DataFrame, experiment: str, model: str) -> pd.DataFrame:
    """Return the variances for one ``experiment`` and ``model``, by data set and explainer.

    The last row is the mean over the data sets. The prediction columns are included only for the
    robustness experiment, because predictions are constant in the stability experiment.
    """
    is_selected = (summary["experiment"] == experiment) & (summary["model"] == model)
    column_labels = QUANTITIES if experiment == "robustness" else EXPLAINERS
    table = summary[is_selected].set_index("dataset")[list(column_labels)]
    table = table.rename(columns=column_labels)
    table.loc["Average"] = table.mean()
    return table.rename_axis("Data set")
