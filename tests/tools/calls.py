"""A whole call with an agent that books tables."""

import json
from contextlib import asynccontextmanager

import trio

from brisvox import Agent, CallOptions, Note, ToolContext, ToolLimits, ToolUse, open_call, tool
from brisvox.testing import ScriptedCaller

SECRET = "postgres://admin:hunter2@db"


class Restaurant:
    def __init__(self):
        self.bookings, self.keys, self.cancelled = [], [], 0

    @tool
    async def book(self, ctx: ToolContext, name: str = "Ann", guests: int = 2, seconds: float = 0):
        self.keys.append(ctx.idempotency_key)
        self.bookings.append(name)
        table = len(self.bookings)
        await trio.sleep(seconds)
        return f"table {table}"

    @tool(read_only=True)
    async def look(self, seconds: float = 0):
        try:
            await trio.sleep(seconds)
        except trio.Cancelled:
            self.cancelled += 1
            raise
        return f"free after {seconds:g}"

    @tool
    async def crash(self, name: str = ""):
        raise ConnectionError(SECRET)

    def answers(self):
        """What the history says that the model was told: an error's kind, or else the result."""
        outputs = [json.loads(entry.output) for entry in self.call.report.transcript if isinstance(entry, ToolUse)]
        return [output.get("error", output) if isinstance(output, dict) else output for output in outputs]

    def outcomes(self):
        return [record.outcome for record in self.call.report.tools]

    def notes(self):
        return [entry.text for entry in self.service.session.conversation if isinstance(entry, Note)]

    def remembered(self):
        return repr(self.service.session.conversation)

    async def turn(self, text="Yes"):
        """The caller speaks, and hears the reply out."""
        await self.caller.say(text)
        heard = await self.caller.hear()
        await self.call.wait_idle()
        return heard

    async def start_tool(self):
        """The caller speaks, and the first tool has just started."""
        await self.caller.say("Hi")
        await trio.sleep(0.6)


@asynccontextmanager
async def dial(service, *tools, provider=None, state=None, **limits):
    place = Restaurant()
    place.caller, place.service = ScriptedCaller(frame=0.1), service
    agent = Agent("You book tables.", [place.book, place.look, place.crash, *tools])
    options = CallOptions(tools=ToolLimits(**limits))
    async with open_call(place.caller, agent, provider or service.provider(), options=options, state=state) as call:
        place.call = call
        yield place
    place.events = [event async for event in call.events()]
