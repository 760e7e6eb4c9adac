"""A Sphinx extension that converts Markdown links to citation and glossary roles.

Chapters use links because JupyterLab does not render Sphinx roles.
"""

import re

from sphinx.application import Sphinx

ROLE_BY_LINK_PATTERN = {
    r"\[[^\[\]]+\)\]\(\.\./book/bibliography\.md#(\w+)\)": r"{cite:t}`\1`",  # Name (2020)
    r"\[[^\[\]]+\]\(\.\./book/bibliography\.md#(\w+)\)": r"{cite:alp}`\1`",  # Name, 2020
    r"\[([^\[\]]+)\]\(<\.\./book/glossary\.md#([^>]+)>\)": r"{term}`\1 <\2>`",
}


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", _replace_links_with_roles)
    return {"parallel_read_safe": True}


def _replace_links_with_roles(_app: Sphinx, _document_name: str, source: list[str]) -> None:
    for link_pattern, role in ROLE_BY_LINK_PATTERN.items():
        source[0] = re.sub(link_pattern, role, source[0])
