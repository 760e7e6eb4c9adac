import numpy as np

import xaihelpers as xh


def test_bins_plots_proportions_and_woe_and_omits_empty_bins():
    table = xh.weight_of_evidence([20, 0, 60], [10, 0, 10])
    figure = xh.plots.bins(table.set_axis(["$1 to $2", "empty", "missing"]), "$^$ title")
    figure.canvas.draw()  # raises if the title is parsed as mathtext
    proportion_ax, woe_ax = figure.axes

    labels = [label.get_text() for label in proportion_ax.get_yticklabels()]
    proportions = [bar.get_width() for bar in proportion_ax.patches]
    woe_values = [bar.get_width() for bar in woe_ax.patches]
    assert labels == ["$1 to $2", "missing"]
    np.testing.assert_allclose(proportions, [0.1, 0.1, 0.2, 0.6])
    np.testing.assert_allclose(woe_values, np.log([0.5, 1.5]))


def test_bins_draws_no_bar_for_suppressed_bins():
    table = xh.weight_of_evidence([60, 15, 0], [20, 4, 1])
    figure = xh.plots.bins(xh.suppress_small_cells(table, counts=table["rows"]), "title")
    proportion_ax, woe_ax = figure.axes

    proportions = [bar.get_width() for bar in proportion_ax.patches]
    np.testing.assert_allclose(proportions, [0.2, 0, 0, 0.6, 0, 0])
    assert [bar.get_width() for bar in woe_ax.patches][1:] == [0, 0]
    assert [text.get_text() for text in woe_ax.texts][1:] == ["suppressed", "suppressed"]
