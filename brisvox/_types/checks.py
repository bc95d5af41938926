"""attrs validators whose errors say what to change. None passes where the field's type allows it."""

from collections.abc import Callable
from types import NoneType
from typing import Any, get_args

from brisvox.errors import ConfigError

Validator = Callable[[Any, Any, Any], None]


def _number(wanted: str, accepts: Callable[[float], bool]) -> Validator:
    def check(owner: Any, field: Any, value: Any) -> None:
        if value is None and NoneType in get_args(field.type):
            return
        if isinstance(value, bool) or not isinstance(value, int | float) or not accepts(value):
            raise ConfigError(f"{type(owner).__name__}.{field.name} must be {wanted}, not {value!r}")

    return check


positive = _number("a number above 0", lambda value: value > 0)


def between(low: float, high: float) -> Validator:
    return _number(f"a number from {low} to {high}", lambda value: low <= value <= high)
