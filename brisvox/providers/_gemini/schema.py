"""Converts a tool's JSON Schema to the subset of OpenAPI that Gemini takes in ``parameters``.

Gemini refuses the whole setup over one keyword that it does not know. Every part needs exactly one type, or else must
be an ``anyOf`` with nothing beside it. So a schema is first split into *alternatives* of one type each. An alternative
keeps the keywords that Gemini has for its type, and the rest go into its description, where the model can still read
them. The arguments are checked against the original schema, so nothing is enforced less strictly.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from brisvox.errors import ConfigError
from brisvox.providers._codec import Json, dump
from brisvox.providers._gemini.references import Schema, inline_references

_MAX_ALTERNATIVES = 1000
_INT64 = 2**63
_UNIONS = ("anyOf", "oneOf")
_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "boolean": (),
    "object": ("properties", "required", "minProperties", "maxProperties", "additionalProperties", "propertyNames"),
    "array": ("items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains"),
    "null": (),
}
"""The keywords that say something only about values of one type."""
_TYPED_KEYWORDS = frozenset(keyword for keywords in _KEYWORDS.values() for keyword in keywords)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BEYOND_RE2 = re.compile(r"\(\?<?[=!]|\\[1-9]")  # looking around and back-references, which Google's regexes lack
_NOT_FOR_THE_MODEL = ("title", "discriminator", "$schema", "$id", "$anchor", "$comment")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}
_ANY_ITEM = {"type": ["string", "number", "boolean", "object"]}  # no arrays, which would need items without end
_ANY_TYPE = [*_ANY_ITEM["type"], "array", "null"]
_CONFLICTS = "allOf"  # after the split, this holds only what could not be merged


def convert_parameters(schema: Mapping[str, Any]) -> Json:
    """Gemini's form of ``schema``. Equal schemas share one result, so do not change it.

    Raises ``ConfigError`` for a schema that cannot be written out without references.
    """
    return _convert_text(dump(dict(schema)))


@lru_cache(maxsize=1024)
def _convert_text(text: bytes) -> Json:
    root = inline_references(json.loads(text))
    objects = [each for each in _alternatives(_merge(root, {"type": "object"})) if each["type"] == "object"]
    if not objects:
        raise ConfigError("its parameters allow no object at all: mend the schema")
    return _convert_alternative(objects[0] if len(objects) == 1 else _as_one_object(objects))


def _as_one_object(objects: list[Json]) -> Json:
    """The parameters themselves may not be a union, so they get the properties of all its members."""
    properties: dict[str, list[Schema]] = {}
    for each in objects:
        for name, part in each.get("properties", {}).items():
            properties.setdefault(name, []).append(part)
    return {
        "type": "object",
        "properties": {name: {"anyOf": parts} for name, parts in properties.items()},
        "required": [name for name in properties if all(name in each.get("required", ()) for each in objects)],
        "anyOf": objects,
    }


# Splitting a schema into alternatives


def _alternatives(schema: Schema) -> list[Json]:
    """Schemas of one type each and with no union, of which a value must satisfy one."""
    return [each for branch in _branches(schema) for each in _by_type(branch)]


def _branches(schema: Schema) -> list[Json]:
    if isinstance(schema, bool):
        return [{}] if schema else []
    own = {key: value for key, value in schema.items() if key not in ("allOf", "const", *_UNIONS, *_NOT_FOR_THE_MODEL)}
    choices = [_branches(member) for member in schema.get("allOf", ())]
    choices += [[each for member in schema[key] for each in _branches(member)] for key in _UNIONS if key in schema]
    if "const" in schema:
        choices.append([{"enum": [schema["const"]]}])
    branches = [own]
    for choice in choices:
        if len(branches) * len(choice) > _MAX_ALTERNATIVES:
            raise ConfigError(f"its parameters have a union of more than {_MAX_ALTERNATIVES} members: simplify it")
        branches = [_merge(branch, other) for branch in branches for other in choice]
    return branches


def _merge(first: Json, second: Json) -> Json:
    """A schema that asks for all that both do."""
    both = dict(first)
    for key, value in second.items():
        if key not in both or both[key] == value:
            both[key] = value
        elif key == "type":
            both[key] = _common_types(_listed(both[key]), _listed(value))
        elif key == "enum":
            both[key] = [member for member in both[key] if member in value]
        elif key == "properties":
            shared = {name: {"allOf": [both[key][name], part]} for name, part in value.items() if name in both[key]}
            both[key] = both[key] | value | shared
        elif key in ("required", _CONFLICTS):
            both[key] = _distinct([*both[key], *value])
        elif key == "description":
            both[key] = f"{both[key]} {value}"
        elif key != "default":
            both[_CONFLICTS] = [*both.get(_CONFLICTS, ()), {key: value}]
    return both


def _common_types(first: list[str], second: list[str]) -> list[str]:
    def allows(types: list[str], kind: str) -> bool:
        return kind in types or (kind == "integer" and "number" in types)

    return [kind for kind in _distinct(first + second) if allows(first, kind) and allows(second, kind)]


def _by_type(branch: Json) -> list[Json]:
    alternatives = []
    for kind in _types(branch):
        own = {key: value for key, value in branch.items() if key in _KEYWORDS[kind] or key not in _TYPED_KEYWORDS}
        if "enum" in own:
            own["enum"] = [value for value in own["enum"] if _common_types([kind], [_type_of(value)])]
        if own.get("enum") != []:
            alternatives.append(own | {"type": kind})
    return alternatives


def _types(branch: Json) -> list[str]:
    if "type" in branch:
        return _listed(branch["type"])
    if "enum" in branch:
        return _distinct(map(_type_of, branch["enum"]))
    implied = [kind for kind in _ANY_TYPE if branch.keys() & _KEYWORDS[kind]]
    return implied or _ANY_TYPE


def _type_of(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "null")


# Writing alternatives in Gemini's form


def _convert(schema: Schema) -> Json | None:
    """None if no value satisfies ``schema``."""
    alternatives = _alternatives(schema)
    nulls = [each for each in alternatives if each["type"] == "null"]
    members = _distinct(_convert_alternative(each) for each in alternatives if each["type"] != "null")
    if nulls and not members:
        members = [_convert_alternative(nulls[0] | {"type": "string", "enum": [None]})]
    if nulls:
        members = [member | {"nullable": True} for member in members]
    if len(members) > 1:
        return {"anyOf": members}
    return members[0] if members else None


def _convert_alternative(alternative: Json) -> Json:
    rest = dict(alternative)  # each step takes out what it has expressed
    kind = rest.pop("type")
    converted: Json = {"type": kind.upper()}
    if kind == "object":
        converted |= _take_properties(rest)
    elif kind == "array":
        converted |= _take_items(rest)
    elif kind == "string" and "enum" in rest and all(rest["enum"]):  # an empty string is refused as a member
        converted["enum"] = rest.pop("enum")
    for key in list(rest):
        if key in ("minimum", "maximum") or (key == "pattern" and not _BEYOND_RE2.search(rest[key])):
            converted[key] = rest.pop(key)
        elif key in _COUNTS and rest[key] < _INT64:
            converted[key] = int(rest.pop(key))
    if description := _describe(rest):
        converted["description"] = description
    return converted


def _take_properties(rest: Json) -> Json:
    parts = {name: _convert(part) for name, part in rest.pop("properties", {}).items()}
    properties = {name: part for name, part in parts.items() if part is not None}
    required = rest.pop("required", ())
    if undeclared := [name for name in required if name not in properties]:
        rest["required"] = undeclared
    if isinstance(rest.get("additionalProperties"), bool):
        del rest["additionalProperties"]  # a model adds no properties unasked
    declared = [name for name in required if name in properties]
    return {"properties": properties} | ({"required": declared} if declared else {})


def _take_items(rest: Json) -> Json:
    if isinstance(rest.get("items"), list):  # how drafts before 2020 wrote a tuple
        rest["prefixItems"] = rest.pop("items")
        rest["items"] = rest.pop("additionalItems", True)
    leading = rest.get("prefixItems", [])
    further = rest.pop("items", True)
    if further is False:
        rest["maxItems"] = min(len(leading), rest.get("maxItems", _INT64))
    if rest.get("maxItems", _INT64) <= len(leading):
        further = False
    members = [_ANY_ITEM if member in (True, {}) else member for member in (*leading, further)]
    return {"items": _convert({"anyOf": members}) or {"type": "STRING"}}


def _describe(rest: Json) -> str:
    description = str(rest.pop("description", ""))
    if rest.get("default") is None:
        rest.pop("default", None)
    if not rest:
        return description
    return f"{description} JSON Schema: {json.dumps(rest, ensure_ascii=False)}".lstrip()


def _listed(types: str | list[str]) -> list[str]:
    return [types] if isinstance(types, str) else types


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())
