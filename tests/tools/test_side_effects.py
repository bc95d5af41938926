"""A side effect is neither lost to the guard against repeats, nor repeated under a new key."""

import json
import logging

import pytest
import trio

from brisvox import ToolContext, ToolError, tool
from brisvox.testing import CallTool, Say, ScriptedProvider
from tests.tools.bench import open_bench
from tests.tools.calls import SECRET, dial

BOOK, CANCEL = CallTool("book"), CallTool("cancel")
LONG = Say("That is done.", 6)


@tool
async def book(seconds: float = 0):
    await trio.sleep(seconds)
    return "booked"


@tool
async def cancel(refuse: bool = False):
    if refuse:
        raise ToolError("Too late to cancel.")
    return "cancelled"


async def test_book_cancel_book_books_again_though_the_caller_talked_over_both_confirmations(autojump_clock):
    async with dial(ScriptedProvider([BOOK, LONG, CANCEL, LONG, BOOK, "Booked again."]), cancel) as place:
        for words in "Book", "Cancel":
            await place.caller.say(words)
            await trio.sleep(3)
        await place.caller.say("Book")
        await trio.sleep(3)

    assert place.call.report.counters["barge_ins"] == 2
    assert (place.answers(), len(set(place.keys))) == (["table 1", "cancelled", "table 2"], 2)


async def test_within_one_turn_a_repeat_is_told_what_ran_since(autojump_clock):
    async with open_bench(book, cancel) as bench:
        await bench.ask("book")
        assert "since" not in await bench.ask("book")
        await bench.ask("cancel")
        repeat = await bench.ask("book")

    assert (repeat["error"], repeat["since"]) == ("already_done", ["cancel"])


async def test_the_guard_stands_if_the_model_did_not_know_the_first_result(autojump_clock):
    async with open_bench(book, cancel) as bench:
        bench.start("book", seconds=3)
        await trio.sleep(1)
        bench.new_turn()
        await bench.ask("cancel")
        await trio.sleep(3)
        assert bench.runner.take_notes()
        bench.new_turn()
        repeat = await bench.ask("book", seconds=3)

    assert (repeat["error"], repeat["since"]) == ("already_done", ["cancel"])


async def test_the_guard_stands_if_the_other_side_effect_failed(autojump_clock):
    async with open_bench(book, cancel) as bench:
        await bench.ask("book")
        bench.new_turn()
        await bench.ask("cancel", refuse=True)
        bench.new_turn()
        repeat = await bench.ask("book")

    assert (repeat["error"], "since" in repeat) == ("already_done", False)


async def test_a_booking_refused_beside_its_cancellation_may_be_made_in_the_next_response(autojump_clock):
    async with open_bench(book, cancel) as bench:
        await bench.ask("book")
        bench.new_turn()
        bench.runner.start([bench.admit("cancel"), bench.admit("book")], bench.tools)
        await trio.sleep(1)
        assert bench.outputs()[1]["since"] == ["cancel"]
        assert await bench.ask("book") == "booked"


async def test_a_retry_keeps_its_key_until_the_outcome_is_known(autojump_clock):
    endings = [ToolError("Declined."), TimeoutError(), ToolError("Busy."), TimeoutError(), None, None]
    keys = []

    @tool
    async def charge(ctx: ToolContext):
        keys.append(ctx.idempotency_key)
        if error := endings[len(keys) - 1]:
            raise error

    async with open_bench(charge) as bench:
        for _ in endings:
            await bench.ask("charge")
            bench.runner.confirm()
            bench.new_turn()
            await trio.sleep(200)

    assert bench.outcomes() == ["failed", "unknown", "failed", "unknown", "succeeded", "succeeded"]
    assert [keys.index(key) for key in keys] == [0, 1, 1, 1, 1, 5]
    assert [record.idempotency_key for record in bench.records] == keys


async def test_a_side_effect_that_was_stopped_keeps_its_key_after_the_window(autojump_clock):
    async with open_bench(book, side_effect_timeout=10, orphan_window=10) as bench:
        for _ in range(2):
            await bench.ask("book", seconds=100)
            await trio.sleep(30)
            bench.runner.take_notes()
            bench.new_turn()

    assert [(record.outcome, record.idempotency_key) for record in bench.records] == [("unknown", "c-0-1")] * 2


async def test_equal_calls_of_a_repeatable_tool_each_run_and_only_one_is_the_retry(autojump_clock):
    keys = []

    @tool(repeatable=True)
    async def add(ctx: ToolContext):
        keys.append(ctx.idempotency_key)
        if len(keys) == 1:
            raise TimeoutError

    async with open_bench(add) as bench:
        await bench.ask("add")
        bench.runner.start([bench.admit("add"), bench.admit("add")], bench.tools)
        await trio.sleep(1)

    assert sorted(keys) == ["c-0-1", "c-0-1", "c-0-3"]


async def test_an_equal_call_is_not_told_that_a_call_which_never_started_is_under_way(autojump_clock):
    async with open_bench(book) as bench:
        bench.runner.start([bench.admit("book"), bench.admit("book")], bench.tools)
        bench.new_turn()
        assert [output["error"] for output in bench.outputs()] == ["interrupted"] * 2
        assert await bench.ask("book") == "booked"


async def test_the_log_has_each_side_effect_s_start_and_outcome_and_no_arguments(autojump_clock, caplog):
    caplog.set_level(logging.INFO, "brisvox.tools")
    async with dial(ScriptedProvider([CallTool("look"), CallTool("book", {"name": "Mrs Private"})])) as place:
        await place.turn()

    [key] = place.keys
    assert [(record.getMessage(), record.call_id) for record in caplog.records] == [
        (f"side effect book started; key: {key}", place.call.id),
        (f"side effect book ended; outcome: succeeded; key: {key}", place.call.id),
    ]


@pytest.mark.parametrize(("level", "shown"), [(logging.INFO, False), (logging.DEBUG, True)])
async def test_an_exception_s_text_is_logged_only_at_debug_level(autojump_clock, caplog, level, shown):
    @tool
    async def pay():
        async with trio.open_nursery():
            raise KeyError(SECRET) from ValueError(SECRET)

    caplog.set_level(level, "brisvox.tools")
    async with open_bench(pay) as bench:
        assert SECRET not in str(await bench.ask("pay"))

    assert (SECRET in caplog.text, "raised KeyError at" in caplog.text) == (shown, True)
    assert SECRET in json.loads(bench.records[0].output)["exception"]
