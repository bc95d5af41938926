"""Reading TOML data into attrs classes, with faults worded in TOML's terms."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
from cattrs.cols import homogenous_tuple_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn

from brisvox._types.strict import strict_converter, structure
from brisvox.errors import ConfigError

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]


def read_tables(data: dict[str, Any], into: type[T], what: str) -> T:
    """Build ``into``, or raise one ``ConfigError`` that lists every fault with its path."""
    converter = strict_converter()

    def expect(applies: Callable[[Any], bool], shape: type, name: str, factory: Callable[..., _Hook]) -> None:
        # Left alone, cattrs would take a string for a list of its letters.
        def make_hook(wanted: Any) -> _Hook:
            hook = factory(wanted, converter)

            def checked(value: Any, _: Any) -> Any:
                if not isinstance(value, shape):
                    raise ConfigError(f"expected {name}")
                return hook(value, wanted)

            return checked

        converter.register_structure_hook_factory(applies, make_hook)

    expect(attrs.has, dict, "a table", make_dict_structure_fn)
    expect(lambda wanted: get_origin(wanted) is Mapping, dict, "a table", mapping_structure_factory)
    expect(lambda wanted: get_origin(wanted) is tuple, list, "a list", homogenous_tuple_structure_factory)
    converter.register_structure_hook_func(_is_literal, _choice)
    return structure(converter, data, into, what)


def _is_literal(wanted: Any) -> bool:
    origin: object = get_origin(wanted)
    return origin is Literal


def _choice(value: Any, wanted: Any) -> Any:
    if value not in get_args(wanted):
        raise ConfigError(f"expected one of {', '.join(get_args(wanted))}")
    return value
