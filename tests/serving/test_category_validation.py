import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh
from xaihelpers.serving.model_schema import ModelFile

# One model for each encoder.
MODEL_NAMES = ["logistic_woe", "logistic_raw", "network_monotone", "boosted_trees"]
STUDY_YAML = """
version: 1
data: {file: loans.csv}
target: y
bad: 1
features:
  job: {label: Job, kind: categorical}
  home: {kind: categorical}
"""


def make_loans(row_count=800):
    """Generate loans in which `home` has rare categories, and `job` has none."""
    rng = np.random.default_rng(0)
    job = rng.choice(["Sales", "Office", "Farm"], row_count, p=[0.3, 0.5, 0.2])
    home = rng.choice(["own", "rent"], row_count).astype(object)
    home[:60] = [f"boat {index // 3}" for index in range(60)]
    log_odds = 2 * (job == "Sales") + 1.5 * (home != "own") - 2.5
    y = (log_odds + rng.logistic(size=row_count) > 0).astype(int)
    return pd.DataFrame({"job": job, "home": home, "y": y})


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_new_category_is_referred_unless_training_pooled_rare_categories(study_factory, model_name):
    model = xh.freeze(study_factory(make_loans(), STUDY_YAML), model_name, baseline=False)
    applicants = pd.DataFrame(
        {"job": ["Pilot", " OFFICE", "Office", "Office"], "home": ["own", "own", "tent", "boat 3"]}
    )
    table = model.decide(applicants)
    expected_cause = "Job (job) is 'pilot', a category that no training loan had"
    assert table.referred_because.tolist() == [expected_cause, "", "", ""]
    assert table.decision[0] == "referred"
    assert table.probability_of_default[2] == table.probability_of_default[3]
    assert model.decide(applicants.iloc[0].to_dict()).referred_because[0] == expected_cause
    assert model.decide(applicants, accept="job").decision[0] != "referred"


def test_unknown_category_has_same_pd_as_category_with_few_borrowers(study_factory):
    loans = make_loans().assign(borrower=range(800))
    loans.loc[100:109, ["job", "borrower"]] = ["Circus", 100]
    study = study_factory(loans, STUDY_YAML, "borrower: borrower\n")
    model = xh.freeze(study, baseline=False)
    table = model.decide(pd.DataFrame({"job": ["Pilot", "Circus"], "home": "own"}))
    assert table.probability_of_default[0] == table.probability_of_default[1]


def test_format_1_model_without_rare_categories_refers_new_category():
    content = json.loads(
        Path(__file__).with_name("format_1").joinpath("logistic_raw.json").read_text()
    )
    for key in ("format", "version", "checksum"):
        del content[key]
    content["profiles"]["job"]["groups"]["all"]["shares"] = [0.34, 0.33, 0.33, 0, 0]
    model = xh.FrozenModel(ModelFile.from_dict(content, version=1))
    applicant = {"ratio": 20, "income": 4e4, "loan": 9e3, "late": 0, "searches": 1}
    assert model.decide(applicant | {"job": "Pilot"}).decision[0] == "referred"
    assert model.decide(applicant | {"job": "Office"}).decision[0] == "approved"
