import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.data.schema import Feature, Reason, read_study_file
from xaihelpers.data.study import BUILT_IN_STUDIES
from xaihelpers.serving.lowest_risk_ranges import find_lowest_risk_ranges

STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
features:
  lines:
    label: Credit lines
    direction: u_shaped
    low_reason: {code: R1, text: Too few credit lines}
    high_reason: {code: R2, text: Too many credit lines}
  ratio:
    label: Debt to income
    direction: higher_risk
    special_codes: {-9: no record}
    reason: {code: R3, text: Excessive obligations}
  home: {label: Home, kind: categorical, reason: {code: R4, text: Housing situation}}
"""


@pytest.fixture(scope="module")
def study(study_factory):
    """A study whose PD is lowest at ``lines`` = 30, while the median of ``lines`` is about 18."""
    rng = np.random.default_rng(0)
    row_count = 4_000
    loans = pd.DataFrame(
        {
            "lines": (60 * rng.random(row_count) ** 1.7).round(),
            "ratio": rng.uniform(0, 60, row_count).round(1),
            "home": rng.choice(["owned", "rented"], row_count),
        }
    )
    log_odds = (loans.lines - 30).abs() / 7 + loans.ratio / 30 + (loans.home == "rented") - 5
    loans["y"] = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    loans.loc[:99, "ratio"] = np.tile([np.nan, -9], 50)
    loans.loc[:99, "y"] = (np.arange(100) < 80).astype(int)
    return study_factory(loans, STUDY_YAML)


def replace_feature(study, name, **changes):
    features = study.features | {name: study.features[name].model_copy(update=changes)}
    return study.model_copy(update={"features": features})


def get_reasons(study, name, values, model=None):
    """Return the text and the code for each value, given that only feature `name` is adverse."""
    X = study.loans.X.head(len(values)).assign(**{name: values})
    attributions = np.tile(X.columns == name, (len(X), 1))
    table = xh.adverse_reasons(attributions, X, study, k=1, codes=True, model=model)
    return list(table.itertuples(index=False, name=None))


def test_missing_value_and_special_code_have_distinct_reason_texts_and_codes(study):
    assert get_reasons(study, "ratio", [55, np.nan, -9]) == [
        ("Excessive obligations", "R3"),
        ("Debt to income is missing", "R3:missing"),
        ("Debt to income: no record", "R3:-9"),
    ]
    assert get_reasons(study, "home", ["rented", None]) == [
        ("Housing situation", "R4"),
        ("Home is missing", "R4:missing"),
    ]


@pytest.mark.parametrize("name", ["ratio", "home"])
def test_missing_reason_overrides_default_reason_for_missing_value(study, name):
    study = replace_feature(study, name, missing_reason=Reason(code="R9", text="Not stated"))
    assert get_reasons(study, name, [np.nan]) == [("Not stated", "R9")]


@pytest.mark.parametrize("direction", ["u_shaped", "unconstrained", None])
def test_non_monotone_feature_uses_declared_reason_code_with_generated_text(study, direction):
    reason = Reason(code="R1", text="Too few credit lines")
    study = replace_feature(
        study, "lines", direction=direction, reason=reason, low_reason=None, high_reason=None
    )
    expected = [("Credit lines is 1", "R1"), ("Credit lines is 58", "R1")]
    assert get_reasons(study, "lines", [1, 58]) == expected


def test_low_and_high_reasons_are_not_selected_without_model(study):
    assert get_reasons(study, "lines", [58]) == [("Credit lines is 58", "lines")]


@pytest.mark.parametrize("model_name", ["logistic_woe", "logistic_monotone", "boosted_trees"])
def test_low_and_high_reasons_are_relative_to_lowest_risk_range_not_median(study, model_name):
    model = xh.fit_models(study, [model_name])[model_name]
    assert study.loans.X.lines.median() < 20
    reasons = get_reasons(study, "lines", [1, 21, 45, 59], model)
    assert [code for _, code in reasons] == ["R1", "R1", "R2", "R2"]


def test_declared_reason_text_is_not_used_if_model_violates_declared_direction(study):
    reason = Reason(code="R3", text="Too little debt")
    study = replace_feature(study, "ratio", direction="lower_risk", reason=reason)
    model = xh.fit_models(study, ["logistic_raw"])["logistic_raw"]
    assert get_reasons(study, "ratio", [55], model) == [("Debt to income is 55", "R3")]


def test_lowest_risk_range_excludes_positive_value_of_rare_binary_feature(study_factory):
    loans = pd.DataFrame({"flag": [1] * 15 + [0] * 1985, "y": [1] * 13 + [0] * 1800 + [1] * 187})
    study_yaml = STUDY_YAML.partition("  lines:")[0]
    study_yaml += "  flag: {direction: higher_risk, reason: {code: R1, text: Bankruptcy}}"
    study = study_factory(loans, study_yaml)
    model = xh.fit(xh.make_model("logistic_raw", study), study.loans)
    assert find_lowest_risk_ranges(model, study) == {"flag": (None, 0)}


def test_missing_value_attribution_is_not_merged_into_shared_reason_code(study):
    shared_reason = study.features["ratio"].reason
    lines = Feature(label="Credit lines", direction="higher_risk", reason=shared_reason)
    study = study.model_copy(update={"features": study.features | {"lines": lines}})
    X = study.loans.X.head(2).assign(lines=50, ratio=[55, np.nan])
    attributions = pd.DataFrame({"lines": 0.3, "ratio": 0.4, "home": 0.5}, X.index)[X.columns]
    table = xh.adverse_reasons(attributions.to_numpy(), X, study, k=3)
    assert table.to_numpy().tolist() == [
        ["Excessive obligations", "Housing situation", ""],
        ["Housing situation", "Debt to income is missing", "Excessive obligations"],
    ]


def test_tied_attributions_are_ordered_by_feature_name(study):
    X = study.loans.X.head(1).assign(lines=50, ratio=55)
    table = xh.adverse_reasons(np.ones((1, 3)), X, study, k=3, codes=True)
    assert table.iloc[0, 3:].tolist() == ["R4", "lines", "R3"]


@pytest.mark.parametrize("model_name", ["logistic_woe", "boosted_trees"])
def test_frozen_model_reasons_equal_adverse_reasons_output(study, model_name, tmp_path):
    xh.freeze(study, model_name, baseline=False).save(tmp_path / "model.json")
    loans = study.development_loans
    table = xh.load_model(tmp_path / "model.json").decide(loans.X.sort_index().head(400))
    table = table[table.decision != "referred"]
    X = loans.X.loc[table.index]

    model = xh.fit(xh.make_model(model_name, study), loans)
    if model_name == "logistic_woe":
        model = xh.PointsCard(model).build_pipeline()
    explanation = xh.explain(model, X, xh.reference_applicants(model, study, loans=loans))
    expected = xh.adverse_reasons(explanation, X, study, codes=True)
    pd.testing.assert_frame_equal(table[expected.columns], expected)
    assert {"R1", "R2", "R3", "R3:missing", "R3:-9", "R4"} <= set(expected.to_numpy().ravel())


def test_built_in_studies_define_low_and_high_reasons_and_one_text_per_code(request):
    book_studies = sorted(request.config.rootpath.glob("book/studies/*.yml"))
    assert book_studies
    for path in [*BUILT_IN_STUDIES.values(), *book_studies]:
        texts_by_code = {}
        for name, feature in read_study_file(path).features.items():
            side_reasons = [feature.low_reason, feature.high_reason]
            is_monotone = feature.direction in ("higher_risk", "lower_risk")
            if feature.kind == "numeric" and not is_monotone:
                assert all(side_reasons), (path.name, name)
            for reason in filter(None, [feature.reason, feature.missing_reason, *side_reasons]):
                assert texts_by_code.setdefault(reason.code, reason.text) == reason.text
