"""Display of text, tables and figures in a notebook. Markup in user-supplied text is escaped."""

import base64
import html
import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xaihelpers.display.axes import format_log_ticks
from xaihelpers.display.exports import escape_csv_formulas, get_export_path

type Formatter = str | Callable[[Any], str]

IMAGE_DPI = 144
CSS_DPI = 96
PNG_WIDTH_BYTES = slice(16, 20)
INLINE_MARKUP_PATTERN = re.compile(r"([\\`*_{}\[\]<>#|$~&])")
# At the start of a line, these characters begin a list, a comment, a label or a directive.
BLOCK_MARKUP_PATTERN = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+%:(]))(.)")
ESCAPED_MATH_DELIMITER_PATTERN = re.compile(r"\\([\\$])")


def say(*sentences: str) -> None:
    """Display ``sentences`` with markup escaped: one as a paragraph, several as a list."""
    lines = [_escape_markdown(sentence) for sentence in sentences if sentence]
    if len(lines) > 1:
        lines = [f"- {line}" for line in lines]
    if lines:
        display(Markdown("\n".join(lines)))


def show_table(
    table: pd.DataFrame,
    caption: str,
    formats: Mapping[Any, Formatter] | Formatter | None = None,
    export: str | None = None,
    most: int | None = None,
) -> None:
    """Display ``table`` as HTML. An unnamed integer index is omitted.

    :param formats: A format string such as ``"{:.1%}"`` or a callable, for all columns; or a
        mapping from column names to either.
    :param export: A file name without extension. A build writes all rows to ``tables/NAME.csv``.
    :param most: The maximum number of rows to display. The caption reports any truncation.
    """
    if not isinstance(formats, Mapping):
        formats = dict.fromkeys(table.columns, formats) if formats else {}
    full_table = _convert_index_to_columns(table)
    formatted_columns = {
        name: [_format_value(value, formats.get(name)) for value in column.iloc[:most]]
        for name, column in full_table.items()
    }
    formatted_table = pd.DataFrame(formatted_columns)
    if len(formatted_table) < len(full_table):
        caption += f" (the first {len(formatted_table):,} of {len(full_table):,} rows)"

    alignments = [_select_alignment(column) for _, column in full_table.items()]
    header = _render_row("th", formatted_table.columns, alignments)
    body = "".join(_render_row("td", row, alignments) for row in formatted_table.to_numpy())

    download_link = ""
    export_path = get_export_path(f"{export}.csv") if export else None
    if export_path:
        exported_table = escape_csv_formulas(_expand_interval_columns(full_table))
        exported_table.to_csv(export_path, index=False, encoding="utf-8-sig")
        href = Path(os.path.relpath(export_path)).as_posix()
        download_link = f' <a class="export" href="{href}" download>CSV</a>'
    display(
        HTML(
            '<div class="result-table tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(caption)}</strong>{download_link}</p>"
            f"<div><table><thead>{header}</thead><tbody>{body}</tbody></table></div></div>"
        )
    )


def show_figure(figure: Figure | Axes, alt: str) -> None:
    """Display a figure, or the figure of an ``Axes``, with the alt text ``alt``, and close it."""
    root_figure = cast(Figure, figure.figure)
    format_log_ticks(root_figure)
    buffer = io.BytesIO()
    root_figure.savefig(buffer, format="png", dpi=IMAGE_DPI, bbox_inches="tight", facecolor="white")
    plt.close(root_figure)
    png_bytes = buffer.getvalue()
    css_width = int.from_bytes(png_bytes[PNG_WIDTH_BYTES]) * CSS_DPI // IMAGE_DPI
    display(
        {"image/png": base64.b64encode(png_bytes).decode(), "text/plain": alt},
        metadata={"image/png": {"alt": alt, "width": css_width}},
        raw=True,
    )


def _escape_markdown(text: str) -> str:
    """Collapse the whitespace in ``text``, and escape its Markdown, MyST and TeX syntax."""
    text = " ".join(text.split())
    text = INLINE_MARKUP_PATTERN.sub(r"\\\1", text)
    text = BLOCK_MARKUP_PATTERN.sub(r"\1\\\2", text)
    # JupyterLab scans the rendered text for math delimiters, but not across element boundaries.
    return ESCAPED_MATH_DELIMITER_PATTERN.sub(
        lambda match: f"<span>&#{ord(match[1])};</span>", text
    )


def _convert_index_to_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with its index as leading columns, unless it is unnamed and integer."""
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        return table
    # Column names must be unique, so each unnamed level gets a different number of spaces.
    names = [name or "".ljust(level) for level, name in enumerate(table.index.names, start=1)]
    return table.reset_index(names=names)


def _select_alignment(column: pd.Series) -> str:
    return "left" if any(isinstance(value, str) for value in column) else "right"


def _render_row(tag: str, values: Iterable[object], alignments: list[str]) -> str:
    elements = "".join(
        f'<{tag} style="text-align:{alignment}">{html.escape(str(value))}</{tag}>'
        for alignment, value in zip(alignments, values, strict=True)
    )
    return f"<tr>{elements}</tr>"


def _format_value(value: object, formatter: Formatter | None) -> str:
    if isinstance(value, str):
        return value
    is_estimate = isinstance(value, tuple)
    if not is_estimate and pd.isna(value):
        return "–"
    if callable(formatter):
        return formatter(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if formatter:
        return formatter.format(value)
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if is_estimate or pd.api.types.is_number(value):
        return f"{value:,.3f}"
    return f"{value}"


def _expand_interval_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Split each estimate column of ``table`` into ``NAME``, ``NAME, low`` and ``NAME, high``."""
    columns = {}
    for name, column in table.items():
        columns[name] = column.map(lambda value: value[0] if isinstance(value, tuple) else value)
        if any(isinstance(value, tuple) for value in column):
            for bound in ("low", "high"):
                columns[f"{name}, {bound}"] = [getattr(value, bound, np.nan) for value in column]
    return pd.DataFrame(columns)
