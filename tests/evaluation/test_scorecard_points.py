import csv

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.cli.commands.explain import explain_file
from xaihelpers.cli.commands.freeze import freeze_study


@pytest.fixture(scope="module")
def study():
    return xh.load_study("simulated:6000")


@pytest.fixture(scope="module")
def pipeline(study):
    return xh.fit(xh.make_model("logistic_woe", study), study.split().train)


def is_matching_row(card_row, value):
    """Return whether the CSV text `value` matches `card_row`, by the documented rules."""
    match card_row["kind"]:
        case "base" | "other":
            return True
        case "pass_mark":
            return False
        case "missing":
            return value == ""
        case "code":
            return float(value) == float(card_row["value"])
        case "range":
            lower = float(card_row["above"] or "-inf")
            upper = float(card_row["up_to"] or "inf")
            return lower < float(value) <= upper
        case "category":
            return value.strip().lower() == card_row["value"].lower()
    raise ValueError(f"Unknown kind {card_row['kind']!r} in the exported card.")


def compute_scorecard_decision(card_rows, applicant):
    """Compute the decision and score of `applicant` from the exported `card_rows` only."""
    points_by_column = {}
    for card_row in card_rows:
        column = card_row["column"]
        if column not in points_by_column and is_matching_row(card_row, applicant.get(column, "")):
            points_by_column[column] = card_row["points"]
    if "" in points_by_column.values():
        return "referred", ""
    score = sum(map(int, points_by_column.values()))
    (cutoff_score,) = [int(row["points"]) for row in card_rows if row["kind"] == "pass_mark"]
    return "approved" if score >= cutoff_score else "declined", str(score)


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


# The PD of the score 540 is 4/29, so that cut-off has applicants exactly on it.
@pytest.mark.parametrize(
    ("cutoff_yaml", "has_rare_category"),
    [("", False), (f"cutoff: {4 / 29}", True), ("approval_rate: 0.6", False)],
)
def test_exported_scorecard_reproduces_decisions_of_explain_command(
    study_factory, loan_factory, tmp_path, cutoff_yaml, has_rare_category
):
    loans = loan_factory(3_000, 0)
    loans.loc[(loans.status == "lost") & (loans.index % 3 == 0), "job"] = "Sales"
    if has_rare_category:
        loans.loc[:3, "job"] = "Pilot"
    study = study_factory(loans, extra_yaml=cutoff_yaml)
    model_path = tmp_path / "model.json"
    card_path = tmp_path / "card.csv"
    applicants_path = tmp_path / "applicants.csv"
    output_path = tmp_path / "decisions.csv"
    freeze_study(str(study.source), model_path, card=card_path)

    # Include values exactly on every bin edge, an unknown category and an unexpected missing value.
    X = loans[list(study.features)].tail(1_000).reset_index(drop=True).astype({"loan": float})
    X = X[xh.load_model(model_path).decide(X).decision != "referred"].reset_index(drop=True)
    for name, edges in pd.read_csv(card_path).dropna(subset="up_to").groupby("column").up_to:
        X[name] = X[name].astype(float)
        X.loc[: len(edges) - 1, name] = edges.to_numpy()
    X.loc[30, "job"] = "Sailor"
    X.loc[31, "loan"] = np.nan
    X.to_csv(applicants_path, index=False)
    explain_file(str(model_path), applicants_path, output_path)

    card_rows = read_csv_rows(card_path)
    expected = [
        compute_scorecard_decision(card_rows, row) for row in read_csv_rows(applicants_path)
    ]
    assert [(row["decision"], row["points"]) for row in read_csv_rows(output_path)] == expected
    assert (expected[30][0] == "referred") != has_rare_category
    assert expected[31][0] == "referred"
    cutoff_score = int(card_rows[1]["points"])
    assert {("approved", str(cutoff_score)), ("declined", str(cutoff_score - 1))} <= set(expected)


def test_build_pipeline_predicts_pd_of_integer_score_and_does_not_mutate_model(study, pipeline):
    X = study.split().test.X
    expected_fingerprint = xh.fingerprint(pipeline)
    card = xh.PointsCard(pipeline)
    probabilities = xh.risk(card.build_pipeline(), X)
    np.testing.assert_allclose(probabilities, card.risk_at(card.score(X)), rtol=1e-12)
    assert xh.fingerprint(pipeline) == expected_fingerprint


def test_score_matches_model_within_rounding_error(study, pipeline):
    X = study.split().test.X
    card = xh.PointsCard(pipeline, doubling=20_000)
    probabilities = xh.risk(pipeline, X)
    rounding_errors = (card.score(X) - card.score_at(probabilities)).abs()
    assert rounding_errors.max() <= (len(xh.input_features(pipeline)) + 1) / 2
    np.testing.assert_allclose(card.risk_at(card.score(X)), probabilities, atol=1e-4)


def test_risk_at_uses_base_score_odds_and_pdo(pipeline):
    card = xh.PointsCard(pipeline, anchor=500, odds=20, doubling=40)
    assert card.risk_at(np.array([460, 500, 540])) == pytest.approx([1 / 11, 1 / 21, 1 / 41])


@pytest.mark.parametrize(("cutoff", "expected"), [(1 / 51, 600), (1 / 51.1, 601), (1 / 50.9, 600)])
def test_pass_mark_is_lowest_integer_score_with_pd_at_most_cutoff(pipeline, cutoff, expected):
    assert xh.PointsCard(pipeline).pass_mark(cutoff) == expected


def test_points_card_rejects_non_logistic_model(study):
    with pytest.raises(xh.InputError, match="expected WOEEncoder and LogisticRegression"):
        xh.PointsCard(xh.make_model("network_woe", study))
