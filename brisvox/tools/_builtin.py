"""Ready-made tools.

They count as read-only because they only record a request. That is harmless to do twice, and a request that came
to nothing must not be answered later as "already done".
"""

from collections.abc import Mapping
from typing import Literal

from brisvox._types.caller import checked_number
from brisvox._types.tools import Tool
from brisvox.errors import ConfigError
from brisvox.tools._context import ToolContext
from brisvox.tools._function import tool


@tool(read_only=True)
async def end_call(context: ToolContext) -> str:
    """End the call, when the caller has nothing more to ask or says goodbye."""
    context.hang_up()
    return "The call ends when you finish speaking. Say a brief goodbye, unless you already have."


def transfer_tool(destinations: Mapping[str, str]) -> Tool:
    """A tool named ``transfer``, from names to phone numbers. The model sees, and picks among, only the names."""
    numbers = dict(destinations) if isinstance(destinations, Mapping) else {}
    if not numbers or not all(isinstance(text, str) and text.strip() for entry in numbers.items() for text in entry):
        raise ConfigError('transfer_tool needs names with their numbers, such as {"front desk": "+15550100"}')
    for number in numbers.values():
        checked_number(number)

    async def transfer(context: ToolContext, destination: str) -> str:
        """Transfer the caller to someone else. This ends your part in the call.

        Args:
            destination: Who should take the call.
        """
        context.transfer(numbers[destination])
        return "The transfer begins when you finish speaking. Tell the caller briefly, unless you already have."

    transfer.__annotations__["destination"] = Literal[tuple(numbers)]
    return tool(transfer, read_only=True, needs={"transfer"})
