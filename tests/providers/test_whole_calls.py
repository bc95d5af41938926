"""The engine, each codec and its fake server together. All that is sent must pass the vendor's types."""

import json
from contextlib import asynccontextmanager

import trio

from brisvox import Agent, AgentTurn, CallerStarted, CallerTurn, Problem, open_call, tool
from brisvox.listening import LevelVad, Listening
from brisvox.testing import CallTool, Fail, FakeRealtime, Hang, Say, ScriptedCaller
from tests.providers.vendor_types import check_gemini, check_openai

LONG = Say("one two three four five six seven eight nine ten", 8, speed=1.5)


@tool
async def book(guests: int) -> str:
    """Book a table."""
    return f"table for {guests}"


@asynccontextmanager
async def calling(fake, turns, *, problems=(), **settings):
    fake.latency = 0.03
    caller, events = ScriptedCaller(), []
    caller.watchers.append(events.append)
    agent = Agent(
        "Book tables.", [book], listening=Listening(vad=LevelVad()) if turns == "manual" else None, **settings
    )
    async with open_call(caller, agent, fake.provider(turn_detection=turns)) as call:
        await fake.wait_for_session()
        yield call, caller, events
    assert fake.refusals == []
    assert [event.kind for event in events if isinstance(event, Problem)] == list(problems)
    for session in fake.sessions:
        for message in session.messages:
            (check_openai if isinstance(fake, FakeRealtime) else check_gemini)(json.dumps(message))


async def test_a_greeting_a_tool_a_barge_in_and_a_reconnect(wire_service, turns, autojump_clock):
    fake = wire_service(["Hello.", CallTool("book", {"guests": 2}), LONG, "Yes?", "Still here."])
    async with calling(fake, turns, greeting="Greet.") as (call, caller, _):
        assert await caller.hear() == "Hello."
        await caller.say("For two.")
        await caller.wait_for_speech()
        await trio.sleep(2)
        await caller.say("Wait a bit.")
        assert "ten" not in await caller.hear()
        assert await caller.hear() == "Yes?"
        fake.session.drop()
        await fake.wait_for_session(2)
        await caller.say("Hello there?")
        assert await caller.hear() == "Still here."
    turns_heard = [entry for entry in call.report.transcript if isinstance(entry, CallerTurn | AgentTurn)]
    assert [type(entry) for entry in turns_heard] == [AgentTurn, CallerTurn] * 3 + [AgentTurn]
    assert turns_heard[2].interrupted
    assert "table for 2" in str(fake.session.conversation)
    assert call.report.usage.output_audio > 0


async def test_typed_text_cuts_in_without_passing_for_speech(wire_service, turns, autojump_clock):
    async with calling(wire_service([LONG, "Read you."]), turns) as (_, caller, events):
        caller.type("Count.")
        await caller.wait_for_speech()
        await trio.sleep(2)
        caller.type("Stop.")
        await trio.sleep(3)
        assert "".join(caller.heard).endswith("Read you.")
        assert "ten" not in "".join(caller.heard)
    assert not [event for event in events if isinstance(event, CallerStarted)]


async def test_a_reply_that_never_comes_after_a_tool_is_asked_for_again(wire_service, turns, autojump_clock):
    fake = wire_service([CallTool("book", {"guests": 2}), Hang(), "Booked."])
    async with calling(fake, turns, problems=["responses_overdue"]) as (_, caller, _):
        await caller.say("For two.")
        assert await caller.hear() == "Booked."
    assert len(fake.sessions) == 1


async def test_a_failed_response_is_retried(wire_service, turns, autojump_clock):
    async with calling(wire_service([Fail(), "Now then."]), turns, problems=["responses_failed"]) as (_, caller, _):
        await caller.say("Hello there?")
        assert await caller.hear() == "Now then."
