"""Formatting and truncation of plot labels."""

from collections.abc import Sequence

from matplotlib.axes import Axes

MAX_LABEL_LENGTH = 44


def set_row_labels(ax: Axes, labels: Sequence[str]) -> None:
    """Set the y tick ``labels`` of ``ax`` from top to bottom, with mathtext disabled."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False, fontsize=9)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def format_signed(number: float, decimal_places: int = 2) -> str:
    """Format ``number`` as ``+0.25`` or ``−0.25``. Negative zero is formatted as positive zero."""
    return f"{number:+z.{decimal_places}f}".replace("-", "−")


def clipped(text: object, width: int = MAX_LABEL_LENGTH) -> str:
    """Truncate ``text`` to ``width`` characters, with an ellipsis in the middle.

    The suffix is preserved, because column names often differ only in their suffix.
    """
    string = str(text)
    if len(string) <= width:
        return string
    suffix_length = width // 3
    prefix_length = width - suffix_length - 1
    return f"{string[:prefix_length]}…{string[-suffix_length:]}"
