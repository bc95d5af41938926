"""Checking arguments against a JSON Schema that the application wrote."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jsonschema
import msgspec
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from brisvox.errors import ConfigError
from brisvox.tools._arguments import Schema, parse, reject
from brisvox.tools._signature import Application


class GivenSchema:
    """Keeps its own copy of the schema, and never fetches a ``$ref``."""

    def __init__(self, schema: Schema) -> None:
        try:
            self.schema: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(schema), type=dict)
            dialect = jsonschema.validators.validator_for(self.schema, default=jsonschema.Draft202012Validator)
            dialect.check_schema(self.schema)
        except (TypeError, msgspec.ValidationError) as error:
            raise ConfigError(f"parameters must be a JSON Schema made of dicts and lists: {error}") from None
        except jsonschema.SchemaError as error:
            raise ConfigError(f"parameters is not a JSON Schema: {error.message} at {error.json_path}") from None
        if self.schema.get("type") != "object":
            raise ConfigError('parameters must describe an object: give it "type": "object"')
        root = Resource.from_contents(self.schema, DRAFT202012)
        resolver = Registry[Any]().resolver_with_root(root)
        for reference in _references(root):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ConfigError(f"parameters refers to {reference}, which it lacks: put that under $defs") from None
        self._validator = dialect(self.schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)

    def check(self, arguments: str) -> Application:
        data = parse(arguments)
        reject(map(_explain, self._validator.iter_errors(data)))
        return lambda handler, context: partial(handler, context, data)


def _references(resource: Resource[Any]) -> Iterator[str]:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        yield resource.contents["$ref"]
    for part in resource.subresources():
        yield from _references(part)


def _explain(error: jsonschema.ValidationError) -> str:
    if error.validator in ("required", "additionalProperties"):
        return f"{error.json_path}: {error.message}"
    rule = msgspec.json.encode({str(error.validator): error.validator_value})  # the other messages quote the value
    return f"{error.json_path}: must satisfy {rule.decode()}"
