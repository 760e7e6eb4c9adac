"""A file, a DataFrame and dicts of the same rows give the same decisions and monitoring results."""

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.cli.commands.explain import explain_file

ROW_COUNT = 40
UNUSUAL_ROWS_PER_COLUMN = 4
# Other spellings, missing-value markers, special codes, and values that are referred.
UNUSUAL_VALUES = {
    "ratio": [None, "", "NULL", "n/a", " 12.5 ", 0.104, 3_100, 7],
    "income": [None, "41,250", "41250.50", 3_400, np.inf, -1],
    "loan": [None, "9000", "1e4", 12.5, 2_500_000],
    "late": [-9, "-9", "no record", "2", 2.0, 0.02],
    "job": [None, "NULL", " SALES ", "office.", "self-employed", "Pilot", "PILOT", 7],
    "status": [None, "LOST", " paid"],
}
HEADER_STYLES = [str, str.upper, str.title]


@pytest.fixture(scope="module")
def model(lender):
    """A frozen model that uses every feature."""
    return xh.freeze(lender, "logistic_raw")


def draw_rows(loan_factory, seed):
    """Draw loans as dicts, with unusual values, and keys in a random order and letter case."""
    rng = np.random.default_rng(seed)
    loans = loan_factory(ROW_COUNT, seed)
    rows = loans.astype({"applied": str}).to_dict("records")
    for name, values in UNUSUAL_VALUES.items():
        for row_index in rng.choice(ROW_COUNT, UNUSUAL_ROWS_PER_COLUMN, replace=False):
            rows[row_index][name] = values[rng.integers(len(values))]
    names = rng.permutation(list(loans)).tolist()
    format_header = HEADER_STYLES[seed % len(HEADER_STYLES)]
    return [{format_header(name): row[name] for name in names} for row in rows]


@pytest.mark.parametrize("seed", range(1, 7))
def test_file_dataframe_and_dicts_give_same_results(model, loan_factory, tmp_path, seed):
    rows = draw_rows(loan_factory, seed)
    loans_path = tmp_path / "loans.csv"
    frame = pd.DataFrame(rows)
    frame.to_csv(loans_path, index=False)
    model.save(tmp_path / "model.json")

    expected = model.decide(frame)
    assert set(expected.decision) == {"approved", "declined", "referred"}
    from_dicts = pd.concat([model.decide(row) for row in rows], ignore_index=True)
    pd.testing.assert_frame_equal(from_dicts, expected, check_exact=True)

    explain_file(str(tmp_path / "model.json"), loans_path, tmp_path / "decisions.csv")
    from_file = pd.read_csv(tmp_path / "decisions.csv", dtype=str, keep_default_na=False)
    text_columns = expected.select_dtypes("str")
    pd.testing.assert_frame_equal(from_file[list(text_columns)], text_columns)
    file_probabilities = pd.to_numeric(from_file.probability_of_default)
    np.testing.assert_allclose(file_probabilities, expected.probability_of_default, atol=6e-7)

    expected_results = xh.monitor(model, loans_path)
    for source in (frame, pd.read_csv(loans_path)):
        pd.testing.assert_frame_equal(xh.monitor(model, source), expected_results, check_exact=True)
