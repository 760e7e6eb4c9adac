import json
from pathlib import Path

import pytest

import xaihelpers as xh
from xaihelpers.cli.commands.findings import record_findings

BOOK_DIRECTORY = Path(__file__).parents[3] / "book"
RECORDED_PATH = BOOK_DIRECTORY / "results/findings.json"
# Unlike applicant counts, these metrics are insensitive to rounding differences between CPUs.
STABLE_METRICS = ("scorecard_auc", "woe_gain", "monotone_gain", "hidden_gain", "steadiness_gain")


@pytest.mark.parametrize(
    ("source", "data_filename"),
    [("credit-data", None), (str(BOOK_DIRECTORY / "studies/hmeq.yml"), "hmeq.csv")],
    ids=["credit-data", "hmeq"],
)
def test_record_findings_reproduces_recorded_results(source, data_filename, request, tmp_path):
    if data_filename:
        assert (request.getfixturevalue("data_dir") / data_filename).exists()
    output_path = tmp_path / "findings.json"
    output_path.write_bytes(RECORDED_PATH.read_bytes())
    record_findings([source], output_path)
    document = json.loads(output_path.read_text())
    assert source in document["command"]
    assert "scikit-learn" in document["versions"]
    assert list(tmp_path.iterdir()) == [output_path]

    actual = xh.read_findings(output_path).iloc[0]
    expected = xh.read_findings(RECORDED_PATH).loc[actual.name]
    assert set(actual.dropna().index) == set(expected.dropna().index)
    assert actual["rows"] == expected["rows"]
    assert actual["outcome"] == expected["outcome"]
    for metric in STABLE_METRICS:
        assert actual[metric] == pytest.approx(expected[metric], abs=0.002)


@pytest.mark.parametrize("content", [b"id,income\n", b"[1]", b'{"command": 1}', b"\xff\x00"])
def test_unrelated_file_is_not_overwritten(tmp_path, content):
    output_path = tmp_path / "unrelated.json"
    output_path.write_bytes(content)
    with pytest.raises(xh.InputError, match="not a findings file"):
        record_findings(["credit-data"], output_path)
    assert output_path.read_bytes() == content


def test_invalid_study_preserves_existing_output(tmp_path):
    output_path = tmp_path / "findings.json"
    output_path.write_bytes(RECORDED_PATH.read_bytes())
    with pytest.raises(xh.InputError, match="no-such-study"):
        record_findings(["credit-data", "no-such-study"], output_path)
    assert output_path.read_bytes() == RECORDED_PATH.read_bytes()
