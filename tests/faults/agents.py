"""The agents that generated calls are made to."""

import attrs

from brisvox import Agent, Keypad, Silence, ToolContext, tool
from brisvox.tools import end_call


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


QUIET = Agent("You book tables.", tools=[book, look_up], keypad=Keypad(to_model=True))
HOST = Agent("You book tables.", tools=[book, look_up, escalate], greeting="Welcome the caller.")
MANAGER = attrs.evolve(HOST, name="manager", instructions="You manage.", tools=[], greeting="Say who you are.")
STRICT = Agent(
    "You read out notices.",
    tools=[book, end_call],
    greeting="Read the notice.",
    protect_greeting=True,
    interruptible=False,
    silence=Silence(after=1.5, prompts=1),
)
