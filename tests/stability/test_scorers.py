import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from xaihelpers.stability.scorers import LayerScorer, Scorer, TreeScorer, create_scorer


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (RandomForestClassifier(20, random_state=0), 0),
        (RandomForestClassifier(20, min_samples_leaf=5, random_state=0), 0),
        # XGBoost computes in float32, and exp depends on the platform's libm.
        (XGBClassifier(n_estimators=30, n_jobs=1), 2e-7),
    ],
)
@pytest.mark.parametrize("coalition_count", [1, 512, 700])
def test_tree_scorer_matches_predict_proba_on_masked_rows(
    make_data, model, tolerance, coalition_count
):
    X, y = make_data(8, rows=300)
    scorer = TreeScorer(model.fit(X, y))
    masks = np.random.default_rng(0).random((coalition_count, 8)) < 0.5
    expected = Scorer.score_coalitions(scorer, X[0], X[:12], masks)

    actual = scorer.score_coalitions(X[0], X[:12], masks)

    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("model", "expected_class"),
    [
        (LogisticRegression(), LayerScorer),
        (XGBClassifier(n_estimators=5, n_jobs=1), TreeScorer),
        (
            XGBClassifier(
                n_estimators=5, n_jobs=1, enable_categorical=True, feature_types=["c", "q"]
            ),
            Scorer,
        ),
    ],
    ids=["logistic", "numeric_splits", "categorical_splits"],
)
def test_scorer_selection_specializes_only_supported_models(model, expected_class):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(200, 2)).astype(float)
    model.fit(X, X[:, 0] % 2)

    scorer = create_scorer(model, lambda rows: model.predict_proba(rows)[:, 1], X)

    assert type(scorer) is expected_class
