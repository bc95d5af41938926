"""Each rule about tools, as a caller, the model and the application see it."""

import json
import re
from datetime import date

import attrs
import pytest
import trio

from brisvox import Agent, Note, ToolContext, ToolError, ToolFinished, ToolStarted, end_call, tool, transfer_tool
from brisvox._tasks import threads_inline
from brisvox.testing import CallTool, Empty, Fail, Say, ScriptedProvider
from tests.tools.calls import SECRET, dial

BOOK = CallTool("book")
LONG = Say("Your table is booked.", 6)


def outputs(service):
    return [json.loads(output) for _, output in service.session.model.answers]


async def test_a_tool_gets_its_context_and_its_result_reaches_the_model(autojump_clock):
    @attrs.frozen
    class Visit:
        day: date
        number: str

    @tool
    async def visit(ctx: ToolContext[list], day: date) -> Visit:
        ctx.state.append((ctx.call_id, ctx.idempotency_key))
        return Visit(day, ctx.caller.number)

    service, state = ScriptedProvider([CallTool("visit", {"day": "2030-01-31"}), "Noted."]), []
    async with dial(service, visit, state=state) as place:
        assert await place.turn() == "Noted."

    assert outputs(service) == [{"day": "2030-01-31", "number": "+15550100"}]
    assert state == [(place.call.id, place.call.report.tools[0].idempotency_key)]
    assert [type(each) for each in place.events if isinstance(each, ToolStarted | ToolFinished)] == [
        ToolStarted,
        ToolFinished,
    ]


async def test_bad_arguments_run_nothing_and_the_model_can_mend_them(autojump_clock):
    service = ScriptedProvider([CallTool("book", {"guests": "two"}), CallTool("book", {"guests": 2}), "Done."])
    async with dial(service) as place:
        assert await place.turn() == "Done."

    assert "$.guests: Expected `int`" in outputs(service)[0]["detail"]
    assert (place.outcomes(), place.bookings) == (["refused", "succeeded"], ["Ann"])


async def test_calls_run_side_by_side_and_are_answered_in_the_order_issued(autojump_clock):
    service = ScriptedProvider([tuple(CallTool("look", {"seconds": seconds}) for seconds in (4, 1, 3))])
    async with dial(service) as place:
        await place.turn()

    assert outputs(service) == ["free after 4", "free after 1", "free after 3"]
    assert len({record.at for record in place.call.report.tools}) == 1


async def test_a_read_only_tool_is_cancelled_at_its_timeout(autojump_clock):
    async with dial(ScriptedProvider([CallTool("look", {"seconds": 60}), "Sorry."])) as place:
        assert await place.turn() == "Sorry."
        assert (place.answers(), place.cancelled, place.outcomes()) == (["timeout"], 1, ["cancelled"])
    assert place.call.report.tools[0].seconds == pytest.approx(5)


async def test_a_barge_in_cancels_a_read_only_tool_and_asks_for_no_reply(autojump_clock):
    service = ScriptedProvider([CallTool("look", {"seconds": 4}), "Go on."])
    async with dial(service) as place:
        await place.start_tool()
        assert await place.turn("Wait") == "Go on."
        await trio.sleep(10)

    assert (place.answers(), place.cancelled, place.notes()) == (["interrupted"], 1, [])
    assert len(service.session.model.requests) == 2


@pytest.mark.parametrize("answer", ["interrupted", "timeout"])
async def test_a_side_effect_runs_on_and_its_late_result_is_told_once(autojump_clock, answer):
    service = ScriptedProvider([CallTool("book", {"seconds": 10}), "One moment.", "It is booked."])
    async with dial(service) as place:
        await place.start_tool()
        if answer == "interrupted":
            await place.caller.say("Hello?")
        assert [await place.caller.hear(), await place.caller.hear()] == ["One moment.", "It is booked."]
        await place.turn()

    [note] = place.notes()
    assert "table 1" in note
    assert (place.answers(), place.outcomes()) == ([answer], ["succeeded"])


async def test_a_note_never_comes_between_a_call_and_its_answer(autojump_clock):
    service = ScriptedProvider([CallTool("book", {"seconds": 6}), CallTool("look", {"seconds": 4}), "Booked."])
    async with dial(service) as place:
        await place.start_tool()
        await trio.sleep(7)
        assert (place.outcomes(), place.notes()) == (["succeeded"], [])
        assert await place.caller.hear() == "Booked."
        assert len(place.notes()) == 1


async def test_a_side_effect_is_stopped_at_last_and_is_then_not_repeated(autojump_clock):
    stuck = CallTool("book", {"seconds": 1000})
    async with dial(ScriptedProvider([stuck, "Wait.", "Unsure.", stuck]), side_effect_timeout=10) as place:
        assert [await place.turn(), await place.caller.hear()] == ["Wait.", "Unsure."]
        await place.turn()

    assert "unknown_outcome" in place.notes()[0]
    assert (place.answers(), place.outcomes()) == (["timeout", "unknown_outcome"], ["unknown", "repeat"])


async def test_a_repeat_of_a_running_side_effect_does_not_run(autojump_clock):
    slow = CallTool("book", {"seconds": 30})
    async with dial(ScriptedProvider([slow, slow])) as place:
        await place.start_tool()
        await place.turn("Hello?")
        assert (place.answers(), place.bookings) == (["interrupted", "duplicate_call"], ["Ann"])


@pytest.mark.parametrize(("pause", "answer"), [(15, "already_done"), (25, "table 2")])
async def test_an_orphan_is_guarded_for_the_window(autojump_clock, pause, answer):
    service = ScriptedProvider([BOOK, LONG, attrs.evolve(BOOK, delay=1)])
    async with dial(service, orphan_window=20) as place:
        await place.caller.say("Hi")
        await place.caller.wait_for_speech()
        await place.caller.say("And", pause)
        await trio.sleep(3)

    assert place.answers() == ["table 1", answer]


async def test_a_lost_session_makes_an_orphan_even_of_a_repeatable_tool(autojump_clock):
    added = []

    @tool(repeatable=True)
    async def add():
        added.append(1)
        await trio.sleep(2)
        return "added"

    service = ScriptedProvider([CallTool("add"), CallTool("add"), "Done."])
    async with dial(service, add) as place:
        await place.start_tool()
        service.session.drop()
        assert await place.caller.hear() == "Done."

    assert (place.answers(), added, len(service.sessions)) == (["added", "already_done"], [1], 2)
    assert "added" in place.remembered()


@pytest.mark.parametrize(("repeatable", "second"), [(False, "already_done"), (True, "added")])
async def test_a_repeat_in_the_same_turn_runs_only_if_the_tool_is_repeatable(autojump_clock, repeatable, second):
    @tool(repeatable=repeatable)
    async def add():
        return "added"

    async with dial(ScriptedProvider([CallTool("add"), CallTool("add")]), add) as place:
        await place.turn()
    assert place.answers() == ["added", second]


async def test_equal_calls_in_one_response_run_once_and_again_after_a_heard_reply(autojump_clock):
    service = ScriptedProvider([(BOOK, BOOK), "Booked.", BOOK])
    async with dial(service) as place:
        await place.turn()
        await place.turn("Again")
    assert (place.answers(), len(set(place.keys))) == (["table 1", "already_done", "table 2"], 2)
    assert (outputs(service)[1]["result"], place.notes()) == ("table 1", [])


async def test_a_call_id_is_run_and_answered_once(autojump_clock):
    twice = CallTool("book", call_id="same")
    service = ScriptedProvider([(twice, twice)])
    async with dial(service) as place:
        await place.turn()
    assert (outputs(service), place.call.report.counters["tool_ids_ignored"]) == (["table 1"], 1)


@pytest.mark.parametrize("ending", [Fail(), Fail(status="incomplete"), Empty(delay=3)], ids=repr)
async def test_the_calls_of_a_failed_or_cancelled_response_are_answered_and_never_run(autojump_clock, ending):
    service = ScriptedProvider([(BOOK, ending)])
    async with dial(service) as place:
        await place.start_tool()
        await place.turn("Wait")
    assert [output["error"] for output in outputs(service)] == ["interrupted"]
    assert (place.bookings, place.outcomes()) == ([], ["refused"])


async def test_calls_past_the_limit_of_a_response_are_refused(autojump_clock):
    async with dial(ScriptedProvider([(CallTool("look"),) * 18])) as place:
        await place.turn()
    assert place.answers() == ["free after 0"] * 16 + ["too_many_calls"] * 2


async def test_past_the_round_limit_the_model_must_answer_without_tools_until_the_next_turn(autojump_clock):
    service = ScriptedProvider(lambda conversation: CallTool("look"))
    async with dial(service, rounds_per_turn=2) as place:
        assert [await place.turn(), await place.turn()] == ["Okay.", "Okay."]

    assert place.answers() == ["free after 0", "free after 0", "tool_round_limit"] * 2
    assert ["without tools" in note for note in place.notes()] == [True, True]


async def test_a_model_that_still_calls_tools_is_not_asked_for_ever(autojump_clock):
    service = ScriptedProvider(lambda conversation: CallTool("look"))
    async with dial(service, rounds_per_turn=1) as place:
        model = (await service.wait_for_session()).model
        respond = model.respond
        model.respond = lambda request_id=None, *_, **__: respond(request_id)  # it ignores the ban on tools
        await place.start_tool()
        await trio.sleep(20)

    assert json.loads(model.answers[0][1]) == "free after 0"
    assert len(model.requests) == 5, "one round, one past the limit, and three tries without tools"
    assert len(service.sessions) == 2
    assert place.caller.heard == ["Okay."]


async def test_nothing_runs_from_a_turn_s_third_malformed_round(autojump_clock):
    script = [CallTool("nonesuch"), CallTool("look"), CallTool("book", "{"), (BOOK, CallTool("book", {"x": 1})), "No."]
    async with dial(ScriptedProvider(script)) as place:
        assert await place.turn() == "No."

    assert place.answers() == ["unknown_tool", "free after 0", "invalid_arguments", *["budget_exhausted"] * 2]
    assert (place.bookings, len(place.notes())) == ([], 1)


async def test_oversize_arguments_and_results(autojump_clock):
    async def long():
        return '"é' * 1000

    tools = tool(long, name="read", read_only=True), tool(long, name="write")
    service = ScriptedProvider([(CallTool("book", {"name": "é" * 100}), CallTool("read"), CallTool("write"))])
    async with dial(service, *tools, argument_size=200, result_size=300) as place:
        await place.turn()

    assert place.answers()[:2] == ["arguments_too_large", "result_too_large"]
    assert place.outcomes().count("succeeded") == 1
    assert outputs(service)[2]["status"] == "done"
    assert 200 < len(service.session.model.answers[2][1].encode()) <= 300


async def test_an_exception_goes_to_the_application_and_only_a_tool_error_to_the_model(autojump_clock, caplog):
    @tool
    async def decline():
        raise ToolError("We are full. " * 100)

    service = ScriptedProvider([CallTool("crash", {"name": "Mrs Private"}), CallTool("decline")])
    async with dial(service, decline) as place:
        await place.turn()

    crashed, declined = outputs(service)
    assert "hunter2" not in place.remembered()
    assert (crashed["error"], declined["detail"]) == ("tool_failed", ("We are full. " * 100)[:512])
    exception = next(event.exception for event in place.events if isinstance(event, ToolFinished))
    logged = next(record for record in caplog.records if record.name == "brisvox.tools")
    assert (str(exception), logged.call_id) == (SECRET, place.call.id)
    assert re.search(r"tool crash raised ConnectionError at \S*calls.py:\d+ in crash", caplog.text)
    assert not re.search("Private|hunter2|We are full", caplog.text)
    assert json.loads(place.call.report.tools[0].output)["exception"] == f"ConnectionError: {SECRET}"
    assert "hunter2" not in repr(place.call.report.transcript)


@pytest.mark.parametrize(("seconds", "outcome", "waited"), [(4, "succeeded", 4), (100, "unknown", 10)])
async def test_a_side_effect_gets_its_grace_after_a_hang_up(autojump_clock, seconds, outcome, waited):
    service = ScriptedProvider([(CallTool("book", {"seconds": seconds}), CallTool("look", {"seconds": 4}))])
    async with dial(service) as place:
        await place.start_tool()
        place.caller.hang_up()
        left_at = trio.current_time()
        await trio.sleep(1)
        assert not service.session.open

    assert trio.current_time() - left_at == pytest.approx(waited, abs=0.5)
    assert place.outcomes() == ["cancelled", outcome]
    assert isinstance(place.call.report.transcript[-1], Note)


async def test_end_call_hangs_up_after_the_goodbye(autojump_clock):
    async with dial(ScriptedProvider([(Say("Goodbye.", 4), CallTool("end_call"))]), end_call) as place:
        await place.caller.say("Bye")
        await place.call.wait()
    assert (place.caller.heard, place.call.report.end_reason) == (["Goodbye."], "hung_up")


async def test_the_transfer_tool_dials_the_number_behind_the_name(autojump_clock):
    service = ScriptedProvider([CallTool("transfer", {"destination": "desk"}), "Hold on."])
    async with dial(service, transfer_tool({"desk": "+15550123"})) as place:
        await place.caller.say("A person")
        await place.call.wait()
    assert (place.caller.heard, place.caller.transferred_to) == (["Hold on."], "+15550123")


async def test_a_plain_function_can_leave_a_note_and_hand_off(autojump_clock):
    threads_inline.set(True)

    @tool(read_only=True)
    def to_billing(ctx: ToolContext):
        ctx.note("The caller is verified.")
        ctx.hand_off(Agent("You do billing.", name="billing"))

    service = ScriptedProvider([CallTool("to_billing"), "Billing."])
    async with dial(service, to_billing) as place:
        assert await place.turn() == "Billing."
    assert (service.session.instructions, place.notes()) == ("You do billing.", ["The caller is verified."])


async def test_a_tool_collects_digits_that_the_model_never_sees(autojump_clock):
    @tool(timeout=45, needs={"keypad"})
    async def check_pin(ctx: ToolContext):
        return await ctx.collect_digits(4) == "4711"

    service = ScriptedProvider([CallTool("check_pin"), "Thanks."])
    async with dial(service, check_pin) as place:
        await place.start_tool()
        await trio.sleep(8)
        place.caller.press("4711")
        assert await place.caller.hear() == "Thanks."
    assert outputs(service) == [True]
    assert "4711" not in place.remembered()
