import numpy as np
import pandas as pd
import pytest

from xaihelpers.data.applicants import InputSchema, parse_applicant, read_applicants
from xaihelpers.data.column_types import parse_columns
from xaihelpers.data.schema import Feature
from xaihelpers.data.vocabulary import build_vocabulary
from xaihelpers.errors import InputError
from xaihelpers.io.metadata import ColumnMetadata

HOME_LABELS = {"1": "own", "2": "rent"}


def build_schema(training_values, **options):
    """Return the schema of one feature, with 10 loans for each of ``training_values``."""
    features = {"x": Feature(**options)}
    values = parse_columns(pd.DataFrame({"x": training_values * 10}), features).x
    vocabulary = build_vocabulary(values, features["x"], ColumnMetadata())
    return InputSchema(features=features, vocabularies={"x": vocabulary})


def parse_from_all_sources(value, schema, tmp_path):
    """Return the set of results for ``value`` in a dict, a DataFrame and a file."""
    table = pd.DataFrame({"x": [value], "unused": [0]})
    table.to_csv(tmp_path / "new.csv", index=False)
    return {
        parse_applicant({"x": value}, schema)["x"],
        read_applicants(table, schema).X.x[0],
        read_applicants(tmp_path / "new.csv", schema).X.x[0],
    }


@pytest.mark.parametrize(
    ("training_values", "labels", "value", "expected"),
    [
        *((["Y", "N"], {}, value, "Y") for value in ("Yes", True, np.True_, "TRUE", 1, 1.0)),
        *((["Y", "N"], {}, value, "N") for value in ("no", False, 0, "F")),
        (["Yes", "No"], {}, "y", "Yes"),
        ([True, False], {}, 0, "False"),
        (["t", "f"], {}, "No", "f"),
        ([0, 1], {}, "Y", "1"),
        (["Y", None], {}, "Yes", "Y"),
        (["Y", "N", "U"], {}, "Yes", "Y"),
        ([1, 2], {"1": "No", "2": "Yes"}, True, "2"),
        ([1, 2], HOME_LABELS, "Rent", "2"),
        (["own", "rent"], HOME_LABELS, 2, "rent"),
    ],
)
def test_category_alias_is_parsed_as_training_category(
    tmp_path, training_values, labels, value, expected
):
    schema = build_schema(training_values, kind="categorical", values=labels)
    assert parse_from_all_sources(value, schema, tmp_path) == {expected}


@pytest.mark.parametrize(
    ("training_values", "labels", "value"),
    [
        (["F", "M"], {}, "No"),
        (["N", "S"], {}, "0"),
        (["Y", "N", "U"], {}, "1"),
        (["Y", "Yes", "N"], {}, "True"),
        ([0, 1, 2], {}, "Yes"),
        ([1, 2], {}, "Yes"),
        ([1, 2], {"1": "No", "2": "Yes"}, "0"),
        ([1, 2], {"1": "other", "2": "other"}, "other"),
        ([1, 2], {"1": "2", "2": "3"}, "2"),
        (["priv", "other"], {"priv": "other"}, "other"),
    ],
)
def test_ambiguous_category_alias_is_not_converted(tmp_path, training_values, labels, value):
    schema = build_schema(training_values, kind="categorical", values=labels)
    assert parse_from_all_sources(value, schema, tmp_path) == {value}


@pytest.mark.parametrize(
    ("value", "expected"), [("Yes", 1), ("N", 0), (True, 1), ("false", 0), ("No record", -9)]
)
def test_numeric_flag_accepts_boolean_strings_and_value_labels(tmp_path, value, expected):
    schema = build_schema([0, 1, -9], special_codes={-9: "no record"})
    assert parse_from_all_sources(value, schema, tmp_path) == {expected}


def test_numeric_flag_accepts_mixed_boolean_formats_in_one_batch():
    table = pd.DataFrame({"x": ["True", "0", "y"]})
    assert read_applicants(table, build_schema([0, 1])).X.x.tolist() == [1, 0, 1]


def test_non_binary_numeric_feature_rejects_boolean_strings():
    with pytest.raises(InputError, match="'x' is not numeric: it contains 'Yes'"):
        parse_applicant({"x": "Yes"}, build_schema([0, 1, 2]))


def test_input_schema_omits_categories_below_min_disclosure_count(study_loader, loans):
    study = study_loader(loans.assign(job=["Astronaut"] * 9 + ["Pilot"] * 10 + ["Sales"] * 101))
    schema = InputSchema.from_study(study)
    assert schema.vocabularies["job"].categories == ["Pilot", "Sales"]
    assert "astronaut" not in schema.model_dump_json().lower()
