"""Checks of the manual page `book/frozen_model.md`."""

from pathlib import Path

from xaihelpers.serving.model_schema import ModelFile

MANUAL_PATH = Path(__file__).parents[2] / "book/frozen_model.md"


def test_manual_documents_every_top_level_json_key():
    manual = MANUAL_PATH.read_text("utf-8")
    content_keys = [field.alias for field in ModelFile.model_fields.values()]
    keys = ["format", "version", "checksum", *content_keys]
    undocumented_keys = [key for key in keys if f"`{key}`" not in manual]
    assert not undocumented_keys
