from datetime import date
from typing import Annotated, Literal

import attrs
import msgspec
import pytest

from brisvox import Agent, ConfigError, tool
from brisvox.testing.faults import check_calls, scenarios


@attrs.define
class Guest:
    name: str
    age: int | None = None


def test_arguments_come_from_the_schema_or_from_examples():
    orders, codes = [], set()

    @tool
    async def order(
        day: date, size: Literal["s", "l"], count: Annotated[int, msgspec.Meta(gt=0, le=3)], guests: list[Guest]
    ):
        """Order."""
        orders.append(count)

    @tool
    async def redeem(code: Annotated[str, msgspec.Meta(pattern="^X-[0-9]$")]):
        """Redeem."""
        codes.add(code)

    check_calls(Agent("You sell.", tools=[order, redeem]), calls=30, arguments={"redeem": [{"code": "X-1"}]})

    assert orders
    assert codes == {"X-1"}


def test_examples_for_an_unknown_tool_are_refused():
    with pytest.raises(ConfigError, match="'bok'"):
        scenarios(Agent("You sell."), {"bok": [{}]})
