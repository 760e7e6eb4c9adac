"""JSON content that does not depend on the order of its keys or on the format of its numbers.

A database or a JSON library may sort the keys of an object, and write ``1`` for ``1.0``.
"""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from xaihelpers.serving.records import Record, validate_condition


class KeyOrder(Record):
    """The order of the ``keys`` of the JSON object at the key path ``path``."""

    path: list[str]
    keys: list[str]

    def reorder_keys(self, content: dict[str, Any]) -> None:
        """Reorder the keys of the object at ``path`` in ``content``, in place."""
        mapping: Any = content
        for key in self.path:
            mapping = mapping.get(key) if isinstance(mapping, dict) else None
        validate_condition(
            isinstance(mapping, dict) and sorted(mapping) == sorted(self.keys),
            f"'{'.'.join(self.path)}' must be an object with the keys {self.keys}, "
            "as listed in 'key_order'",
        )
        for key in self.keys:
            mapping[key] = mapping.pop(key)


def find_key_orders(value: object, content: Any, path: tuple[str, ...] = ()) -> Iterator[KeyOrder]:
    """Yield the key order of each dict with at least two keys in ``value``, recursively.

    The fields of a pydantic model are ordered by its class, so their order is not included.

    :param content: The result of ``model_dump`` for ``value``, which supplies the JSON keys.
    """
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        children = {field.alias or name: getattr(value, name) for name, field in fields.items()}
    elif isinstance(value, dict):
        children = dict(zip(content, value.values(), strict=True))
        if len(children) > 1:
            yield KeyOrder(path=list(path), keys=list(children))
    else:
        return
    for key, child in children.items():
        if key in content:
            yield from find_key_orders(child, content[key], (*path, key))


def format_canonical_json(content: dict[str, Any]) -> str:
    """Format ``content`` as compact JSON with sorted keys, in which every number is a float."""
    text = json.dumps(content)
    normalized_content = json.loads(text, parse_int=_parse_number, parse_float=_parse_number)
    return json.dumps(normalized_content, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _parse_number(text: str) -> float:
    return float(text) + 0.0  # Adding 0.0 converts -0.0 to 0.0.
