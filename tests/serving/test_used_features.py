import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.cli.commands.explain import explain_file
from xaihelpers.serving.applicant_plots import PlotOptions
from xaihelpers.serving.model_schema import ModelFile

FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
APPLICANT = {"ratio": 20, "income": 4e4, "loan": 9e3, "late": 0, "searches": 1, "job": "se"}
INCOME_INDEX = list(APPLICANT).index("income")


@pytest.mark.parametrize("model_name", ["logistic_raw", "network_monotone", "boosted_trees"])
def test_feature_with_zero_coefficient_or_no_tree_split_is_not_required(model_name):
    content = json.loads((FORMAT_1_DIRECTORY / f"{model_name}.json").read_bytes())
    for key in ("format", "version", "checksum"):
        del content[key]
    estimator = content["estimator"]
    income_inputs = np.flatnonzero(np.equal(estimator["groups"], INCOME_INDEX))
    if estimator["kind"] == "Trees":
        columns = np.array(estimator["columns"])
        estimator["columns"] = np.where(np.isin(columns, income_inputs), 0, columns).tolist()
    else:
        key = "slopes" if estimator["kind"] == "Linear" else "weights"
        weights = np.array(estimator[key])
        weights[income_inputs] = 0
        estimator[key] = weights.tolist()

    model = xh.FrozenModel(ModelFile.from_dict(content, version=1))
    assert model.used_features[:2] == ["ratio", "loan"]
    applicant = {name: value for name, value in APPLICANT.items() if name != "income"}
    assert model.decide(applicant).decision[0] != "referred"


def test_feature_with_constant_inputs_is_unused():
    model = xh.load_model(FORMAT_1_DIRECTORY / "network_monotone.json")
    assert "job" in model.file.encodings
    assert model.used_features == ["ratio", "income", "loan", "late", "searches"]


@pytest.fixture(scope="module")
def study_with_noise(study_factory, loan_factory):
    noise = np.random.default_rng(0).choice([45, 55], 3_000)
    return study_factory(loan_factory(3_000, 0).assign(noise=noise), extra_yaml="  noise: {}\n")


def test_unused_column_is_not_parsed_or_validated(study_with_noise, applicants):
    model = xh.freeze(study_with_noise, baseline=False)
    assert "noise" in model.features
    assert "noise" not in model.used_features
    expected = model.decide(applicants)
    for value in (50_000, np.inf, None, "unparseable"):
        batch = applicants.assign(noise=value)
        pd.testing.assert_frame_equal(model.decide(batch), expected)
        pd.testing.assert_frame_equal(model.decide(batch.iloc[0].to_dict()), expected.head(1))


def test_explain_study_does_not_require_unused_column(study_with_noise, applicants, tmp_path):
    applicants.head(20).to_csv(tmp_path / "new.csv", index=False)
    plots = PlotOptions(tmp_path / "plots", max_applicants=1, dpi=20)
    source = str(study_with_noise.source)
    explain_file(source, tmp_path / "new.csv", tmp_path / "out.csv", plots=plots, changes=True)
    assert set(pd.read_csv(tmp_path / "out.csv").decision) == {"approved", "declined"}
    assert len(list(plots.output_directory.glob("*.png"))) == 2
