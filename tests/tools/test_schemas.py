import dataclasses
import enum
import functools
import importlib.util
import sys
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Annotated, Literal, NotRequired, TypedDict

import attrs
import jsonschema
import msgspec
import pytest

from brisvox import Agent, ConfigError, ToolContext, tool, tool_from_schema, transfer_tool


class Area(enum.Enum):
    INSIDE = "inside"
    TERRACE = "terrace"


@attrs.frozen
class Guest:
    """Somebody at the table.

    Attributes:
        name: As on the booking.
    """

    name: str
    arrives: time | None = None


@dataclasses.dataclass
class Menu:
    courses: int = 3


class Extras(TypedDict):
    cake: bool
    candles: NotRequired[int]


@dataclasses.dataclass
class Dish:
    name: str
    sides: list["Dish"]


def properties(made):
    jsonschema.Draft202012Validator.check_schema(made.spec.parameters)
    return made.spec.parameters["properties"]


def test_hints_and_docstring_make_the_schema():
    @tool
    async def book(ctx: ToolContext, day: date, area: Area, size: Literal[2, 4] = 2, wish: str | None = None):
        """Book a table.

        Only for tonight.

        Args:
            day: When they come.
            area: Where they sit.

        Returns:
            Something the model need not be told in advance.
        """

    assert (book.spec.name, book.spec.description) == ("book", "Book a table.\n\nOnly for tonight.")
    assert book.spec.parameters == {
        "type": "object",
        "properties": {
            "day": {"type": "string", "format": "date", "description": "When they come."},
            "area": {"type": "string", "enum": ["inside", "terrace"], "description": "Where they sit."},
            "size": {"type": "integer", "enum": [2, 4], "default": 2},
            "wish": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        },
        "required": ["day", "area"],
        "additionalProperties": False,
    }


def test_classes_are_inlined_closed_and_described():
    @tool
    def party(guests: list[Guest], menu: Menu | None, extras: dict[str, Extras]): ...

    found = properties(party)
    guest = found["guests"]["items"]
    assert "$ref" not in str(party.spec.parameters)
    assert guest["description"] == "Somebody at the table."
    assert guest["properties"]["name"]["description"] == "As on the booking."
    assert guest["additionalProperties"] is False
    assert found["extras"]["additionalProperties"]["required"] == ["cake"]
    assert {"type": "null"} in found["menu"]["anyOf"]


def test_a_type_that_contains_itself_keeps_its_reference():
    @tool
    def order(dish: Dish): ...

    assert properties(order)["dish"]["properties"]["sides"]["items"] == {"$ref": "#/$defs/Dish"}
    validator = jsonschema.Draft202012Validator(order.spec.parameters)
    assert validator.is_valid({"dish": {"name": "a", "sides": [{"name": "b", "sides": []}]}})
    assert not validator.is_valid({"dish": {"name": "a", "sides": [{"name": 1, "sides": []}]}})


def test_the_model_is_told_how_to_write_times():
    @tool
    def remind(when: datetime, guest: Guest): ...

    assert "YYYY-MM-DDTHH:MM:SS" in properties(remind)["when"]["description"]
    assert "HH:MM:SS" in properties(remind)["guest"]["properties"]["arrives"]["description"]


def test_annotated_gives_descriptions_and_bounds():
    @tool
    def seat(title: Annotated[str, "Mr or Ms."], guests: Annotated[int, msgspec.Meta(ge=1, description="Heads.")]): ...

    assert properties(seat) == {
        "title": {"type": "string", "description": "Mr or Ms."},
        "guests": {"type": "integer", "minimum": 1, "description": "Heads."},
    }


def test_options_override_the_function():
    @tool(name="look-up", description="Find it.", read_only=True, timeout=9, needs={"keypad"})
    def find():
        """Unused."""

    assert (find.spec.name, find.spec.description) == ("look-up", "Find it.")
    assert (find.read_only, find.repeatable, find.timeout, find.needs) == (True, False, 9, {"keypad"})


def no_hint(culprit): ...
def star(*culprit: int): ...
def stars(**culprit: int): ...
def positional(culprit: int, /): ...
def custom(culprit: list[complex]): ...
def callback(culprit: Callable[[], int]): ...
def ambiguous(culprit: Guest | Menu): ...
def float_keys(culprit: dict[float, int]): ...
def undefined(culprit: "Nowhere"): ...  # noqa: F821


@pytest.mark.parametrize(
    "function", [no_hint, star, stars, positional, custom, callback, ambiguous, float_keys, undefined]
)
def test_an_unsupported_parameter_is_named_at_decoration(function):
    with pytest.raises(ConfigError, match=f"tool {function.__name__}: parameter 'culprit'"):
        tool(function)


def generator():
    yield


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: tool(generator), "return the result"),
        (lambda: tool(lambda: None), "name="),
        (lambda: tool("book"), "by keyword"),
        (lambda: tool(lambda: None, name="a", timeout=0), "above 0"),
        (lambda: tool(lambda: None, name="a", needs="keypad"), "a set of"),
        (lambda: transfer_tool({}), "front desk"),
        (lambda: transfer_tool({"desk": "555-0100"}), "E.164"),
        (lambda: transfer_tool({"desk": 15550100}), "front desk"),
    ],
)
def test_other_mistakes_say_what_to_change(make, remedy):
    with pytest.raises(ConfigError, match=remedy):
        make()


class Desk:
    def __init__(self, name):
        self.name = name

    @tool
    def sign(self, text: str) -> str:
        """Sign a text."""
        return f"{text}, {self.name}"


def test_a_method_is_a_tool_of_its_instance_and_stays_callable():
    assert Desk("Ann").sign("Yours") == Desk.sign(Desk("Ann"), "Yours") == "Yours, Ann"
    assert list(properties(Agent("", [Desk("Ann").sign]).tools[0])) == ["text"]
    with pytest.raises(ConfigError, match="take it from an instance"):
        Agent("", [Desk.sign])


def test_a_partial_keeps_its_function_s_name_and_docstring():
    def look_up(database: object, word: str):
        """Find a word."""

    made = tool(functools.partial(look_up, {}))
    assert (made.spec.name, made.spec.description, list(properties(made))) == ("look_up", "Find a word.", ["word"])


POSTPONED = """
from __future__ import annotations
import dataclasses, datetime
from brisvox import ToolContext, tool

@dataclasses.dataclass
class Slot:
    day: datetime.date

@tool
def book(ctx: ToolContext[DefinedLater], slot: Slot) -> NeverDefined: ...

def make():
    @dataclasses.dataclass
    class Local:
        size: int

    @tool(read_only=True)
    def seat(party: Local): ...
    return seat

class DefinedLater: ...
"""


def test_postponed_hints_resolve_in_a_file_loaded_by_path(tmp_path, monkeypatch):
    (path := tmp_path / "postponed.py").write_text(POSTPONED)
    spec = importlib.util.spec_from_file_location("postponed", path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "postponed", module)
    spec.loader.exec_module(module)

    assert list(properties(module.book)) == ["slot"]
    assert properties(module.book)["slot"]["properties"]["day"]["format"] == "date"
    assert properties(module.make())["party"]["required"] == ["size"]


def test_the_transfer_tool_shows_names_and_no_numbers():
    made = transfer_tool({"front desk": "+15550100", "kitchen": "+15550101"})

    assert (made.spec.name, made.needs) == ("transfer", {"transfer"})
    assert properties(made)["destination"]["enum"] == ["front desk", "kitchen"]
    assert "555" not in repr(made.spec)


@pytest.mark.parametrize(
    ("parameters", "remedy"),
    [
        ({"type": "string"}, "must describe an object"),
        ({"type": "object", "properties": {"a": {"type": "text"}}}, "not a JSON Schema"),
        ({"type": "object", "properties": {"a": {"$ref": "#/$defs/A"}}}, "which it lacks"),
        ({"type": "object", "properties": {"a": {"$ref": "other.json"}}}, "which it lacks"),
        ("{}", "dicts and lists"),
    ],
)
def test_a_broken_ready_schema_is_refused(parameters, remedy):
    with pytest.raises(ConfigError, match=f"tool a: .*{remedy}"):
        tool_from_schema(lambda context, arguments: None, name="a", description="", parameters=parameters)


def test_a_ready_schema_s_handler_takes_context_and_arguments():
    with pytest.raises(ConfigError, match=r"\(context, arguments\)"):
        tool_from_schema(lambda arguments: None, name="a", description="", parameters={"type": "object"})
