import html
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it.renderer import RendererHTML
from myst_parser.config.main import MdParserConfig
from myst_parser.parsers.mdit import create_md_parser

import xaihelpers as xh
from xaihelpers.display import exports, show

MYST_EXTENSIONS = {"amsmath", "colon_fence", "deflist", "dollarmath"}
MYST_PARSER = create_md_parser(MdParserConfig(enable_extensions=MYST_EXTENSIONS), RendererHTML)
MARKUP_FRAGMENTS = [
    "$a$",
    "*",
    "_",
    "|",
    "<b>",
    "{eval}`1`",
    "[a](b)",
    "1.",
    "# ",
    "- ",
    "+",
    "%",
    ":::",
    "(a)=",
    "&lt;",
    "\\",
    "年齢",
    " ",
]


def capture_display_data(function, *arguments, **options):
    """Call ``function``, and return the source of the first object that it displays."""
    outputs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(show, "display", outputs.append)
        function(*arguments, **options)
    return outputs[0].data


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1, max_size=6))
def test_say_renders_markup_as_literal_text(fragments):
    raw_text = "".join(fragments) + "x"
    text = " ".join(raw_text.split())
    markdown = capture_display_data(xh.say, text)
    assert "$" not in markdown  # JupyterLab parses even an escaped "$" as a math delimiter
    rendered_html = re.sub(r"<span>([$\\])</span>", r"\1", MYST_PARSER.render(markdown))
    paragraph = re.fullmatch(r"<p>([^<]*)</p>\n", rendered_html)[1]
    assert html.unescape(paragraph) == text


def test_show_table_escapes_html_and_csv_formulas(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_export_directory", None)  # restored on teardown
    assert xh.get_export_path("differences.csv") is None
    exports.set_export_directory(tmp_path)
    estimates = {"=1+1": xh.Estimate(-0.5, -0.7, -0.3), "<b>": xh.Estimate(1, 0, 2)}
    table = pd.DataFrame({"@difference": estimates})

    table_html = capture_display_data(
        xh.show_table, table, "Differences", "{:.1f}", export="differences"
    )

    assert "&lt;b&gt;" in table_html
    assert "-0.5 (-0.7 to -0.3)" in table_html
    exported_table = pd.read_csv(tmp_path / "differences.csv")
    assert exported_table.iloc[0].tolist() == ["'=1+1", -0.5, -0.7, -0.3]
    assert exported_table.columns[1] == "'@difference"
