"""The Matplotlib theme, with the colour-blind-safe Okabe-Ito palette."""

from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

GOOD = "#0072B2"
BAD = "#D55E00"
NEUTRAL = "#8A8A8A"
PALETTE = (GOOD, BAD, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", NEUTRAL, "#B8AE1F")
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [GOOD, "#8E6BB0", BAD])
TITLE_CHARACTERS_PER_INCH = 9.5
# Fonts that, if installed, provide the glyphs that are missing from DejaVu Sans.
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Hiragino Sans",
    "Arial Unicode MS",
    "Noto Sans",
)


class _AutoClosingFigure(Figure):
    """A figure that closes when IPython displays it.

    A notebook displays a cell's result and then all open figures, which would duplicate this one.
    """

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        plt.close(self)
        return {}


def create_figure(
    height: float, title: str, width: float = 7.5, **subplot_options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes as ``plt.subplots`` does, with a wrapped plain-text title.

    ``height`` and ``width`` are in inches.
    """
    figure, axes = plt.subplots(
        figsize=(width, height),
        layout="constrained",
        FigureClass=_AutoClosingFigure,
        **subplot_options,
    )
    # Matplotlib's wrap=True would parse the text between two dollar signs as mathtext.
    max_line_length = int(TITLE_CHARACTERS_PER_INCH * width)
    title_lines = [fill(line, max_line_length) for line in title.splitlines()]
    figure.suptitle("\n".join(title_lines), parse_math=False)
    return figure, axes


def use_theme() -> None:
    """Set the book's seaborn theme. Mathtext is disabled, so ``$`` is a literal character."""
    import seaborn as sns

    installed_fonts = set(font_manager.get_font_names())
    fallback_fonts = [font for font in FALLBACK_FONTS if font in installed_fonts]
    sns.set_theme(
        context={"font.size": 10},
        style="ticks",
        palette=PALETTE,
        color_codes=False,
        rc={
            "font.family": ["DejaVu Sans", *fallback_fonts],
            "text.parse_math": False,
            "figure.figsize": (7, 3.8),
            "figure.constrained_layout.use": True,
            "figure.titlesize": 11,
            "figure.titleweight": "bold",
            "image.cmap": "viridis",
            "patch.force_edgecolor": False,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.edgecolor": NEUTRAL,
            "axes.titlesize": 11,
            "axes.titleweight": "bold",
            "axes.titlelocation": "left",
            "axes.grid": True,
            "grid.color": "#EBEBEB",
            "legend.frameon": False,
            "legend.fontsize": 9,
        },
    )
