import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from IPython.core.formatters import DisplayFormatter
from sklearn.linear_model import LogisticRegression

import xaihelpers as xh


@pytest.fixture(scope="module")
def model(X):
    return LogisticRegression().fit(X, X @ [1, -3, 0.3] > 0)


@pytest.fixture(scope="module")
def explanation(model, X):
    return xh.explain(model, X, X)


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_beeswarm_sorts_features_by_importance_and_does_not_parse_mathtext(explanation, X):
    figure = xh.plots.beeswarm(explanation)
    figure.canvas.draw()
    ax = figure.axes[0]
    top_row_x = ax.collections[-1].get_offsets()[:, 0]
    assert get_row_labels(ax)[::-1] == ["b", X.columns[0], "c"]
    assert sorted(top_row_x) == sorted(explanation.values[:, 1])
    assert "log-odds" in ax.get_xlabel()


def test_sample_weights_apply_to_both_importance_and_beeswarm_points():
    values = np.array([[9.0, 0, 0], [0, 2, 0], [0, -1, 0], [0, 0, 0]])
    explanation = shap.Explanation(values, data=np.full((4, 3), np.nan), feature_names=list("abc"))
    explanation.scale = "log-odds"
    weights = [0.1, 2.9, 1, 0]
    assert xh.plots.importance(explanation).to_dict() == {"a": 2.25, "b": 0.75}

    importances = xh.plots.importance(explanation, weights)
    assert importances.to_dict() == pytest.approx({"b": 1.7, "a": 0.225})

    ax = xh.plots.beeswarm(explanation, weights=weights).axes[0]
    assert get_row_labels(ax)[::-1] == list(importances.index) == ["b", "a"]
    assert sorted(ax.collections[-2].get_offsets()[:, 0]) == [-1, 2, 2, 2]

    with pytest.raises(xh.InputError, match=r"weights has shape \(2,\), expected \(4,\)"):
        xh.plots.beeswarm(explanation, weights=[1, 2])


def test_beeswarm_is_deterministic_and_restores_global_rng_state(explanation):
    point_positions = []
    for seed in (1, 2):
        np.random.seed(seed)
        ax = xh.plots.beeswarm(explanation).axes[0]
        point_positions.append(ax.collections[-1].get_offsets())
        assert np.random.random() == np.random.RandomState(seed).random()
    np.testing.assert_array_equal(*point_positions)


def test_long_title_wraps_without_parsing_mathtext(explanation):
    title = " ".join("Applicant $a^$" for _ in range(9))
    figure = xh.plots.waterfall(explanation[0], title)
    figure.canvas.draw()
    assert figure.get_suptitle().count("$a^$") == 9
    assert figure.texts[0].get_window_extent().width < figure.bbox.width


def test_figure_is_closed_after_ipython_displays_it(explanation):
    figure = xh.plots.waterfall(explanation[0])
    assert plt.get_fignums() == [figure.number]
    DisplayFormatter().format(figure)
    assert not plt.get_fignums()


def test_waterfall_with_aggregated_features_ends_at_model_output(explanation, model, X):
    ax = xh.plots.waterfall(explanation[4], max_features=1).axes[0]
    top_bar = ax.patches[0]
    assert top_bar.get_x() + top_bar.get_width() == pytest.approx(model.decision_function(X)[4])
    assert get_row_labels(ax)[1] == "2 other features"


@pytest.mark.parametrize("scale", ["log-odds", "probability"])
def test_decision_plot_ends_at_predicted_probability(model, X, scale):
    explanation = xh.explain(model, X, X, scale=scale)
    ax = xh.plots.decision(explanation[4:5], cutoff=0.2).axes[0]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(model.predict_proba(X)[4, 1])


def test_waterfall_rejects_multiple_rows(explanation):
    with pytest.raises(xh.InputError, match="90 base values, expected 1"):
        xh.plots.waterfall(explanation)
