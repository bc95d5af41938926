"""A whole call through a provider, for tests that look at what the caller hears."""

from contextlib import asynccontextmanager

from brisvox import Agent, Problem, open_call, tool
from brisvox.listening import LevelVad, Listening
from brisvox.testing import ScriptedCaller


@tool
async def book(guests: int) -> str:
    """Book a table."""
    return f"table for {guests}"


@asynccontextmanager
async def calling(provider, **settings):
    """Gives the call, its caller, and a list that gets each problem's kind."""
    caller = ScriptedCaller(frame=0.1)
    problems = []
    caller.watchers.append(lambda event: isinstance(event, Problem) and problems.append(event.kind))
    listening = None if provider.capabilities.server_vad else Listening(vad=LevelVad())
    async with open_call(caller, Agent("Book tables.", [book], listening=listening, **settings), provider) as call:
        yield call, caller, problems
