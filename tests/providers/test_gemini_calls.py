"""Whole calls against the habits of each family of Gemini's models."""

from contextlib import asynccontextmanager
from typing import Annotated

import pytest
import trio
from msgspec import Meta

from brisvox import Agent, AgentTurn, CallerStarted, CallerTurn, Problem, open_call, tool
from brisvox.listening import LevelVad, Listening
from brisvox.testing import CallTool, FakeGemini, Say, ScriptedCaller

MODELS = [
    "gemini-2.5-flash-native-audio-preview-09-2025",
    "publishers/google/models/gemini-live-2.5-flash",
    "gemini-3.1-flash-live-preview",
    "gemini-3.8-live",
    "gemini-3.8-live-extended-thinking",
    "gemini-4-live",
]
LONG = Say("one two three four five six", 6, speed=1.5)


@tool
async def book(guests: Annotated[int, Meta(multiple_of=2)], wish: str | None = None) -> str:
    """Book a table."""
    return f"table for {guests}"


@asynccontextmanager
async def calling(fake, turns="server", *, greeting=None, **options):
    fake.latency = 0.03
    caller = ScriptedCaller(frame=0.04)
    listening = Listening(vad=LevelVad()) if turns == "manual" else None
    agent = Agent("Book tables.", [book], greeting=greeting, listening=listening)
    async with open_call(caller, agent, fake.provider(turn_detection=turns, **options)) as call:
        await fake.wait_for_session()
        yield call, caller


async def events_of(call, kind):
    return [event async for event in call.events() if isinstance(event, kind)]


def said(entries, kind):
    return [entry.text for entry in entries if isinstance(entry, kind)]


@pytest.mark.parametrize("model", MODELS)
async def test_a_greeting_a_tool_with_arguments_and_a_new_session(autojump_clock, turns, model):
    fake = FakeGemini(["Hello.", ("Wait.", CallTool("book", {"guests": 2})), Say("Done.", delay=1), "Yes."])
    async with calling(fake, turns, greeting="Greet.", model=model, reconfigure=True) as (call, caller):
        assert await caller.hear() == "Hello."
        await caller.say("For two.")
        assert [await caller.hear(), await caller.hear()] == ["Wait.", "Done."]
        fake.session.drop()
        await fake.wait_for_session(2)
        call.update(instructions="Be kind.")
        await trio.sleep(1)
        await caller.say("Still there?")
        assert await caller.hear() == "Yes."

    assert [record.output for record in call.report.tools] == ['"table for 2"']
    assert said(call.report.transcript, AgentTurn) == ["Hello.", "Wait.", "Done.", "Yes."]
    assert "table for 2" in str(fake.session.conversation)
    assert fake.session.instructions == "Be kind."
    assert (fake.refusals, await events_of(call, Problem)) == ([], [])


async def test_a_constraint_that_gemini_is_only_told_of_is_still_enforced(autojump_clock):
    fake = FakeGemini([CallTool("book", {"guests": 3}), "Sorry."])
    async with calling(fake) as (call, caller):
        await caller.say("For three.")
        assert await caller.hear() == "Sorry."

    assert [record.outcome for record in call.report.tools] == ["refused"]


@pytest.mark.parametrize("words", ["transcript", "text"])
@pytest.mark.parametrize("tools", [[], [CallTool("book", {"guests": 2})]], ids=["turn", "tool"])
async def test_an_answer_without_audio_is_asked_for_again(autojump_clock, turns, tools, words):
    fake = FakeGemini([*tools, "Lost.", "Aloud."])
    fake.omit_audio(words=words)
    async with calling(fake, turns) as (call, caller):
        await caller.say("Hello?")
        assert await caller.hear(within=3) == "Aloud."

    assert said(call.report.transcript, AgentTurn) == ["Aloud."]
    assert [problem.kind for problem in await events_of(call, Problem)] == ["responses_failed"]


async def test_typed_text_is_answered_once_and_never_sent_as_realtime_input(autojump_clock, turns):
    fake = FakeGemini(["Read."])
    async with calling(fake, turns) as (call, caller):
        call.send_text("Hello?")
        await trio.sleep(3)

    assert caller.heard == ["Read."]
    assert [message["clientContent"]["turnComplete"] for message in fake.session.messages[1:]] == [False, True]


async def test_without_transcription_the_callers_words_are_kept_nowhere(autojump_clock, turns):
    fake = FakeGemini(["Noted."])
    async with calling(fake, turns, transcription=False) as (call, caller):
        await caller.say("Secret")
        assert await caller.hear() == "Noted."

    assert "Secret" in str(fake.session.sent)
    assert said(call.report.transcript, CallerTurn) == [""]


@pytest.mark.parametrize("model", [MODELS[0], "gemini-3.8-live"])
async def test_notes_at_barge_ins_draw_no_answer_and_hide_no_barge_in(autojump_clock, turns, model):
    fake = FakeGemini([LONG, LONG, "Stopped."])
    async with calling(fake, turns, greeting="Count.", model=model) as (call, caller):
        for _ in range(2):
            await caller.wait_for_speech()
            await trio.sleep(1.5)
            caller.start_saying("Wait a moment", 1.5)
            assert "four" not in await caller.hear()
            call.note("They cut in.")
        assert await caller.hear() == "Stopped."
        await trio.sleep(3)

    assert len(fake.session.model.requests) == 3
    assert said(fake.session.conversation, CallerTurn).count("[note] They cut in.") == 2
    assert [event.barge_in for event in await events_of(call, CallerStarted)] == [True, True]
    assert (fake.refusals, await events_of(call, Problem)) == ([], [])


async def test_a_passing_rate_limit_does_not_end_the_call(autojump_clock):
    fake = FakeGemini(["At last."])
    async with calling(fake) as (_, caller):
        fake.rate_limit(1.5)
        await caller.say("Hello?")
        assert await caller.hear() == "At last."

    assert len(fake.sessions) > 1


async def test_a_line_that_goes_silent_still_gives_the_service_audio_to_end_the_turn_on(autojump_clock):
    fake = FakeGemini(["Yes."])
    async with calling(fake) as (_, caller):
        caller.suppress_silence = True
        await caller.say("Hello?")
        assert await caller.hear(within=2) == "Yes."

    assert "audioStreamEnd" not in str(fake.session.messages)
