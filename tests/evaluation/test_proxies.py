import pytest

import xaihelpers as xh


def test_proxy_strength_recovers_true_auc_of_synthetic_proxy(protected_study):
    multivariate_auc, univariate_aucs = xh.proxy_strength(protected_study, "sex", "woman")
    assert univariate_aucs.index.tolist() == ["height", "noise"]
    # Two unit-variance normal distributions whose means differ by 1 have an AUC of 0.760.
    assert multivariate_auc.low < 0.76 < multivariate_auc.high
    assert univariate_aucs["height"].low < 0.76 < univariate_aucs["height"].high
    assert univariate_aucs["noise"].low < 0.5 < univariate_aucs["noise"].high


def test_proxy_strength_rejects_group_without_members(protected_study):
    with pytest.raises(xh.InputError, match="'child' of 'sex'"):
        xh.proxy_strength(protected_study, "sex", "child")
