"""JSON Schemas from types, in the plain form that both OpenAI and Gemini document."""

from collections.abc import Iterator
from typing import Any

import docstring_parser
import msgspec
from msgspec import inspect as kinds

_Record = kinds.StructType | kinds.DataclassType | kinds.TypedDictType | kinds.NamedTupleType
_KEYS = kinds.StrType | kinds.IntType | kinds.EnumType | kinds.LiteralType | kinds.DateType | kinds.UUIDType
_JSON_TYPES = {frozenset({str}): "string", frozenset({int}): "integer"}
# msgspec describes these as bare strings, which leaves a model to guess.
_FORMS = {
    kinds.DateTimeType: "Write a date and time as YYYY-MM-DDTHH:MM:SS.",
    kinds.TimeType: "Write a time as HH:MM:SS.",
}


def check_supported(hint: object) -> None:
    """Raise ``TypeError`` unless a model can send a value of this type."""
    for kind in _reachable(kinds.type_info(hint), {}):
        if isinstance(kind, kinds.CustomType):
            raise TypeError(f"{kind.cls.__name__} has no JSON form")
        if isinstance(kind, kinds.DictType) and not isinstance(_parts(kind.key_type)[-1], _KEYS | kinds.AnyType):
            raise TypeError("a dict's keys must be strings, integers, dates or enums")
    msgspec.json.schema(hint)


def describe(docstring: str | None) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and what it says about each parameter or attribute."""
    parsed = docstring_parser.parse(docstring or "")
    prose = (parsed.description or "").strip()
    return prose, {parameter.arg_name: parameter.description or "" for parameter in parsed.params}


def object_schema(cls: type) -> dict[str, Any]:
    """The schema of a class's fields. It has ``$defs`` only for types that contain themselves."""
    records: dict[type, _Record] = {}
    for _ in _reachable(kinds.type_info(cls), records):
        pass
    references, components = msgspec.json.schema_components(records)
    for record, reference in zip(records.values(), references, strict=True):
        _document(components[_target(reference)], record)
    recursive: dict[str, Any] = {}
    schema = _inline(references[0], components, (), recursive)
    schema.pop("description", None)
    return schema | ({"$defs": recursive} if recursive else {})


def _parts(kind: kinds.Type) -> list[kinds.Type]:
    """A type and those inside it, short of a record's fields."""
    match kind:
        case kinds.Metadata(type=inner) | kinds.CollectionType(item_type=inner) | kinds.DictType(value_type=inner):
            return [kind, *_parts(inner)]
        case kinds.UnionType(types=several) | kinds.TupleType(item_types=several):
            return [kind, *(part for inner in several for part in _parts(inner))]
    return [kind]


def _reachable(kind: kinds.Type, records: dict[type, _Record]) -> Iterator[kinds.Type]:
    for part in _parts(kind):
        yield part
        if isinstance(part, _Record) and part.cls not in records:
            records[part.cls] = part
            for field in part.fields:
                yield from _reachable(field.type, records)


def _document(schema: dict[str, Any], record: _Record) -> None:
    if "properties" not in schema:
        return
    schema["additionalProperties"] = False
    prose, about = describe(schema.pop("description", None))
    if prose:
        schema["description"] = prose
    for field in record.fields:
        member = schema["properties"][field.encode_name]
        forms = dict.fromkeys(_FORMS.get(type(part)) for part in _parts(field.type))
        if text := " ".join(filter(None, [member.get("description") or about.get(field.name), *forms])):
            member["description"] = text


def _target(reference: dict[str, Any]) -> str:
    return str(reference["$ref"]).removeprefix("#/$defs/")


def _inline(
    schema: dict[str, Any], components: dict[str, Any], inside: tuple[str, ...], recursive: dict[str, Any]
) -> dict[str, Any]:
    def inline(part: Any) -> Any:
        return _inline(part, components, inside, recursive) if isinstance(part, dict) else part

    if "$ref" in schema:
        name = _target(schema)
        if name not in inside:
            siblings = {key: value for key, value in schema.items() if key != "$ref"}
            return _inline(components[name], components, (*inside, name), recursive) | siblings
        if name not in recursive:
            recursive[name] = {}  # claimed first, since it is met again on the way down
            recursive[name] = _inline(components[name], components, (name,), recursive)
        return schema
    plain = {key: value for key, value in schema.items() if key not in ("title", "discriminator")}
    for key in plain.keys() & {"items", "additionalProperties", "propertyNames"}:
        plain[key] = inline(plain[key])
    for key in plain.keys() & {"anyOf", "prefixItems"}:
        plain[key] = [inline(part) for part in plain[key]]
    if "properties" in plain:
        plain["properties"] = {name: inline(part) for name, part in plain["properties"].items()}
    if json_type := _JSON_TYPES.get(frozenset(map(type, plain.get("enum", ())))):
        plain["type"] = json_type
    return plain
