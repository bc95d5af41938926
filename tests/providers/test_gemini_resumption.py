"""Whole calls that outlive a Gemini session, with and without resumption."""

import trio

from brisvox import AgentTurn, CallerTurn, Problem
from brisvox.testing import CallTool, FakeGemini, Say
from tests.providers.test_gemini_calls import calling, events_of, said

SCRIPT = [CallTool("book", {"guests": 2}), "Booked.", "Yes."]
WHOLE_HISTORY = ["For two.", '[tool call] book({"guests":2})\n[tool result] "table for 2"', "Booked."]


def told(session):
    """The text that the engine put into a session."""
    turns = [turn for message in session.messages for turn in message.get("clientContent", {}).get("turns", ())]
    return [turn["parts"][0]["text"] for turn in turns]


def handle_of(session):
    return session.messages[0]["setup"].get("sessionResumption", {}).get("handle")


async def book_a_table(caller):
    await caller.say("For two.")
    assert await caller.hear() == "Booked."
    await trio.sleep(1)


async def lose_the_session_and_go_on(fake, caller):
    fake.session.abort()
    await trio.sleep(4)
    await caller.say("Still there?")
    assert await caller.hear() == "Yes."


async def test_a_resumed_session_is_told_only_what_came_after_its_handle(autojump_clock, turns, caplog):
    caplog.set_level("DEBUG", "brisvox")
    fake = FakeGemini(SCRIPT)
    async with calling(fake, turns, resumption=True) as (call, caller):
        await book_a_table(caller)
        call.note("A regular.")
        await trio.sleep(1)
        await lose_the_session_and_go_on(fake, caller)

    _, second = fake.sessions
    assert told(second) == ["[note] A regular."]
    assert said(second.conversation, CallerTurn) == ["For two.", "[note] A regular.", "Still there?"]
    assert said(second.conversation, AgentTurn) == ["Booked.", "Yes."]
    assert "table for 2" in str(second.conversation)
    assert handle_of(second) not in caplog.text + repr(await events_of(call, object)) + repr(call.report)
    assert (fake.refusals, await events_of(call, Problem)) == ([], [])


async def test_a_turn_whose_answer_was_lost_is_answered_by_the_resumed_session(autojump_clock, turns):
    fake = FakeGemini([*SCRIPT[:2], Say("Never sent.", delay=3), "At eight."])
    async with calling(fake, turns, resumption=True) as (_, caller):
        await book_a_table(caller)
        await caller.say("At what time?")
        await trio.sleep(2)
        fake.session.abort()
        assert await caller.hear() == "At eight."

    assert handle_of(fake.session)
    assert said(fake.session.conversation, CallerTurn)[:2] == ["For two.", "At what time?"]
    assert said(fake.session.conversation, CallerTurn).count("At what time?") == 1


async def test_after_a_refused_handle_the_whole_history_is_sent(autojump_clock, turns):
    fake = FakeGemini(SCRIPT)
    async with calling(fake, turns, resumption=True) as (_, caller):
        await book_a_table(caller)
        fake.forget_handles()
        await lose_the_session_and_go_on(fake, caller)

    assert [bool(handle_of(session)) for session in fake.sessions] == [False, True, False]
    assert told(fake.session) == WHOLE_HISTORY
    assert [refusal.split(":")[0] for refusal in fake.refusals] == ["session_not_found"]


async def test_with_no_handle_the_whole_history_is_sent(autojump_clock, turns):
    fake = FakeGemini(SCRIPT)
    fake.issues_handles = False
    async with calling(fake, turns, resumption=True) as (_, caller):
        await book_a_table(caller)
        await lose_the_session_and_go_on(fake, caller)

    assert fake.session.setup["sessionResumption"] == {}
    assert (told(fake.session), fake.refusals) == (WHOLE_HISTORY, [])


async def test_by_default_the_service_is_not_asked_to_store_anything(autojump_clock):
    fake = FakeGemini(SCRIPT)
    async with calling(fake) as (_, caller):
        await book_a_table(caller)
        fake.session.inject({"sessionResumptionUpdate": {"newHandle": "unasked", "resumable": True}})
        await lose_the_session_and_go_on(fake, caller)

    assert ["sessionResumption" in session.setup for session in fake.sessions] == [False, False]
    assert told(fake.session) == WHOLE_HISTORY


async def test_a_session_at_its_limit_is_replaced_with_nothing_forgotten(autojump_clock):
    fake = FakeGemini(SCRIPT)
    async with calling(fake, resumption=True) as (call, caller):
        await book_a_table(caller)
        fake.session.go_away(10)
        await trio.sleep(11)
        await caller.say("Still there?")
        assert await caller.hear() == "Yes."

    assert said(fake.session.conversation, AgentTurn) == ["Booked.", "Yes."]
    assert str(fake.session.conversation).count("table for 2") == 1
    assert ([bool(handle_of(session)) for session in fake.sessions], fake.refusals) == ([False, True], [])
    assert await events_of(call, Problem) == []
