"""A user's program, which ``mypy`` checks along with the package.

Each ``type: ignore`` marks a mistake that mypy must find: in strict mode, an ignore that is not needed is an error.
"""

from functools import partial
from typing import assert_type

import trio

from brisvox import Agent, CallReport, Transport, open_call, serve, tool
from brisvox.server import ServeKeywords
from brisvox.testing import (
    CallTool,
    Chunk,
    FakeRealtime,
    RealtimeSession,
    Record,
    Say,
    ScriptedCaller,
    ScriptedProvider,
    Stretch,
)


@tool
async def book(name: str, guests: int) -> str:
    """Book a table."""
    return f"{name}: {guests}"


agent = Agent("You book tables.", tools=[book])


async def answer(transport: Transport) -> None:
    async with open_call(transport, agent, ScriptedProvider()) as call:
        await call.wait()


async def start_servers(nursery: trio.Nursery) -> None:
    options: ServeKeywords = {"port": 0, "metrics_port": None}
    await nursery.start(partial(serve, answer, port=0, max_lag=1, origins=["https://app.example.com"]))
    await serve(answer, **options)


async def rehearse() -> None:
    caller = ScriptedCaller()
    fake = FakeRealtime([CallTool("book", {"name": "Ada", "guests": 2}), Say("Booked.")])
    async with open_call(caller, agent, fake.provider()) as call:
        await caller.say("A table for two")
        assert_type(await caller.hear(), str)
    assert_type(call.report, CallReport)
    assert_type(caller.stretches, list[Stretch])
    assert_type(caller.chunks, list[Chunk])
    assert_type(fake.session, RealtimeSession)
    assert_type(fake.session.received, list[Record])
    assert_type(fake.session.model.requests, list[str])


async def mistakes() -> None:
    await serve(answer, prot=8080)  # type: ignore[call-arg]
    await serve(answer, port="8080")  # type: ignore[arg-type]
    await serve(answer, origins="https://app.example.com")  # type: ignore[arg-type]
    await serve(agent)  # type: ignore[arg-type]
    partial(serve, answer, prot=8080)  # type: ignore[call-arg]
    partial(serve, answer, port="8080")  # type: ignore[arg-type]
    await book("Ada", "two")  # type: ignore[arg-type]
    Say("Hello", transcript="sometimes")  # type: ignore[arg-type]
