import numpy as np


def test_bound_expressions_are_parsed_as_numbers(loans, init_runner):
    bound_expressions = ["LT 1 year", "30+ years", "over 40 years"]
    exact_values = [f"{years} years" for years in range(1, 28)]
    loans["tenure"] = np.resize(bound_expressions + exact_values, len(loans))
    study = init_runner(loans).study
    assert study.loans.X.tenure[:4].tolist() == [0, 30, 41, 1]
    assert study.features["tenure"].unit == "years"


def test_numeric_columns_with_mixed_units_are_excluded_without_error(loans, init_runner):
    loans["balance"] = [
        f"{index}.50 CR" if index % 2 else f"{index}.50 DR" for index in loans.index
    ]
    loans["share"] = [f"{index % 50}%" if index % 2 else f"{index % 50}" for index in loans.index]
    loans["tenure"] = ["under 6 months", *(f"{index % 40} years" for index in loans.index[:-1])]
    exclusion_reasons = init_runner(loans).study.left_out
    assert "mixes the units 'cr', 'dr'" in exclusion_reasons["balance"]
    assert "with '%' and values without" in exclusion_reasons["share"]
    assert "mostly numeric" in exclusion_reasons["tenure"]
