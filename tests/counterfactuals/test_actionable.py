"""Tests of the recourse search on a synthetic study whose allowed changes can be enumerated."""

import json
import subprocess
import sys
from dataclasses import asdict, fields
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline

import xaihelpers as xh
from xaihelpers.counterfactuals import recourse
from xaihelpers.counterfactuals.actionable import find_actionable_features
from xaihelpers.counterfactuals.actionable_features import ActionableFeature
from xaihelpers.data.schema import Change, Feature

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: bad
bad: 1
features:
  debt: {change: {direction: down, min: 3}}
  savings: {special_codes: {-1: no account, 7: frozen}, change: {direction: up, max: 12}}
  ratio: {change: {direction: any, min: 0.2, max: 0.9}}
  age: {}
  home: {kind: categorical}
"""
ACTIONABLE_NAMES = ["debt", "savings", "ratio"]
SAVINGS_SPECIAL_CODES = {-1, 7}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng = np.random.default_rng(0)
    row_count = 2_500
    loans = pd.DataFrame(
        {
            "debt": rng.integers(0, 21, row_count),
            "savings": rng.integers(-1, 16, row_count),
            "ratio": rng.integers(0, 11, row_count) / 10,
            "age": rng.integers(20, 70, row_count),
            "home": rng.choice(["owned", "rented"], row_count),
        }
    )
    log_odds = loans.eval("0.12 * debt - 0.12 * savings + 1.5 * ratio - 0.07 * age")
    log_odds += loans.home == "rented"
    loans["bad"] = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    feature_names = loans.columns.drop("bad")
    loans[feature_names] = loans[feature_names].mask(rng.random((row_count, 5)) < 0.08)
    directory = tmp_path_factory.mktemp("study")
    loans.to_csv(directory / "loans.csv", index=False)
    (directory / "study.yml").write_text(STUDY_YAML)
    return xh.load_study(directory / "study.yml")


@pytest.fixture(scope="module")
def scorecard(study):
    return xh.fit_models(study, ["logistic_woe"])["logistic_woe"]


class FunctionClassifier(BaseEstimator):
    """A classifier whose PD is ``pd_function`` applied to the raw columns."""

    def __init__(self, pd_function):
        self.pd_function = pd_function
        self.feature_names_in_ = list(ACTIONABLE_NAMES)

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        probabilities = np.asarray(self.pd_function(X), dtype=float)
        return np.column_stack([1 - probabilities, probabilities])


def list_allowed_values(feature_name, old_value):
    """Return every value to which ``STUDY_YAML`` allows a feature to change from ``old_value``."""
    if np.isnan(old_value):
        return []
    if feature_name == "debt":
        return [value for value in range(3, 21) if value < old_value]
    if feature_name == "ratio":
        return [tenths / 10 for tenths in range(2, 10)]
    if old_value in SAVINGS_SPECIAL_CODES:
        return []
    regular_values = [value for value in range(13) if value not in SAVINGS_SPECIAL_CODES]
    return [value for value in regular_values if value > old_value]


def restrict_changes_to_debt(study, debt_change):
    """Return a copy of ``study`` in which ``debt_change`` is the only allowed change."""
    features = {}
    for name, feature in study.features.items():
        change = debt_change if name == "debt" else None
        features[name] = feature.model_copy(update={"change": change})
    return study.model_copy(update={"features": features})


def find_changed_values(pd_function, study, **overrides):
    """Return the new values that recourse proposes for one applicant, at a cut-off of 0.5."""
    applicant = {"debt": 18, "savings": 2, "ratio": 0.5, "age": 30, "home": "owned"} | overrides
    model = Pipeline([("encode", "passthrough"), ("model", FunctionClassifier(pd_function))])
    changes = xh.actionable_changes(model, study, pd.DataFrame([applicant]), cutoff=0.5)
    is_changed = changes.moved.iloc[0]
    return changes.after.iloc[0][is_changed].to_dict()


def compute_brute_force_min_cost(applicant, model, study, cutoff):
    """Return the minimum cost over all allowed changes that are approved; NaN if there is none."""
    train_values = study.split().train.X[ACTIONABLE_NAMES]
    savings = train_values.savings
    regular_values = train_values.assign(savings=savings.mask(savings.isin(SAVINGS_SPECIAL_CODES)))
    spreads = (regular_values - regular_values.median()).abs().mean()

    value_lists = []
    for name in ACTIONABLE_NAMES:
        value_lists.append([applicant[name], *list_allowed_values(name, applicant[name])])
    candidates = pd.DataFrame(product(*value_lists), columns=ACTIONABLE_NAMES, dtype=float)
    absolute_changes = (candidates - applicant[ACTIONABLE_NAMES].astype(float)).abs()
    costs = (absolute_changes / spreads).sum(axis=1)
    probabilities = xh.risk(model, candidates.assign(**applicant.drop(ACTIONABLE_NAMES)))
    return costs[probabilities <= cutoff].min()


@pytest.mark.parametrize("model_name", list(xh.MODEL_LABELS))
def test_changes_are_approved_satisfy_constraints_and_match_brute_force_cost(study, model_name):
    model = xh.fit_models(study, [model_name])[model_name]
    cutoff = xh.cutoff(model, study)
    declined = xh.declined(model, study, 40)
    changes = xh.actionable_changes(model, study, declined)
    summary = changes.summary
    after = changes.after

    assert summary.accepted.equals((xh.risk(model, after) <= cutoff).rename("accepted"))
    assert summary.accepted.equals(summary["size"].gt(0).rename("accepted"))
    pd.testing.assert_frame_equal(after[["age", "home"]], declined[["age", "home"]])
    assert after.isna().equals(declined.isna())
    for name in ACTIONABLE_NAMES:
        for old_value, new_value in zip(declined[name], after[name], strict=True):
            allowed_values = [old_value, *list_allowed_values(name, old_value)]
            assert np.isnan(old_value) or new_value in allowed_values

    min_costs = declined.apply(compute_brute_force_min_cost, axis=1, args=(model, study, cutoff))
    has_solution = min_costs.notna()
    assert (has_solution & declined.isna().any(axis=1)).any()
    # The search is heuristic if features interact, and a forest has isolated approved regions.
    max_missed_count = 1 if model_name == "random_forest" else 0
    assert (summary.accepted != has_solution).sum() <= max_missed_count
    tolerance = 1e-9 if model_name == "logistic_woe" else 0.03
    assert summary.effort.sum() == pytest.approx(min_costs[summary.accepted].sum(), rel=tolerance)


def test_integer_feature_changes_to_nearest_approved_integer(study):
    assert find_changed_values(lambda X: X.debt / 23, study) == {"debt": 11}


def test_line_search_refines_large_change_to_unit_precision(study):
    wide_range_study = restrict_changes_to_debt(study, Change(direction="down", max=1e6))
    changed_values = find_changed_values(lambda X: X.debt > 654_321, wide_range_study, debt=1e6)
    assert changed_values == {"debt": 654_321}


def test_special_codes_are_neither_proposed_nor_changed(study):
    assert find_changed_values(lambda X: X.savings < 7, study) == {"savings": 8}
    assert find_changed_values(lambda X: X.savings < 7, study, savings=-1) == {}


def test_no_change_is_proposed_if_approval_violates_bounds_or_direction(study):
    assert find_changed_values(lambda X: X.debt > 2, study) == {}
    assert find_changed_values(lambda X: X.debt < 19, study) == {}
    assert find_changed_values(lambda X: X.savings < 13, study) == {}


def test_out_of_bounds_value_is_unchanged_or_changed_to_within_bounds(study):
    assert find_changed_values(lambda X: X.ratio > 2, study, ratio=3.0) == {"ratio": 0.9}
    assert find_changed_values(lambda X: X.debt > 9, study, ratio=3.0) == {"debt": 9}


def test_search_finds_solution_that_requires_interacting_changes(study):
    def is_declined(X):
        return (X.debt > 10) | (X.savings < 9) | (X.ratio > 0.4)

    assert find_changed_values(is_declined, study) == {"debt": 10, "savings": 9, "ratio": 0.4}


def test_search_finds_approved_interval_between_coarse_grid_points(study):
    wide_range_study = restrict_changes_to_debt(study, Change(direction="down", min=0, max=1_000))
    changed_values = find_changed_values(
        lambda X: ~X.debt.between(500, 512), wide_range_study, debt=900
    )
    assert changed_values == {"debt": 512}


def test_changes_are_invariant_to_order_index_and_batch_size(study, scorecard, monkeypatch):
    declined = xh.declined(scorecard, study, 12)
    expected = xh.actionable_changes(scorecard, study, declined).after
    monkeypatch.setattr(recourse, "APPLICANTS_PER_BATCH", 5)
    reversed_rows = declined.iloc[::-1, ::-1].astype({"debt": "Int64"})
    reversed_rows = reversed_rows.assign(note="x").set_axis([0] * 12)
    reversed_result = xh.actionable_changes(scorecard, study, reversed_rows).after
    pd.testing.assert_frame_equal(reversed_result[::-1].set_axis(declined.index), expected)


def test_approved_applicants_and_empty_input_produce_no_changes(study, scorecard):
    X = study.split().test.X
    summary = xh.actionable_changes(scorecard, study, X.head(5), cutoff=1).summary
    assert summary.accepted.all()
    assert not summary["size"].any()
    assert xh.actionable_changes(scorecard, study, X.head(0)).summary.empty


@pytest.mark.parametrize("debt_change", [None, Change(direction="up", min=4.2, max=4.8)])
def test_study_without_feasible_values_produces_no_changes(study, scorecard, debt_change):
    restricted_study = restrict_changes_to_debt(study, debt_change)
    declined = xh.declined(scorecard, study, 20)
    changes = xh.actionable_changes(scorecard, restricted_study, declined)
    assert not changes.summary.accepted.any()
    assert not changes.moved.any(axis=None)


def test_actionable_changes_rejects_invalid_applicants_and_cutoff(study, scorecard):
    X = study.split().test.X.head(3)
    for applicants, cutoff, expected_message in [
        (X.drop(columns="debt"), 0.2, "debt"),
        (X.assign(savings="plenty"), 0.2, "savings"),
        (X.iloc[0], 0.2, "DataFrame"),
        (X, 20, "cutoff"),
    ]:
        with pytest.raises(xh.InputError, match=expected_message):
            xh.actionable_changes(scorecard, study, applicants, cutoff)


def test_search_grid_of_scorecard_has_neighbours_of_every_bin_edge(lender):
    scorecard = xh.fit_models(lender, ["logistic_woe"])["logistic_woe"]
    features = find_actionable_features(scorecard, lender, lender.split().train)
    (loan,) = [feature for feature in features if feature.name == "loan"]
    edges = scorecard["encode"].bins_["loan"].edges
    assert len(edges) > 1
    breakpoints = np.r_[loan.low, edges, loan.high].round()
    expected = np.unique(np.r_[breakpoints - 1, breakpoints, breakpoints + 1]).tolist()
    assert loan.grid == loan.fine_grid == expected


def test_json_round_trip_of_actionable_features_preserves_changes(study, scorecard):
    declined = xh.declined(scorecard, study, 12)
    features = find_actionable_features(scorecard, study, study.split().train)
    serialized = json.dumps([asdict(feature) for feature in features])
    deserialized_features = [ActionableFeature(**record) for record in json.loads(serialized)]
    changes = recourse.find_minimal_changes(
        lambda rows: xh.risk(scorecard, rows),
        declined,
        deserialized_features,
        xh.cutoff(scorecard, study),
    )
    assert changes.moved.any(axis=None)
    expected = xh.actionable_changes(scorecard, study, declined)
    pd.testing.assert_frame_equal(changes.after, expected.after)


def test_actionable_feature_fields_match_frozen_model_keys():
    expected = [
        "name",
        "direction",
        "low",
        "high",
        "codes",
        "decimals",
        "spread",
        "grid",
        "fine_grid",
    ]
    assert [field.name for field in fields(ActionableFeature)] == expected


def test_recourse_module_does_not_import_modelling_libraries():
    code = "import sys, xaihelpers.counterfactuals.recourse; print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "scipy", "optbinning", "shap", "keras"} & set(imported_modules)


def test_spread_uses_sample_weights():
    feature = ActionableFeature.from_training_values(
        "debt",
        Feature(change=Change()),
        values=np.array([0.0, 1, 10]),
        weights=np.array([1, 1, 6]),
        bin_edges=None,
    )
    assert feature.spread == (10 + 9) / 8  # The weighted median is 10.


def test_actionable_changes_and_calibrated_rules_support_external_classifier(study):
    train, validation, _ = study.split()
    model = HistGradientBoostingClassifier(max_iter=20).fit(train.X, train.y)
    declined = xh.declined(model, study, 5)
    changes = xh.actionable_changes(model, study, declined)
    is_approved = model.predict_proba(changes.after)[:, 1] <= xh.cutoff(model, study)
    assert is_approved.any()
    assert is_approved.tolist() == changes.summary.accepted.tolist()
    rules = xh.calibrated_rules(model, declined, validation, study.features)
    assert (rules.factual.query("rule == 'home is rented'").weight > 0).any()
