import numpy as np
import pandas as pd
import pytest

import xaihelpers as xh


@pytest.mark.parametrize("effect", [0.4, -0.1])
def test_age_penalty_recovers_synthetic_effect(tmp_path, effect):
    rng = np.random.default_rng(0)
    age = rng.choice([30, 45, 70], 6000)
    true_pd = np.where(age == 70, 0.12 + effect, 0.12)
    target = (rng.random(6000) < true_pd).astype(int)
    pd.DataFrame({"bad": target, "AGE": age}).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "study.yml").write_text(
        "{version: 1, data: {file: loans.csv}, target: bad, bad: 1, features: {AGE: {}}}"
    )
    study = xh.load_study(tmp_path / "study.yml")
    model = xh.fit_models(study, ["logistic_woe"])["logistic_woe"]

    penalty = xh.age_penalty(model, study)
    assert penalty.extra_risk.value == pytest.approx(effect, abs=0.04)
    assert penalty.declined.value == (1 if effect > 0 else 0)


def test_age_penalty_is_none_if_age_is_only_a_protected_attribute(protected_study):
    assert xh.age_penalty(None, protected_study) is None
