import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xaihelpers as xh
from xaihelpers.serving.feature_profiles import FeatureProfile, GroupDistribution, HistogramBins
from xaihelpers.serving.model_schema import (
    FORMAT_NAME,
    FORMAT_VERSION,
    EncodingRecord,
    ModelFile,
    PointsRecord,
    compute_checksum,
    is_model_file,
)

# Written from synthetic loans. Never regenerate them: they represent users' stored files.
STORED_MODEL_PATHS = sorted(Path(__file__).parent.glob("format_*/*.json"))
FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
MODEL_NAMES = ["logistic_woe", "logistic_raw", "network_monotone", "boosted_trees", "random_forest"]
HEADER_KEYS = ("format", "version", "checksum")
FORMAT_1_KEYS = {
    ModelFile: [
        "study",
        "model",
        "fingerprint",
        "cutoff",
        "reference",
        "seed",
        "layout",
        "codings",
        "estimator",
        "points",
        "levers",
        "profiles",
        "baseline",
    ],
    EncodingRecord: ["groups", "edges", "special_codes", "labels", "inputs", "knots", "curves"],
    PointsRecord: ["base", "pass_mark", "per_input"],
    FeatureProfile: ["bands", "groups", "gaps", "usual", "limits", "continuous"],
    HistogramBins: ["edges", "codes", "categories"],
    GroupDistribution: ["shares", "sizes", "common"],
}


@pytest.fixture(scope="module")
def model_json(scorecard, tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "model.json"
    scorecard.save(path)
    return path.read_text()


def serialize_with_valid_checksum(content):
    body = {key: value for key, value in content.items() if key not in HEADER_KEYS}
    return json.dumps(content | {"checksum": compute_checksum(body)})


def replace_values(text, **values):
    return serialize_with_valid_checksum(json.loads(text) | values)


def rename_key(text, old_key, new_key):
    content = json.loads(text)
    content[new_key] = content.pop(old_key)
    return serialize_with_valid_checksum(content)


@pytest.mark.parametrize("record_class", FORMAT_1_KEYS)
def test_field_aliases_include_format_1_keys_in_order(record_class):
    aliases = [field.alias for field in record_class.model_fields.values()]
    expected = FORMAT_1_KEYS[record_class]
    assert [alias for alias in aliases if alias in expected] == expected


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_format_1_file_round_trips_with_same_content_and_checksum(model_name, tmp_path):
    stored_path = FORMAT_1_DIRECTORY / f"{model_name}.json"
    expected = json.loads(stored_path.read_bytes())
    model = xh.load_model(stored_path)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes()) == expected
    assert model.checksum == expected["checksum"]


@pytest.mark.parametrize(
    "model_path", STORED_MODEL_PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_model_reproduces_stored_decisions(model_path):
    model = xh.load_model(model_path)
    applicants_path = model_path.with_name("applicants.csv")
    expected_path = model_path.with_suffix(".csv")
    expected = pd.read_csv(expected_path, dtype=str, keep_default_na=False)
    table = model.decide(pd.read_csv(applicants_path, dtype=str), changes=True)
    assert set(expected.decision) == {"approved", "declined", "referred"}
    for column, expected_values in expected.items():
        if column.startswith(("probability", "cutoff", "points")):
            values = table[column].to_numpy(float, na_value=np.nan)
            np.testing.assert_allclose(values, pd.to_numeric(expected_values), atol=6e-7)
        else:
            assert table[column].tolist() == expected_values.tolist()
    assert len(xh.monitor(model, applicants_path))


def test_checksum_ignores_line_endings_and_indentation(model_json, scorecard, tmp_path):
    content = json.loads(model_json)
    path = tmp_path / "model.json"
    path.write_text(json.dumps(content, indent=4), "utf-8-sig", newline="\r\n")
    assert xh.load_model(path).checksum == scorecard.checksum == content["checksum"]


def rewrite_json(value, *, reverse):
    """Sort the keys at every depth, and write each whole float as an integer."""
    if isinstance(value, dict):
        keys = sorted(value, reverse=reverse)
        return {key: rewrite_json(value[key], reverse=reverse) for key in keys}
    if isinstance(value, list):
        return [rewrite_json(element, reverse=reverse) for element in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("model_name", ["logistic_woe", "logistic_raw"])
def test_sorted_keys_and_integer_floats_give_identical_model(
    lender, loan_factory, tmp_path, model_name, reverse
):
    original_path = tmp_path / "original.json"
    rewritten_path = tmp_path / "rewritten.json"
    original = xh.freeze(lender, model_name)
    original.save(original_path)
    content = rewrite_json(json.loads(original_path.read_bytes()), reverse=reverse)
    rewritten_path.write_text(json.dumps(content, indent=1))
    assert is_model_file(rewritten_path)

    model = xh.load_model(rewritten_path)
    assert model.checksum == original.checksum
    loans = loan_factory(200, 1)
    pd.testing.assert_frame_equal(model.decide(loans), original.decide(loans), check_exact=True)
    model.save(rewritten_path)
    assert json.loads(rewritten_path.read_bytes()) == json.loads(original_path.read_bytes())


@pytest.mark.parametrize("through_symlink", [False, True])
def test_save_does_not_overwrite_other_file(scorecard, tmp_path, through_symlink):
    loans_path = tmp_path / "loans.json"
    loans_path.write_text('{"income": [52000], "bad": [0]}')
    path = loans_path
    if through_symlink:
        path = tmp_path / "model.json"
        path.symlink_to(loans_path)
    with pytest.raises(xh.InputError, match=r"loans\.json, which is not a frozen model"):
        scorecard.save(path)
    assert path.read_text() == '{"income": [52000], "bad": [0]}'


def test_save_replaces_model_through_symlink_and_preserves_link(scorecard, tmp_path):
    target_path = tmp_path / "version_7.json"
    target_path.write_bytes((FORMAT_1_DIRECTORY / "logistic_raw.json").read_bytes())
    link_path = tmp_path / "current.json"
    link_path.symlink_to(target_path)
    scorecard.save(link_path)
    assert link_path.is_symlink()
    assert xh.load_model(target_path).checksum == scorecard.checksum


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[: len(text) // 2], "corrupted or truncated"),
        (lambda text: "", "corrupted or truncated"),
        (lambda text: text.replace('"cutoff": 0.1', '"cutoff": 0.3'), "modified or corrupted"),
        (lambda text: text.replace("No credit record", "Nothing"), "modified or corrupted"),
        (lambda text: text.replace('"seed": 0', '"seed": NaN'), "modified or corrupted"),
        (lambda text: text.replace('"checksum"', '"sum"'), "modified or corrupted"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version 3.*upgrade"),
        (lambda text: text.replace('"version": 2', '"version": 1'), "modified or corrupted"),
        (
            lambda text: text.replace('"keys": ["ratio", "income"', '"keys": ["income", "ratio"'),
            "modified or corrupted",
        ),
        (lambda text: '{"rows": 3}', "not a frozen model"),
        (lambda text: "[" * 100_000, "not a frozen model"),
        (lambda text: pickle.dumps([1]).decode("latin1"), "not a frozen model"),
        (lambda text: replace_values(text, cutoff=7), "cutoff"),
        (lambda text: replace_values(text, profiles={}), "'profiles' must be an object with"),
        (lambda text: replace_values(text, profiles={}, key_order=[]), "'profiles' must match"),
        (lambda text: rename_key(text, "study", "study_name"), "study: Field required"),
        (lambda text: rename_key(text, "key_order", "order"), "'key_order' is required"),
    ],
)
def test_load_model_rejects_corrupted_file(model_json, tmp_path, corrupt, message):
    path = tmp_path / "model.json"
    path.write_text(corrupt(model_json), "latin1")
    with pytest.raises(xh.InputError, match=f"(?s)model.json.*{message}"):
        xh.load_model(path)


def test_load_model_reports_path_of_missing_file(tmp_path):
    with pytest.raises(xh.InputError, match=r"Cannot read the model file .*none\.json"):
        xh.load_model(tmp_path / "none.json")


def draw_json_location(data, content):
    """Draw a random (container, key) pair at any depth of `content`, outside the header."""
    container = content
    key = data.draw(st.sampled_from([key for key in content if key not in HEADER_KEYS]))
    while True:
        child = container[key]
        has_children = isinstance(child, dict | list) and len(child) > 0
        if not has_children or data.draw(st.integers(0, 5)) == 0:
            return container, key
        child_keys = list(child) if isinstance(child, dict) else range(len(child))
        container = child
        key = data.draw(st.sampled_from(child_keys))


@settings(max_examples=100)
@given(st.data())
def test_mutated_file_raises_input_error_or_gives_valid_decision(scorecard, tmp_path_factory, data):
    content = {"format": FORMAT_NAME, "version": FORMAT_VERSION, **scorecard.file.to_dict()}
    container, key = draw_json_location(data, content)
    replacement = data.draw(st.sampled_from(["delete", None, "text", -1, [], {}, [[1.5]]]))
    if replacement == "delete":
        del container[key]
    else:
        container[key] = copy.deepcopy(replacement)
    path = tmp_path_factory.getbasetemp() / "mutated.json"
    path.write_text(serialize_with_valid_checksum(content))
    applicant = {"ratio": 55, "income": 2e4, "loan": 3e4, "late": 2, "searches": 1, "job": "se"}
    try:
        table = xh.load_model(path).decide(applicant)
    except xh.InputError:
        return
    assert table.decision[0] == "referred" or 0 <= table.probability_of_default[0] <= 1
