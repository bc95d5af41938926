"""Checking messages as strictly as the services do.

A shape is a type; a set of allowed values; ``[shape]`` for a list; a dict for an object that has no other keys, where
a key ending in ``!`` is required and one ending in ``?`` may be null; or a function that checks the value itself.
"""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import pybase64

Json = dict[str, Any]
Check = Callable[[Any, str], None]


class MessageRefused(Exception):
    """A fake refuses a message, as the real service would."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(f"{code}: {detail}")
        self.code = code
        self.detail = detail


def parse(raw: bytes | str) -> Json:
    try:
        return msgspec.json.decode(raw, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise MessageRefused("invalid_json", "the message is not a JSON object") from None


def decode_audio(text: str) -> bytes:
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:
        raise MessageRefused("invalid_value", "the audio is not base64") from None


def check(value: Any, shape: Any, path: str = "") -> None:
    if isinstance(shape, dict):
        _check_object(value, shape, path)
    elif isinstance(shape, list):
        check(value, list, path)
        for index, element in enumerate(value):
            check(element, shape[0], f"{path}[{index}]")
    elif isinstance(shape, set):
        if not any(value == allowed and type(value) is type(allowed) for allowed in shape):
            raise MessageRefused("invalid_value", f"'{path}' must be one of {sorted(shape)}")
    elif not isinstance(shape, type):
        shape(value, path)
    elif shape is not object and type(value) is not shape and (type(value), shape) != (int, float):
        raise MessageRefused("invalid_type", f"'{path}' must be of type {shape.__name__}")


def _check_object(value: Any, shape: dict[str, Any], path: str) -> None:
    check(value, dict, path)
    prefix = f"{path}." if path else ""
    for name, field in value.items():
        key = next((key for key in (name.rstrip("!?"), f"{name}!", f"{name}?") if key in shape), None)
        if key is None or key.rstrip("!?") != name:
            raise MessageRefused("unknown_parameter", f"unknown field '{prefix}{name}'")
        if field is not None or not key.endswith("?"):
            check(field, shape[key], prefix + name)
    for key in shape:
        if key.endswith("!") and key[:-1] not in value:
            raise MessageRefused("missing_required_parameter", f"missing field '{prefix}{key[:-1]}'")


def tagged(tag: str, shapes: Mapping[str, Mapping[str, Any]]) -> Check:
    """An object whose other keys depend on the value of ``tag``."""
    whole = {name: {f"{tag}!": str, **shape} for name, shape in shapes.items()}

    def check_tagged(value: Any, path: str) -> None:
        check(value, dict, path)
        name = value.get(tag)
        if not isinstance(name, str) or name not in whole:
            raise MessageRefused(
                "invalid_value", f"'{path}.{tag}' must be one of {sorted(whole)}".replace("'.", "'", 1)
            )
        check(value, whole[name], path)

    return check_tagged


def within(kind: type, low: float, high: float) -> Check:
    def check_range(value: Any, path: str) -> None:
        check(value, kind, path)
        if not low <= value <= high:
            raise MessageRefused("invalid_value", f"'{path}' must be from {low} to {high}")

    return check_range
