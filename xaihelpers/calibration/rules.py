"""Calibrated explanations that support sample weights, missing values and categorical features."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xaihelpers.calibration.alternatives import Alternatives, find_alternatives
from xaihelpers.calibration.rule_columns import RuleMatrix
from xaihelpers.calibration.venn_abers import VennAbers
from xaihelpers.data.loans import Loans
from xaihelpers.data.schema import Feature
from xaihelpers.errors import InputError
from xaihelpers.io.column_parsing import parse_numbers
from xaihelpers.models.scoring import risk
from xaihelpers.validation import select_columns

EFFECT_TOLERANCE = 1e-12


class CalibratedRules(NamedTuple):
    """The three tables from :func:`calibrated_rules`, on the scale of the calibrated PD.

    ``prediction`` has the applicants' index and the columns ``probability``, ``low`` and ``high``.
    ``factual`` and ``counterfactual`` have one row for each rule: the ``applicant``'s position, the
    ``feature``, the ``rule`` and the applicant's ``value`` as text, and an estimate with its bounds
    ``low`` and ``high``. In ``factual`` the estimate is ``weight``, which is positive if the
    condition increases the PD. In ``counterfactual`` it is the ``probability`` under the rule,
    averaged over the values in ``tried``. Rules with no effect are omitted, and the names of
    categories with few calibration rows are suppressed.
    """

    prediction: pd.DataFrame
    factual: pd.DataFrame
    counterfactual: pd.DataFrame


class Rule(NamedTuple):
    """One rule for one applicant. ``statistics`` holds the table columns that follow ``rule``."""

    applicant_index: int
    column_index: int
    text: str
    statistics: tuple[str | float, ...]


def calibrated_rules(
    model: Any, X: pd.DataFrame, calibration: Loans, features: Mapping[str, Feature] | None = None
) -> CalibratedRules:
    """Compute factual and counterfactual rules for each applicant in ``X``, in original units.

    On unweighted numeric data without missing values, the rules equal those of the
    ``calibrated-explanations`` package with ``condition_source="observed"``, except for the
    rounding described in :class:`VennAbers`. Unlike in that package, missing values and special
    codes have separate rules, and sample weights apply to the calibration, the thresholds and the
    perturbed values.

    :param model: A fitted classifier. Its features are matched to the columns of ``X`` by name.
    :param calibration: Loans that the model was not trained on.
    :param features: The study's features. By default every column is a feature, and a non-numeric
        column is categorical.
    """
    if X.empty:
        raise InputError(f"`X` has shape {X.shape}, expected at least one row and one column.")
    if calibration.y.nunique() < 2:
        raise InputError(
            f"`calibration.y` has the classes {calibration.y.unique().tolist()}, "
            "expected both 0 and 1."
        )
    calibration = calibration.in_order()
    features = features or _infer_features(calibration.X)
    X_calibration = _parse_features(calibration.X, features)
    X = _parse_features(X, features)
    calibrator = VennAbers(risk(model, X_calibration), calibration)

    def predict_with_bounds(rows: pd.DataFrame) -> np.ndarray:
        """Return the calibrated PD and its bounds for ``rows``, with shape (3, len(rows))."""
        scores = risk(model, rows)
        return np.array([calibrator.probability(scores), *calibrator.bounds(scores)])

    predictions = predict_with_bounds(X)
    matrix = RuleMatrix(X_calibration, X, features)
    calibration_rows, applicant_rows = np.split(matrix.values, [len(X_calibration)])
    sample_weight = None if calibration.weights is None else calibration.sample_weight
    factual, counterfactual = find_alternatives(
        applicant_rows,
        calibration_rows,
        calibration.y.to_numpy(int),
        matrix.categorical,
        sample_weight,
    )

    factual_predictions = predict_with_bounds(matrix.decode(factual.rows))
    factual_rules = _iter_factual_rules(
        matrix, applicant_rows, factual, predictions, factual_predictions
    )
    counterfactual_predictions = predict_with_bounds(matrix.decode(counterfactual.rows))
    counterfactual_rules = _iter_counterfactual_rules(
        matrix, counterfactual, predictions, counterfactual_predictions
    )
    return CalibratedRules(
        prediction=pd.DataFrame(predictions.T, X.index, ["probability", "low", "high"]),
        factual=_build_rule_table(matrix, factual_rules, ["weight", "low", "high"]),
        counterfactual=_build_rule_table(
            matrix, counterfactual_rules, ["tried", "probability", "low", "high"]
        ),
    )


def _iter_factual_rules(
    matrix: RuleMatrix,
    applicant_rows: np.ndarray,
    alternatives: Alternatives,
    predictions: np.ndarray,
    perturbed_predictions: np.ndarray,
) -> Iterator[Rule]:
    """Yield a rule for each element of ``applicant_rows`` that has a non-zero weight.

    A weight counts as zero if its absolute value is at most ``EFFECT_TOLERANCE``.
    """
    probabilities = predictions[0]
    perturbed_probabilities, perturbed_lower, perturbed_upper = perturbed_predictions
    weights = alternatives.compute_weights(probabilities, perturbed_probabilities)
    # A weight is a difference, so its lower bound comes from the upper bound of the perturbed PD.
    lower_bounds = alternatives.compute_weights(probabilities, perturbed_upper)
    upper_bounds = alternatives.compute_weights(probabilities, perturbed_lower)
    intervals = {
        (entry.row_index, entry.column_index): entry.interval for entry in alternatives.entries
    }
    for element, interval in intervals.items():
        if abs(weights[element]) <= EFFECT_TOLERANCE:
            continue
        applicant_index, column_index = element
        column = matrix.columns[column_index]
        # A numeric value lies in the complement of its alternative's interval.
        if interval is None:
            text = column.format_level_rule(applicant_rows[element], is_factual=True)
        elif interval[0] == -np.inf:
            text = column.format_interval_rule(interval[1], np.inf)
        else:
            text = column.format_interval_rule(-np.inf, interval[0])
        statistics = (weights[element], lower_bounds[element], upper_bounds[element])
        yield Rule(applicant_index, column_index, text, statistics)


def _iter_counterfactual_rules(
    matrix: RuleMatrix,
    alternatives: Alternatives,
    predictions: np.ndarray,
    perturbed_predictions: np.ndarray,
) -> Iterator[Rule]:
    """Yield a rule for each of ``alternatives`` that changes the calibrated PD or its bounds.

    Changes of at most ``EFFECT_TOLERANCE`` and alternatives with a rare category are omitted.
    """
    mean_predictions = np.column_stack(
        [alternatives.average_by_alternative(values) for values in perturbed_predictions]
    )
    for entry, mean_prediction in zip(alternatives.entries, mean_predictions, strict=True):
        if np.abs(mean_prediction - predictions[:, entry.row_index]).max() <= EFFECT_TOLERANCE:
            continue
        column = matrix.columns[entry.column_index]
        if entry.interval is not None:
            text = column.format_interval_rule(*entry.interval)
            values_text = column.format_values(np.array(entry.values))
        elif entry.values[0] in column.rare_codes:
            continue
        else:
            text = column.format_level_rule(entry.values[0], is_factual=False)
            values_text = ""
        yield Rule(entry.row_index, entry.column_index, text, (values_text, *mean_prediction))


def _build_rule_table(
    matrix: RuleMatrix, rules: Iterable[Rule], statistic_names: list[str]
) -> pd.DataFrame:
    records = []
    for rule in sorted(rules, key=lambda rule: (rule.applicant_index, rule.column_index)):
        feature_name = matrix.columns[rule.column_index].name
        value = matrix.format_applicant_value(rule.applicant_index, rule.column_index)
        records.append((rule.applicant_index, feature_name, value, rule.text, *rule.statistics))
    column_names = ["applicant", "feature", "value", "rule", *statistic_names]
    return pd.DataFrame(records, columns=column_names)


def _infer_features(X: pd.DataFrame) -> dict[str, Feature]:
    is_numeric = X.dtypes.map(pd.api.types.is_numeric_dtype)
    return {
        name: Feature(label=str(name), kind="numeric" if is_numeric[name] else "categorical")
        for name in X
    }


def _parse_features(X: pd.DataFrame, features: Mapping[str, Feature]) -> pd.DataFrame:
    """Select the columns of ``features`` from ``X``, and parse the numeric ones as floats."""
    columns = {
        name: parse_numbers(column) if features[name].kind == "numeric" else column
        for name, column in select_columns(X, list(features)).items()
    }
    return pd.DataFrame(columns)
