"""attrs validators whose errors say what to change.

Each follows its field's type: None passes where the type allows it, and an ``int`` field takes only whole numbers.
"""

from collections.abc import Callable
from types import NoneType
from typing import Any, get_args

from brisvox.errors import ConfigError

Validator = Callable[[Any, Any, Any], None]


def _number(bounds: str, accepts: Callable[[float], bool]) -> Validator:
    def check(owner: Any, field: Any, value: Any) -> None:
        types = get_args(field.type) or (field.type,)
        if value is None and NoneType in types:
            return
        whole = int in types
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or not accepts(value) or (whole and value % 1 != 0):
            wanted = "a whole number" if whole else "a number"
            raise ConfigError(f"{type(owner).__name__}.{field.name} must be {wanted} {bounds}, not {value!r}")
        if whole:
            object.__setattr__(owner, field.name, int(value))  # 32e3 is whole, but cannot index or slice

    return check


positive = _number("above 0", lambda value: value > 0)


def between(low: float, high: float) -> Validator:
    return _number(f"from {low} to {high}", lambda value: low <= value <= high)
