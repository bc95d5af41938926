"""Tools' parameters in a form that every chat endpoint takes."""

from collections.abc import Mapping
from typing import Any

_HOLD_SCHEMAS = frozenset(
    {"items", "prefixItems", "contains", "additionalProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
_NAME_SCHEMAS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})


def with_items(schema: Any) -> Any:
    """A copy of ``schema`` in which every array has an object as its ``items``. OpenAI refuses any other."""
    if isinstance(schema, list | tuple):
        return [with_items(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = with_items(value)
        elif keyword in _NAME_SCHEMAS:
            copy[keyword] = {name: with_items(each) for name, each in value.items()}
    kinds = copy.get("type", ())
    if "array" in ([kinds] if isinstance(kinds, str) else kinds) and not isinstance(copy.get("items"), dict):
        # llama.cpp reads items in preference to prefixItems, so they must allow a tuple's members.
        members = copy.get("prefixItems")
        copy["items"] = {"anyOf": members} if members else {}
    return copy
