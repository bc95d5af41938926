"""The stored form of each type in a report: written from its attrs class, and read by a msgspec struct made from it."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from types import NoneType
from typing import Any, get_args, get_origin

import attrs
import msgspec

from brisvox._types.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse
from brisvox.errors import ConfigError

_TAGS: dict[type, str] = {CallerTurn: "caller", AgentTurn: "agent", ToolUse: "tool", Note: "note"}
_CLASSES = {tag: kind for kind, tag in _TAGS.items()}
_KINDS = {
    "str": "a string",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "array": "a list",
    "object": "an object",
}


def stored_fields(kind: type) -> list[Any]:
    """The fields of the struct that reads an attrs class."""
    return [(field.name, _shape(field.type), _default(field.default)) for field in attrs.fields(kind)]


def _default(default: Any) -> Any:
    if default is attrs.NOTHING:
        return msgspec.field()
    return msgspec.field(default_factory=default.factory) if hasattr(default, "factory") else default


@cache
def _shape(hint: Any) -> Any:
    if hint == Entry:
        return _shape(CallerTurn) | _shape(AgentTurn) | _shape(ToolUse) | _shape(Note)
    if attrs.has(hint):
        fields = stored_fields(hint)
        return msgspec.defstruct(hint.__name__, fields, tag=_TAGS.get(hint), kw_only=True, forbid_unknown_fields=True)
    if get_origin(hint) in (tuple, Mapping):
        return get_origin(hint)[tuple(map(_shape, get_args(hint)))]
    return str if hint is datetime else hint  # msgspec's dates are stricter than isoformat's


def from_stored(value: Any, hint: Any) -> Any:
    """What a struct has read, as the type ``hint``."""
    if hint == Entry:
        hint = _CLASSES[value.__struct_config__.tag]
    if attrs.has(hint):
        return hint(**{field.name: from_stored(getattr(value, field.name), field.type) for field in attrs.fields(hint)})
    if get_origin(hint) is tuple:
        return tuple(from_stored(item, get_args(hint)[0]) for item in value)
    if get_origin(hint) is Mapping:
        return {key: from_stored(item, get_args(hint)[1]) for key, item in value.items()}
    if hint is not datetime:
        return value
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        raise ConfigError("the saved report is not valid: expected a time in ISO 8601 form at started") from None


def to_stored(value: Any, hint: Any, path: str = "") -> Any:
    """``value`` as plain data of the type ``hint``. The classes check no types, so it may be of any other."""
    try:
        return _convert(value, hint, path)
    except ConfigError:
        raise
    except (TypeError, ValueError, AttributeError, OverflowError):
        raise ConfigError(f"cannot save the {type(value).__name__} at {path.lstrip('.')}") from None


def _convert(value: Any, hint: Any, path: str) -> Any:
    if hint == Entry:
        [kind] = [each for each in _TAGS if isinstance(value, each)]
        return _convert(value, kind, path) | {"type": _TAGS[kind]}
    if attrs.has(hint):
        fields = attrs.fields(hint)
        return {each.name: to_stored(getattr(value, each.name), each.type, f"{path}.{each.name}") for each in fields}
    arguments = get_args(hint)
    if get_origin(hint) is tuple:
        return [to_stored(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(value)]
    if get_origin(hint) is Mapping:
        return {_scalar(key, str): to_stored(item, arguments[1], path) for key, item in value.items()}
    if NoneType in arguments:
        missing = value is None or (arguments[0] is float and not math.isfinite(float(value)))
        return None if missing else _scalar(value, arguments[0])
    return _scalar(value, hint)


def _scalar(value: Any, hint: Any) -> Any:
    if hint is datetime:
        return datetime.isoformat(value)
    if hint is bool:
        return bool([False, True].index(value or False))  # "false" must not become true
    if hint is int and isinstance(value, int):
        return int(value)  # it may be too large for a float
    if hint in (int, float):
        finite = value is not None and math.isfinite(float(value))
        return hint(value if finite else 0)
    if isinstance(value, str):
        return value
    return "" if value is None else str(value)


def explain(error: msgspec.DecodeError) -> str:
    """The fault and its place, without any value that msgspec quotes."""
    fault, found, path = str(error).rpartition(" - at `$")
    if not found:
        fault, path = path, ""
    if expected := re.match(r"Expected `(\w+)", fault):
        fault = f"expected {_KINDS.get(expected[1], expected[1])}"
    elif fault.startswith(("Invalid value", "Invalid enum value")):
        fault = "not one of the allowed values"
    place = path.removesuffix("`").lstrip(".")
    return f"{fault[:200]} at {place}" if place else fault[:200]
