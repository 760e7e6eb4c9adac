import pandas as pd
import pytest

from xaihelpers.display.exports import escape_csv_formulas


@pytest.mark.parametrize(
    "text", ["-1 +A1", "-1+A1", "-1\n+A1", "-5% *B2", "-A1", " =1", "+1", "@x"]
)
def test_escape_csv_formulas_prefixes_formula_with_apostrophe(text):
    assert escape_csv_formulas(pd.DataFrame({"text": [text]})).text[0] == f"'{text}"


@pytest.mark.parametrize("text", ["-1", "-1,200.5", "-5%", "-1e-05", "a-1", "1 +A1"])
def test_escape_csv_formulas_preserves_numbers_and_plain_text(text):
    assert escape_csv_formulas(pd.DataFrame({"text": [text]})).text[0] == text
