"""The agents that generated calls are made to."""

import attrs

from brisvox import Agent, ToolContext, tool


@tool
async def book(guests: int) -> str:
    """Book a table."""
    return f"booked for {guests}"


@tool(read_only=True)
async def look_up(dish: str) -> str:
    """Look up a dish."""
    return "in stock"


@tool
async def escalate(context: ToolContext) -> str:
    """Pass the caller to the manager."""
    context.hand_off(MANAGER)
    return "passed on"


QUIET = Agent("You book tables.", tools=[book, look_up])
HOST = Agent("You book tables.", tools=[book, look_up, escalate], greeting="Welcome the caller.")
MANAGER = attrs.evolve(HOST, name="manager", instructions="You manage.", tools=[], greeting="Say who you are.")
