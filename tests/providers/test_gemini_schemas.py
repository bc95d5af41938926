"""Tools' JSON Schemas in the form that Gemini takes."""

import copy
import dataclasses
import enum
import itertools
import json
import random
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import jsonschema
import msgspec
import pydantic
import pytest
from msgspec import Meta
from pydantic import Field

from brisvox import Agent, ConfigError, end_call, open_call, tool, tool_from_schema, transfer_tool
from brisvox.providers._gemini.schema import convert_parameters
from brisvox.testing import FakeGemini, ScriptedCaller
from brisvox.testing._gemini_shapes import check_client_message
from tests.providers.gemini_rules import as_json_schema, check_parameters


class Area(enum.Enum):
    INSIDE = "inside"
    TERRACE = "terrace"


class Floor(enum.IntEnum):
    GROUND = 0
    FIRST = 1


class Point(NamedTuple):
    x: float
    label: str = ""


class Card(msgspec.Struct, tag=True):
    digits: str


class Cash(msgspec.Struct, tag=True):
    pass


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, gt=0)


class Dog(pydantic.BaseModel):
    """A dog."""

    kind: Literal["dog"]


@dataclasses.dataclass
class Dish:
    sides: list["Dish"]


# Each is a type, and a value of it as JSON.
PLAIN = [
    *[(str, "a"), (int, 3), (float, 1.5), (bool, True), (None, None), (Any, "a"), (dict, {"k": 1}), (list, [1, "a"])],
    *[(date, "2030-01-02"), (datetime, "2030-01-02T03:04:05"), (time, "03:04:05"), (timedelta, "PT5S")],
    *[(UUID, str(UUID(int=1))), (Decimal, "1.5"), (bytes, "YQ=="), (Area, "inside"), (Floor, 0), (Point, [1.5, "a"])],
    *[(Literal["a"], "a"), (Literal["", "a"], ""), (Literal[1, "a", None], 1), (set[int], [1]), (tuple[()], [])],
    *[(int | str, "a"), (int | str | None, None), (dict[int, str], {"1": "a"})],
]
OURS = [
    (Annotated[int, Meta(gt=0, le=10, multiple_of=2)], 4),
    (Annotated[float, Meta(ge=0, lt=1, description="A share.")], 0.5),
    (Annotated[str, Meta(min_length=1, max_length=3, pattern="^a")], "ab"),
    (Annotated[list[int], Meta(min_length=1, examples=[[1]])], [1]),
    (Card | Cash, {"type": "Cash"}),
]
PYDANTIC = [
    (Annotated[int, Field(gt=0, le=10, multiple_of=2)], 4),
    (Annotated[str, Field(min_length=1, pattern="^a", description="A name.")], "ab"),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "cat", "lives": 2}),
    (Annotated[Dog, Field(description="Theirs.")], {"kind": "dog"}),
    (dict[Area, Cat], {"inside": {"kind": "cat"}}),
    (dict[Annotated[str, Field(pattern="^k")], Dog], {"k": {"kind": "dog"}}),
    *[(pydantic.AnyUrl, "https://example.com/"), (pydantic.Json[list[int]], "[1]"), (Literal[True], True)],
]
NAMES = ["a", "type", "title", "items", "properties", "required", "default", "anyOf"]
_serial = itertools.count()


def dataclass_of(fields):
    return dataclasses.make_dataclass(f"Record{next(_serial)}", fields.items())


def model_of(fields):
    return pydantic.create_model(f"Model{next(_serial)}", **{name: (hint, ...) for name, hint in fields.items()})


def draw_fields(rng, leaves, record, depth):
    drawn = {name: draw(rng, leaves, record, depth) for name in rng.sample(NAMES, rng.randint(1, 3))}
    return {name: hint for name, (hint, _) in drawn.items()}, {name: value for name, (_, value) in drawn.items()}


def draw(rng, leaves, record, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    hint, value = draw(rng, leaves, record, depth - 1)
    other, other_value = rng.choice(leaves)
    match rng.choice(["list", "optional", "dict", "tuple", "record"]):
        case "list":
            return list[hint], [] if hint is Any else [value]
        case "optional" if hint is not None:
            return hint | None, rng.choice([value, None])
        case "dict":
            return dict[str, hint], {"k": value}
        case "tuple":
            return tuple[hint, other], [value, other_value]
    fields, values = draw_fields(rng, leaves, record, depth - 1)
    return record(fields), values


def schema_of_tool(fields):
    def function(argument): ...

    function.__annotations__ = {"argument": dataclass_of(fields)}
    return tool(function).spec.parameters


def schema_of_model(fields):
    schema = model_of({"argument": model_of(fields)}).model_json_schema()
    return tool_from_schema(
        lambda context, arguments: None, name="f", description="", parameters=schema
    ).spec.parameters


def convert_checked(schema):
    before = copy.deepcopy(schema)
    converted = convert_parameters(schema)
    assert schema == before
    check_parameters(converted)
    check_client_message(
        {"setup": {"model": "m", "tools": [{"functionDeclarations": [{"name": "f", "parameters": converted}]}]}}
    )
    return converted


@pytest.mark.parametrize(
    ("schema_of", "record", "leaves"),
    [(schema_of_tool, dataclass_of, PLAIN + OURS), (schema_of_model, model_of, PLAIN + PYDANTIC)],
    ids=["our tools", "pydantic"],
)
def test_any_type_converts_to_what_gemini_allows_and_still_admits_its_values(schema_of, record, leaves):
    rng = random.Random(0)
    singles = [({"a": hint}, {"a": value}) for hint, value in leaves]
    for fields, values in singles + [draw_fields(rng, leaves, record, 3) for _ in range(60)]:
        converted = convert_checked(schema_of(fields))

        assert list(converted["properties"]["argument"]["properties"]) == list(fields)
        jsonschema.Draft202012Validator(as_json_schema(converted)).validate({"argument": values})


def test_the_built_in_tools_convert():
    for made in (end_call, transfer_tool({"desk": "+15550101", "bar": "+15550102"})):
        assert set(convert_checked(made.spec.parameters)["properties"]) == set(made.spec.parameters["properties"])


def stating(**constraints):
    return f"JSON Schema: {json.dumps(constraints)}"


STRING = {"type": "STRING"}
INTEGER = {"type": "INTEGER"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"type": ["string", "null"], "default": None, "title": "A"}, STRING | {"nullable": True}),
        ({"pattern": "^a"}, STRING | {"pattern": "^a"}),
        ({"pattern": "^(?!a)"}, STRING | {"description": stating(pattern="^(?!a)")}),
        ({"const": "a"}, STRING | {"enum": ["a"]}),
        ({"enum": [2, 4]}, INTEGER | {"description": stating(enum=[2, 4])}),
        ({"type": "string", "format": "date"}, STRING | {"description": stating(format="date")}),
        (
            {"type": "integer", "description": "Guests.", "maximum": 8, "exclusiveMinimum": 0, "multipleOf": 2},
            INTEGER | {"maximum": 8, "description": f"Guests. {stating(exclusiveMinimum=0, multipleOf=2)}"},
        ),
        (
            {"oneOf": [{"type": "string"}, {"type": "integer"}], "description": "Id."},
            {"anyOf": [STRING | {"description": "Id."}, INTEGER | {"description": "Id."}]},
        ),
        (
            {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
            {"type": "ARRAY", "items": STRING, "description": stating(uniqueItems=True)},
        ),
        (
            {"type": "array", "prefixItems": [{"type": "integer"}] * 2, "items": False},
            {
                "type": "ARRAY",
                "items": INTEGER,
                "maxItems": 2,
                "description": stating(prefixItems=[{"type": "integer"}] * 2),
            },
        ),
        (
            {"type": "array", "items": [{"type": "integer"}], "additionalItems": {"type": "string"}},
            {
                "type": "ARRAY",
                "items": {"anyOf": [INTEGER, STRING]},
                "description": stating(prefixItems=[{"type": "integer"}]),
            },
        ),
        (
            {"type": "object", "additionalProperties": {"$ref": "#/$defs/a~1b"}},
            {
                "type": "OBJECT",
                "properties": {},
                "description": stating(additionalProperties={"allOf": [{"type": "string"}]}),
            },
        ),
        ({"$ref": "#/$defs/a~1b", "minLength": 1}, STRING | {"minLength": 1}),
        (
            {"allOf": [{"type": "number", "minimum": 1}, {"type": "integer", "minimum": 2}]},
            INTEGER | {"minimum": 1, "description": stating(allOf=[{"minimum": 2}])},
        ),
        (
            {"properties": {"$ref": {"type": "string"}, "never": False}, "required": ["$ref", "other"]},
            {
                "type": "OBJECT",
                "properties": {"$ref": STRING},
                "required": ["$ref"],
                "description": stating(required=["other"]),
            },
        ),
    ],
)
def test_what_gemini_cannot_express_is_rewritten_or_described(given, expected):
    definitions = {"a/b": {"type": "string"}, "unused": {"items": {"$ref": "#/$defs/unused"}}}
    schema = {"type": "object", "properties": {"a": given}, "$defs": definitions}

    assert convert_checked(schema)["properties"]["a"] == expected


def test_parameters_that_are_a_union_become_one_object():
    members = [
        {"properties": {"by": {"const": by}, by: {"type": "string"}}, "required": ["by", by]}
        for by in ("name", "phone")
    ]

    converted = convert_checked({"type": "object", "oneOf": members})

    assert (list(converted["properties"]), converted["required"]) == (["by", "name", "phone"], ["by"])
    assert '"required": ["by", "phone"]' in converted["description"]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "OBJECT", "additionalProperties": False},
        {"type": "OBJECT", "required": ["a"]},
        {"type": "ARRAY"},
        {"type": "INTEGER", "enum": [1]},
        {"anyOf": [STRING, INTEGER], "nullable": True},
        {"description": "No type."},
    ],
)
def test_the_rules_refuse(part):
    with pytest.raises(jsonschema.ValidationError):
        check_parameters({"type": "OBJECT", "properties": {"a": part}})


def test_a_schema_is_converted_once():
    schema = {"type": "object", "properties": {"once": {"type": "string"}}}

    assert convert_parameters(schema) is convert_parameters(copy.deepcopy(schema))


def test_references_that_multiply_are_refused():
    definitions = {str(n): {"prefixItems": [{"$ref": f"#/$defs/{n + 1}"}] * 30} for n in range(8)} | {"8": {}}

    with pytest.raises(ConfigError, match="simplify"):
        convert_parameters({"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": definitions})


async def test_a_type_that_contains_itself_is_refused_before_the_call(autojump_clock):
    @tool
    def order(dish: Dish): ...

    fake = FakeGemini()
    with pytest.raises(ConfigError, match=r"tool order.*contains itself"):
        async with open_call(ScriptedCaller(), Agent("Take orders.", [order]), fake.provider()):
            pass
    assert fake.connects == []
