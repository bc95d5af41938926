"""Replaces each ``$ref`` in a JSON Schema with what it refers to, because Gemini follows no references."""

from typing import Any

from brisvox.errors import ConfigError
from brisvox.providers._codec import Json

Schema = Json | bool

_MAX_PARTS = 10_000  # a few shared definitions can multiply into millions
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_ONE_OR_SEVERAL = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
)


def inline_references(root: Json) -> Json:
    """A copy of ``root`` in which a reference has become one more member of ``allOf``.

    Raises ``ConfigError`` if the schema contains itself, refers to something that it lacks, or grows too large.
    """
    return _Inliner(root).inline(root, ())


class _Inliner:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._parts = 0

    def inline(self, schema: Json, parents: tuple[Json, ...]) -> Json:
        if any(schema is parent for parent in parents):
            raise ConfigError("its parameters have a type that contains itself: use a flat list, or a fixed depth")
        self._parts += 1
        if self._parts > _MAX_PARTS:
            raise ConfigError(f"its parameters have more than {_MAX_PARTS} parts when written out: simplify them")
        parents = (*parents, schema)
        copy = {key: self._keyword(key, value, parents) for key, value in schema.items() if key not in _DEFINITIONS}
        if "$ref" in copy:
            target = self._part(self._look_up(copy.pop("$ref")), parents)
            copy["allOf"] = [*copy.get("allOf", ()), target]
        return copy

    def _keyword(self, key: str, value: Any, parents: tuple[Json, ...]) -> Any:
        if key in _BY_NAME:
            return {name: self._part(part, parents) for name, part in value.items()}
        if key in _ONE_OR_SEVERAL:
            return self._part(value, parents)
        return value  # data, such as a default, in which "$ref" means nothing

    def _part(self, part: Any, parents: tuple[Json, ...]) -> Any:
        if isinstance(part, list):
            return [self._part(member, parents) for member in part]
        return self.inline(part, parents) if isinstance(part, dict) else part

    def _look_up(self, reference: str) -> Any:
        # Most schemas have no references, and these modules are slow to import.
        from referencing import Registry, Resource
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        resolver = Registry[Any]().resolver_with_root(Resource.from_contents(self._root, DRAFT202012))
        try:
            return resolver.lookup(reference).contents
        except Unresolvable:
            raise ConfigError(f"its parameters refer to {reference}, which they lack: put that under $defs") from None
