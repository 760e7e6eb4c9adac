"""Tests of the vectorized Kernel SHAP and LIME against the shap and lime packages."""

import numpy as np
import pytest
import shap
from lime.lime_text import LimeTextExplainer

from xaihelpers.counterfactuals.evidence_ranking import compute_lime_weights, compute_shap_weights


def compute_attributions(ranking_function, score, feature_count, sample_count):
    """Apply ``ranking_function`` to a row of ones, on the single scale of ``score``."""

    def score_removals(removal_masks):
        return score(~removal_masks)[:, None]

    rng = np.random.default_rng(0)
    return ranking_function(score_removals, feature_count, sample_count, rng)[:, 0]


def build_tanh_score_function(feature_count):
    rng = np.random.default_rng(feature_count)
    hidden_weights = rng.normal(0, 0.5, (feature_count, 5))
    output_weights = rng.normal(size=5)
    return lambda rows: np.tanh(rows @ hidden_weights + 0.3) @ output_weights


@pytest.mark.parametrize(
    ("feature_count", "tolerance"), [(1, 1e-6), (2, 1e-6), (11, 1e-6), (14, 0.03)]
)
def test_shap_weights_match_exhaustive_kernel_explainer(feature_count, tolerance):
    score = build_tanh_score_function(feature_count)
    explainer = shap.KernelExplainer(score, np.zeros((1, feature_count)))
    expected = explainer.shap_values(
        np.ones(feature_count), nsamples=2**feature_count, l1_reg=False, silent=True
    )
    actual = compute_attributions(compute_shap_weights, score, feature_count, sample_count=5_000)
    assert np.abs(actual - expected).sum() < tolerance * np.abs(expected).sum()
    assert actual.sum() == pytest.approx(expected.sum())


def test_lime_weights_match_lime_text_explainer():
    words = list("abcdefgh")
    score = build_tanh_score_function(len(words))

    def score_texts(texts):
        word_masks = np.array([[word in text for word in words] for text in texts])
        return score(word_masks)[:, None]

    explainer = LimeTextExplainer(feature_selection="none", random_state=0)
    explanation = explainer.explain_instance(
        " ".join(words), score_texts, labels=[0], num_samples=10_000
    )
    expected = np.array([weight for _, weight in sorted(explanation.as_list(0))])
    actual = compute_attributions(compute_lime_weights, score, len(words), sample_count=50_000)
    assert np.abs(actual - expected).sum() < 0.05 * np.abs(expected).sum()
