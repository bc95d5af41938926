"""A function's parameters, as a schema for the model and a check of what it sends."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import attrs
import msgspec

from brisvox.errors import ConfigError
from brisvox.tools._arguments import Schema, oversights, parse, reject
from brisvox.tools._context import ToolContext
from brisvox.tools._schema import check_supported, object_schema

Application = Callable[[Callable[..., Any], ToolContext], Callable[[], Any]]
"""Gives checked arguments and a context to a function, without calling it yet."""

_CONTEXT = re.compile(r"""['"]?(\w+\.)*ToolContext(\[.*\])?['"]?""")
_SUPPORTED = "str, int, float, bool, dates, literals, enums, lists, dicts, attrs classes, dataclasses or TypedDicts"


@attrs.frozen
class Signature:
    """``contexts`` names the parameters that take the ``ToolContext``; the model fills in the others."""

    schema: Schema
    contexts: tuple[str, ...]
    is_method: bool
    _decoders: Mapping[str, msgspec.json.Decoder[Any]]

    def check(self, arguments: str) -> Application:
        """Raise ``ToolError`` with what to mend, unless the arguments fit."""
        data = parse(arguments)
        issues = [f"$.{name}: is required" for name in self.schema["required"] if name not in data]
        values = {}
        for name in filter(data.__contains__, self._decoders):
            try:
                values[name] = self._decoders[name].decode(msgspec.json.encode(data[name]))
            except msgspec.ValidationError as error:
                issues.append(_explain(name, error))
        reject([*issues, *oversights(data, self.schema, self.schema)])
        return lambda function, context: partial(function, **values, **dict.fromkeys(self.contexts, context))


def _explain(name: str, error: msgspec.ValidationError) -> str:
    fault, _, path = str(error).partition(" - at `$")
    if error.__cause__ is not None:
        fault = "not an acceptable value"  # the text is from the application's validator, and not for the model
    elif fault.startswith(("Invalid enum value", "Invalid value")):
        fault = "not one of the allowed values"
    return f"$.{name}{path.removesuffix('`')}: {fault}"


def read_signature(function: Callable[..., Any], about: Mapping[str, str], scope: Mapping[str, Any]) -> Signature:
    """``about`` describes parameters. ``scope`` holds names, besides the function's globals, that hints may use."""
    parameters = list(inspect.signature(function).parameters.values())
    is_method = bool(parameters) and parameters[0].name in ("self", "cls")
    names = {**getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {}), **scope}
    contexts = []
    fields = []
    decoders = {}
    for parameter in parameters[is_method:]:
        try:
            hint = _hint(parameter, names)
            if (get_origin(hint) or hint) is ToolContext:
                contexts.append(parameter.name)
                continue
            check_supported(hint)
            decoders[parameter.name] = msgspec.json.Decoder(hint)
        except (TypeError, NameError, AttributeError, SyntaxError) as error:
            raise ConfigError(f"parameter '{parameter.name}' is not supported: {error}. {_remedy(error)}") from None
        fields.append((parameter.name, _described(hint, about.get(parameter.name)), _default(parameter)))
    schema = object_schema(msgspec.defstruct("ToolArguments", fields, kw_only=True))
    _show_defaults(schema, parameters)
    return Signature(schema, tuple(contexts), is_method, decoders)


def _remedy(error: Exception) -> str:
    if isinstance(error, NameError):
        return "Define or import that name at the top level of the file, above the tool"
    return f"Use named parameters with hints made of {_SUPPORTED}"


def _hint(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"it is {parameter.kind.description}")
    if parameter.annotation is parameter.empty:
        raise TypeError("it has no type hint")
    if isinstance(parameter.annotation, str) and _CONTEXT.fullmatch(parameter.annotation):
        return ToolContext  # unevaluated, because the state's class may be defined further down
    # One hint at a time, so that a failure names its parameter and the return type need not resolve.
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, names, {}, include_extras=True)["hint"]


def _described(hint: Any, description: str | None) -> Any:
    if get_origin(hint) is Annotated:
        for extra in get_args(hint)[1:]:
            description = extra if isinstance(extra, str) else getattr(extra, "description", None) or description
    return Annotated[hint, msgspec.Meta(description=description)] if description else hint


def _default(parameter: inspect.Parameter) -> Any:
    # The struct is only described, never built: a parameter that the model omits gets the function's own default.
    return msgspec.field() if parameter.default is parameter.empty else msgspec.field(default_factory=object)


def _show_defaults(schema: dict[str, Any], parameters: list[inspect.Parameter]) -> None:
    for parameter in parameters:
        if parameter.name in schema["properties"] and parameter.default is not parameter.empty:
            with suppress(TypeError):  # a sentinel has no JSON form
                default = msgspec.json.decode(msgspec.json.encode(parameter.default))
                schema["properties"][parameter.name]["default"] = default
