import pandas as pd

import xaihelpers as xh


def test_calibration_formats_ticks_as_unrounded_percentages():
    rates = [0.01, 0.1]
    table = pd.DataFrame(dict.fromkeys(["forecast", "observed", "low", "high"], rates))
    ax = xh.plots.calibration({"$a^$": table})
    ax.set_xticks([0.025, 0.05, 0.075])
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2.5%", "5%", "7.5%"]


def test_intervals_preserves_duplicate_labels_and_truncates_long_labels():
    labels = ["$a^$", "$a^$", " end".rjust(204, "x")]
    ax = xh.plots.intervals(pd.Series([(1, 0, 2) for _ in labels], index=labels))
    ax.figure.canvas.draw()
    first_label, second_label, truncated_label = (
        label.get_text() for label in ax.get_yticklabels()
    )
    assert first_label == second_label == "$a^$"
    assert len(truncated_label) < 60
    assert truncated_label.endswith(" end")


def test_calibration_omits_bins_of_fewer_than_ten_rows():
    table = pd.DataFrame(dict.fromkeys(["forecast", "observed", "low", "high"], (0.1, 0.2, 0.3)))
    ax = xh.plots.calibration({"model": table.assign(rows=[10, 9, 500])})
    assert ax.containers[0].lines[0].get_xdata().tolist() == [0.1, 0.3]
