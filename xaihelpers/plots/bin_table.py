"""Bar charts of a bin table."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xaihelpers.display.axes import percent_axis
from xaihelpers.plots.labels import clipped, format_signed, set_row_labels
from xaihelpers.plots.theme import BAD, GOOD, NEUTRAL, create_figure

BAR_HEIGHT = 0.7


def bins(table: pd.DataFrame, title: str) -> Figure:
    """Draw each bin's proportion of all loans, and its WOE. Empty bins are omitted.

    :param table: The result of :meth:`WOEEncoder.bin_table`. A row that
        :func:`~xaihelpers.suppress_small_cells` has masked is labelled, and has no bars.
    """
    table = table[table["rows"] != 0]
    figure, (proportion_ax, woe_ax) = create_figure(
        height=1.6 + 0.3 * len(table), title=clipped(title, 70), ncols=2, sharey=True
    )
    _draw_proportions(proportion_ax, table)
    _draw_woe(woe_ax, table["woe"])
    return figure


def _draw_proportions(ax: Axes, table: pd.DataFrame) -> None:
    row_indices = np.arange(len(table))
    default_proportions = (table["share"] * table["default_rate"]).fillna(0)
    good_proportions = table["share"].fillna(0) - default_proportions
    ax.barh(row_indices, default_proportions, height=BAR_HEIGHT, color=BAD, label="Defaults")
    ax.barh(
        row_indices,
        good_proportions,
        height=BAR_HEIGHT,
        left=default_proportions,
        color=GOOD,
        label="Good loans",
    )
    percent_axis(ax.xaxis)
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    ax.set_xlabel("Share of all loans")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    labels = [fill(str(label), width=30, max_lines=2, placeholder=" …") for label in table.index]
    set_row_labels(ax, labels)


def _draw_woe(ax: Axes, woe_values: pd.Series) -> None:
    ax.use_sticky_edges = False
    row_indices = np.arange(len(woe_values))
    bars = ax.barh(row_indices, woe_values.fillna(0), height=BAR_HEIGHT, color=NEUTRAL)
    labels = ["suppressed" if np.isnan(woe) else format_signed(woe) for woe in woe_values]
    ax.bar_label(bars, labels, padding=3)
    ax.axvline(0, color="black", linewidth=1)
    ax.margins(x=0.3)
    ax.locator_params(axis="x", nbins=5)
    ax.tick_params(axis="y", length=0)
    ax.set_xlabel("WOE (← riskier, safer →)")
