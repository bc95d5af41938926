import dataclasses
import functools
import json
import threading
from datetime import date
from decimal import Decimal
from typing import Literal

import attrs
import msgspec
import pytest
from hypothesis import given, settings, strategies as st

from brisvox import CallerInfo, ToolContext, ToolError, tool, tool_from_schema
from brisvox.tools._arguments import fingerprint

CONTEXT = ToolContext(idempotency_key="k", call_id="c", caller=CallerInfo(transport="test"), state=None, controls=None)


@dataclasses.dataclass
class Guest:
    name: str
    age: int = 30
    friend: "Guest | None" = None


class Card(msgspec.Struct, tag=True):
    digits: str


class Cash(msgspec.Struct, tag=True):
    coins: int


@tool
async def book(
    size: int = 2,
    tip: float = 0.0,
    deposit: Decimal | None = None,
    outside: bool = False,
    name: str = "",
    day: date | None = None,
    meal: Literal["lunch", "dinner"] = "dinner",
    guests: list[Guest] | None = None,
    payment: Card | Cash | None = None,
):
    return locals()


async def run(made, **arguments):
    return await made.bind(json.dumps(arguments))(CONTEXT)


def complaint(made, text):
    with pytest.raises(ToolError) as raised:
        made.bind(text)
    return str(raised.value)


async def test_arguments_arrive_as_their_types():
    got = await run(book, size=4.0, tip=3, deposit="1.10", day="2030-01-31", guests=[{"name": "Ann"}])

    assert (got["deposit"], got["day"], got["guests"]) == (Decimal("1.10"), date(2030, 1, 31), [Guest("Ann")])
    assert (type(got["size"]), type(got["tip"]), got["meal"]) == (int, float, "dinner")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"size": 3.7}', "$.size: Expected `int`"),
        ('{"size": "3"}', "$.size: Expected `int`"),
        ('{"size": true}', "$.size: Expected `int`"),
        ('{"outside": "false"}', "$.outside: Expected `bool`"),
        ('{"name": null}', "$.name: Expected `str`"),
        ('{"tip": "nan"}', "$.tip: Expected `float`"),
        ('{"deposit": "nan"}', "$.deposit: expected a finite number"),
        ('{"deposit": "-Infinity"}', "$.deposit: expected a finite number"),
        ('{"day": "2030-02-30"}', "$.day: Invalid"),
        ('{"meal": "brunch"}', "$.meal: not one of the allowed values"),
        ('{"sise": 2}', "$.sise: no such field"),
        ('{"guests": [{}]}', "$.guests[0]: Object missing required field `name`"),
        ('{"guests": [{"name": "a", "agee": 3}]}', "$.guests[0].agee: no such field"),
        ('{"guests": [{"name": "a", "friend": {"name": "b", "friend": {"name": "c", "x": 1}}}]}', "friend.friend.x"),
        ('{"payment": {"type": "Cash", "coins": 1, "digits": "1"}}', "$.payment.digits: no such field"),
        ('{"tip": NaN}', "not valid JSON"),
        ('{"tip": 1e999}', "not valid JSON"),
        ('{"size": 2', "not valid JSON"),
        ('{"name": "\ud800"}', "not valid JSON"),
        ("[]", "must be a JSON object"),
        pytest.param('{"a":' + "[" * 40 + "]" * 40 + "}", "nested", id="deep"),
        pytest.param("[" * 16000, "not valid JSON", id="deeper than the stack"),
    ],
)
def test_the_model_is_told_what_to_mend(text, expected):
    assert expected in complaint(book, text)


def test_up_to_five_faults_are_reported_at_once():
    @tool
    def wide(a: int, b: int, c: int, d: int, e: int, f: int): ...

    assert complaint(wide, '{"a": "x"}').count("$.") == 5


async def test_no_arguments_at_all_count_as_an_empty_object():
    assert (await book.bind("")(CONTEXT))["size"] == 2


def test_a_validator_s_text_reaches_the_model_only_in_a_tool_error():
    @attrs.frozen
    class Code:
        text: str

        def __attrs_post_init__(self):
            raise ValueError("postgres://secret") if self.text == "plain" else ToolError("Codes have six letters.")

    @tool
    def redeem(code: Code): ...

    assert complaint(redeem, '{"code": {"text": "plain"}}').endswith("$.code: not an acceptable value")
    assert "six letters" in complaint(redeem, '{"code": {"text": "x"}}')


async def test_a_default_without_a_json_form_still_applies():
    unset = object()

    @tool
    async def change(name: str = unset):
        return name

    assert await run(change) is unset


async def test_a_plain_function_runs_in_a_thread():
    assert await run(tool(lambda: threading.get_ident(), name="where")) != threading.get_ident()


async def test_an_async_function_under_a_plain_decorator_is_awaited():
    async def double(number: int):
        return 2 * number

    assert await run(tool(functools.wraps(double)(lambda **given: double(**given))), number=2) == 4


async def test_a_ready_schema_is_enforced():
    parameters = {
        "type": "object",
        "properties": {"size": {"$ref": "#/$defs/Size"}, "day": {"type": "string", "format": "date"}},
        "required": ["size"],
        "$defs": {"Size": {"type": "integer", "maximum": 8}},
    }
    made = tool_from_schema(lambda ctx, given: (ctx, given), name="book", description="Book.", parameters=parameters)

    assert made.spec.parameters == parameters
    assert await run(made, size=2) == (CONTEXT, {"size": 2})
    assert '$.size: must satisfy {"maximum":8}' in complaint(made, '{"size": 9}')
    assert "$.day: must satisfy" in complaint(made, '{"size": 1, "day": "soon"}')
    assert "'size' is a required property" in complaint(made, "{}")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('{"size": 4, "name": "a"}', '{"name":"a","size":4}', True),
        ('{"size": 4}', '{"size": 4.0}', True),
        ("", '{"size": 2, "day": null, "tip": 0}', True),
        ('{"guests": [{"name": "a"}]}', '{"guests": [{"age": 30, "name": "a"}]}', True),
        ('{"size": 4}', '{"size": 5}', False),
        ('{"name": "a"}', '{"name": "A"}', False),
        ('{"guests": [{"name": "a"}, {"name": "b"}]}', '{"guests": [{"name": "b"}, {"name": "a"}]}', False),
    ],
)
def test_which_calls_count_as_the_same(one, other, same):
    assert (fingerprint(book.spec, one) == fingerprint(book.spec, other)) is same


keys = st.sampled_from([*book.spec.parameters["properties"], "age", "friend", "type", "coins"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["Cash", "nan", "1", "é"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(keys, values, max_size=2))
def test_any_arguments_either_pass_or_get_a_tool_error(data):
    try:
        book.bind(json.dumps(data))
    except ToolError:
        return
    assert data.keys() <= book.spec.parameters["properties"].keys()
    assert fingerprint(book.spec, json.dumps(data)) == fingerprint(book.spec, json.dumps(dict(reversed(data.items()))))
