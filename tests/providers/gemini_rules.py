"""What Gemini allows in a function's ``parameters``, stated as a JSON Schema of schemas."""

import json
import warnings

import jsonschema

_PART = {"$ref": "#/$defs/part"}
_COUNT = {"type": "integer", "minimum": 0, "maximum": 2**63 - 1}
_BOUNDS = {"minimum": {"type": "number"}, "maximum": {"type": "number"}}
_FIELDS = {
    "STRING": {
        "enum": {"type": "array", "minItems": 1, "items": {"type": "string", "minLength": 1}},
        "format": {"enum": ["enum", "date-time"]},
        "pattern": {"type": "string"},
        "minLength": _COUNT,
        "maxLength": _COUNT,
    },
    "INTEGER": _BOUNDS,
    "NUMBER": _BOUNDS,
    "BOOLEAN": {},
    "ARRAY": {"items": _PART, "minItems": _COUNT, "maxItems": _COUNT},
    "OBJECT": {
        "properties": {"type": "object", "additionalProperties": _PART},
        "required": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
        "minProperties": _COUNT,
        "maxProperties": _COUNT,
    },
}
_COMMON = {"type": True, "description": {"type": "string"}, "nullable": {"type": "boolean"}}
_TYPED = {
    "required": ["type"],
    "properties": {"type": {"enum": list(_FIELDS)}},
    "allOf": [
        {
            "if": {"properties": {"type": {"const": kind}}},
            "then": {
                "properties": _COMMON | fields,
                "additionalProperties": False,
                "required": ["items"] if kind == "ARRAY" else [],
            },
        }
        for kind, fields in _FIELDS.items()
    ],
}
_UNION = {"properties": {"anyOf": {"type": "array", "minItems": 2, "items": _PART}}, "additionalProperties": False}
_RULES = jsonschema.Draft202012Validator(
    {
        "$defs": {"part": {"type": "object", "if": {"required": ["anyOf"]}, "then": _UNION, "else": _TYPED}},
        "allOf": [_PART, {"required": ["type"], "properties": {"type": {"const": "OBJECT"}}}],
    }
)


def check_parameters(parameters):
    """Raise unless the rules allow ``parameters``, and the SDK's type does too."""
    from google.genai import types

    _RULES.validate(parameters)
    for part in _parts(parameters):
        if set(part.get("required", ())) - set(part.get("properties", ())):
            raise jsonschema.ValidationError("a required property is not defined")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # all that an unknown type draws
        types.Schema.model_validate_json(json.dumps(parameters))


def as_json_schema(part):
    """The JSON Schema that allows what one of Gemini's does."""
    if "anyOf" in part:
        return {"anyOf": [as_json_schema(member) for member in part["anyOf"]]}
    schema = {key: value for key, value in part.items() if key != "nullable"} | {"type": part["type"].lower()}
    if "items" in part:
        schema["items"] = as_json_schema(part["items"])
    if "properties" in part:
        schema["properties"] = {name: as_json_schema(member) for name, member in part["properties"].items()}
    return {"anyOf": [schema, {"type": "null"}]} if part.get("nullable") else schema


def _parts(part):
    yield part
    items = [part["items"]] if "items" in part else []
    for inner in (*part.get("anyOf", ()), *part.get("properties", {}).values(), *items):
        yield from _parts(inner)
