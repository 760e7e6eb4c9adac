import numpy as np
import pytest


@pytest.mark.parametrize(
    ("name", "sign", "expected_direction"),
    [("application_score", -1, "safer"), ("PD", 1, "riskier")],
)
def test_internal_score_column_is_detected_as_incumbent(
    loans, init_runner, rng, name, sign, expected_direction
):
    loans[name] = rng.normal(600 + sign * 40 * loans.bad, 40).round()
    loans["bureau_score"] = loans[name] + loans.arrears
    study = init_runner(loans).study
    assert study.incumbent.column == name
    assert study.incumbent.higher == expected_direction
    assert list(study.features) == ["income", "arrears", "bureau_score"]


def test_ambiguous_score_remains_feature_and_is_suggested_as_incumbent(loans, init_runner, rng):
    scores = rng.normal(600 - 40 * loans.bad, 40).round()
    result = init_runner(
        loans.assign(int_rate=9_000 / scores + rng.random(len(loans)), score=scores)
    )
    assert result.study.incumbent is None
    assert "score" in result.study.features
    assert "# incumbent: {column: score, higher: safer}" in result.study_yaml


@pytest.mark.parametrize("code", [0, 9999])
def test_sentinel_value_in_score_column_is_detected_as_special_code(loans, init_runner, rng, code):
    scores = rng.normal(600 - 40 * loans.bad, 40).round()
    loans["application_score"] = np.where(rng.random(len(loans)) < 0.2, code, scores)
    incumbent = init_runner(loans).study.incumbent
    assert incumbent.special_codes == [code]
    assert (incumbent.higher, incumbent.scale) == ("safer", "score")


def test_column_of_pds_has_probability_scale_and_its_duplicate_is_excluded(loans, init_runner, rng):
    log_odds = rng.normal(loans.bad - 1.5)
    study = init_runner(loans.assign(PD=1 / (1 + np.exp(-log_odds)), x1=-log_odds)).study
    assert study.incumbent.scale == "probability"
    assert list(study.left_out) == ["x1"]
