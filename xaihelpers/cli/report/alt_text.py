"""A Sphinx extension that sets each figure's alt text, which MyST-NB would drop."""

from docutils import nodes
from sphinx.application import Sphinx


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", _set_alt_text)
    return {"parallel_read_safe": True}


def _set_alt_text(_app: Sphinx, doctree: nodes.document) -> None:
    """Set the alt text of each image in ``doctree`` to its ``text/plain`` representation."""
    for bundle in doctree.findall(nodes.container):
        if bundle.get("nb_element") != "mime_bundle":
            continue
        representations = {child["mime_type"]: child for child in bundle.children}
        if "image/png" in representations and "text/plain" in representations:
            image = representations["image/png"][0]
            image["alt"] = representations["text/plain"].astext()
