"""Reading plain data into attrs classes without guessing. By default cattrs would take "false" for True."""

import math
from collections.abc import Callable
from typing import TypeVar

import cattrs

from brisvox.errors import ConfigError

T = TypeVar("T")
_KINDS: dict[type, str] = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}


def _exactly(kind: type) -> Callable[[object, object], object]:
    def check(value: object, _: object) -> object:
        if kind is float and type(value) is int and abs(value) < 2**63:
            return float(value)
        if type(value) is not kind or (isinstance(value, float) and math.isnan(value)):
            raise ConfigError(f"expected {_KINDS[kind]}")
        return value

    return check


def strict_converter() -> cattrs.Converter:
    """A converter that refuses unknown keys and values of the wrong type."""
    converter = cattrs.Converter(forbid_extra_keys=True)
    for kind in _KINDS:
        converter.register_structure_hook(kind, _exactly(kind))
    return converter


def _explain(error: BaseException, wanted: type | None) -> str:
    return str(error) if isinstance(error, ConfigError) else cattrs.v.format_exception(error, wanted)


def structure(converter: cattrs.Converter, data: object, into: type[T], what: str) -> T:
    """Build ``into``, or raise one ``ConfigError`` that lists every fault in ``what`` with its path."""
    try:
        return converter.structure(data, into)
    except (cattrs.BaseValidationError, ValueError, TypeError, AttributeError, KeyError) as error:
        faults = cattrs.transform_error(error, format_exception=_explain)
        raise ConfigError(f"{what}: " + "; ".join(faults[:50]).replace(" @ $.", " at ").replace(" @ $", "")) from None
