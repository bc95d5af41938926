"""The corners of running tools that a whole call cannot be steered into."""

import contextvars
import json
import threading

import pytest
import trio

from brisvox import ToolContext, ToolError, end_call, tool, transfer_tool
from brisvox._tasks import threads_inline
from brisvox._types.tools import ToolCall
from brisvox.tools import _admission as gate, _ledger as ledger
from tests.tools.bench import Bench, open_bench, until


@tool
async def book(name: str = "Ann", seconds: float = 0):
    await trio.sleep(seconds)
    return f"table for {name}"


@tool(read_only=True)
async def look(seconds: float = 0):
    await trio.sleep(seconds)
    return "free"


async def test_a_call_not_yet_started_never_runs_and_may_be_made_again(autojump_clock):
    async with open_bench(book) as bench:
        bench.start("book")
        bench.new_turn()
        assert bench.outputs()[0]["error"] == "interrupted"
        await trio.sleep(1)
        assert (bench.started, bench.outcomes()) == ([], ["refused"])
        assert await bench.ask("book") == "table for Ann"


async def test_an_overdue_result_that_arrives_before_its_round_ends_is_the_answer(autojump_clock):
    patient = tool(look, name="patient", read_only=True, timeout=20)
    async with open_bench(book, patient) as bench:
        bench.runner.start([bench.admit("book", seconds=7), bench.admit("patient", seconds=9)], bench.tools)
        await trio.sleep(10)
        assert (bench.outputs(), bench.runner.take_notes()) == (["table for Ann", "free"], [])


async def test_a_tool_that_resists_cancellation_is_answered_on_time(autojump_clock):
    @tool(read_only=True)
    async def stubborn():
        with trio.CancelScope(shield=True):
            await trio.sleep(30)

    async with open_bench(stubborn) as bench:
        assert (await bench.ask("stubborn"))["error"] == "timeout"
        assert trio.current_time() < 5.1


async def test_later_calls_join_an_open_round_and_refusals_leave_it_alone(autojump_clock):
    async with open_bench(book, look) as bench:
        bench.start("book", seconds=2)
        await trio.sleep(1)
        bench.runner.refuse([bench.admit("look")])
        assert (bench.rounds[0][1], bench.runner.busy) == ("nothing", True)
        bench.start("book", seconds=2)
        bench.start("look")
        await trio.sleep(2)
        first, repeat, last = bench.outputs()
        assert (first, repeat["error"], last, len(bench.rounds)) == ("table for Ann", "duplicate_call", "free", 2)


@pytest.mark.parametrize("when", [0.5, 1.5, 3], ids=["running", "finished", "just answered"])
async def test_a_withdrawn_side_effect_s_result_becomes_one_note(autojump_clock, when):
    async with open_bench(book, look) as bench:
        calls = [bench.admit("book", seconds=1), bench.admit("look", seconds=2)]
        bench.runner.start(calls, bench.tools)
        await trio.sleep(when)
        for _ in range(2):
            bench.runner.withdraw([call.call_id for call in calls])
        await trio.sleep(5)

        [note] = bench.runner.take_notes()
        assert "table for Ann" in note
        assert (bench.counters["tool_late_results"], bench.runner.take_notes()) == (1, [])
        if when < 2:
            assert (bench.rounds, sorted(bench.outcomes())) == ([((), "nothing")], ["cancelled", "succeeded"])


async def test_a_repeat_s_answer_replaces_the_note_unless_it_is_withdrawn(autojump_clock):
    async with open_bench(book) as bench:
        await bench.ask("book", seconds=6)
        await trio.sleep(2)
        repeat = bench.start("book", seconds=6)
        assert (bench.outputs()[0]["result"], bench.runner.take_notes()) == ("table for Ann", [])
        bench.runner.withdraw([repeat.call_id])
        assert len(bench.runner.take_notes()) == 1


async def test_a_new_session_may_use_the_old_one_s_ids(autojump_clock):
    async with open_bench(book, look) as bench:
        old = bench.start("book", seconds=1)
        bench.runner.new_session()
        new = ToolCall(old.call_id, "look", "{}")
        assert bench.runner.admit(new)
        bench.runner.start([new], bench.tools)
        bench.runner.withdraw([new.call_id])
        await trio.sleep(2)
        assert bench.outputs() == ["table for Ann"]


@pytest.mark.parametrize(("heard", "runs"), [(True, 2), (False, 1)])
async def test_only_a_reply_heard_after_the_late_note_settles_it(autojump_clock, heard, runs):
    async with open_bench(book) as bench:
        await bench.ask("book", seconds=6)
        await trio.sleep(2)
        bench.runner.confirm()
        assert bench.runner.take_notes()
        if heard:
            bench.runner.confirm()
        bench.new_turn()
        await bench.ask("book", seconds=6)
        assert len(bench.started) == runs


async def test_a_failure_is_tried_again_only_once_the_model_knows_of_it(autojump_clock):
    @tool
    async def flaky():
        await trio.sleep(6)
        raise ToolError("No tables.")

    async with open_bench(flaky) as bench:
        await bench.ask("flaky")
        await trio.sleep(2)
        assert ((await bench.ask("flaky"))["detail"], len(bench.started)) == ("No tables.", 1)
        await bench.ask("flaky")
        assert len(bench.started) == 2


async def test_ready_made_tools_are_never_taken_for_repeats(autojump_clock):
    async with open_bench(end_call, transfer_tool({"desk": "+15550100"})) as bench:
        for _ in range(2):
            await bench.ask("end_call")
            await bench.ask("transfer", destination="desk")
            bench.new_turn()
        assert (await bench.ask("transfer", destination="+19005550199"))["error"] == "invalid_arguments"
        assert [request for request, _ in bench.requests] == ["hang_up", "+15550100"] * 2


@pytest.mark.parametrize(
    "error",
    [
        SystemExit(1),
        GeneratorExit(),
        ExceptionGroup("", [OSError(), OSError()]),
        BaseExceptionGroup("", [SystemExit()]),
    ],
)
async def test_nothing_that_a_tool_raises_gets_out(autojump_clock, error):
    @tool
    async def explode():
        raise error

    async with open_bench(explode, look) as bench:
        assert (await bench.ask("explode"))["error"] == "tool_failed"
        assert error in (bench.exceptions[0], bench.exceptions[0].__cause__)
        assert await bench.ask("look") == "free"


async def test_a_tool_error_is_found_inside_the_tool_s_own_nursery(autojump_clock):
    @tool
    async def nested():
        async with trio.open_nursery():
            raise ToolError("We are closed.")

    async with open_bench(nested) as bench:
        assert (await bench.ask("nested"))["detail"] == "We are closed."


async def test_a_side_effect_with_an_unserialisable_result_has_still_happened(autojump_clock):
    @tool
    async def odd():
        return object()

    async with open_bench(odd, tool(odd, name="peek", read_only=True)) as bench:
        assert (await bench.ask("odd"))["status"] == "done"
        assert (await bench.ask("odd"))["error"] == "already_done"
        assert (await bench.ask("peek"))["error"] == "tool_failed"
        assert (bench.outcomes()[0], type(bench.exceptions[0])) == ("succeeded", TypeError)


async def test_cancelling_the_runner_still_gives_side_effects_their_grace(autojump_clock):
    bench = Bench([book])
    bench.start("book", seconds=3)
    bench.admit("book", name="never started")
    with trio.move_on_after(1):
        await bench.runner.run(bench)
    assert bench.outcomes() == ["refused", "succeeded"]


async def test_tools_see_the_context_variables_of_the_call_not_of_the_handler(autojump_clock):
    variable = contextvars.ContextVar("variable")
    variable.set("call")

    @tool
    async def read():
        return variable.get()

    async with open_bench(read) as bench:
        await trio.sleep(1)
        variable.set("handler")
        assert await bench.ask("read") == "call"


async def test_what_the_runner_keeps_is_bounded(autojump_clock):
    async with open_bench(book, grace=0, rounds_per_turn=32) as bench:
        for number in range(ledger.MAX_UNTOLD + 1):
            bench.start("book", name=str(number), seconds=100)
            await trio.sleep(0.01)
            bench.new_turn()
        assert (len(bench.started), bench.outputs()[0]["error"]) == (ledger.MAX_UNTOLD, "too_many_calls")
        await trio.sleep(100)
        assert len(bench.runner.take_notes()) == ledger.MAX_UNTOLD

        for first in range(0, ledger.MAX_EFFECTS, 16):
            bench.runner.start([bench.admit("book", name=f"guest {first + more}") for more in range(16)], bench.tools)
            await trio.sleep(0.01)
        bench.new_turn()
        assert (await bench.ask("book", name="guest 0"))["error"] == "already_done"
        assert (await bench.ask("book", name="0", seconds=100))["error"] == "timeout"

        admitted = [bench.runner.admit(ToolCall(f"flood{number}", "book", "")) for number in range(2 * gate.MAX_IDS)]
        assert sum(admitted) == bench.counters["tool_ids_ignored"] == gate.MAX_IDS


@pytest.mark.parametrize("inline", [False, True])
async def test_a_plain_function_s_requests_arrive_on_the_event_loop(inline):
    threads_inline.set(inline)

    @tool
    def leave(ctx: ToolContext):
        ctx.hang_up()

    async with open_bench(leave, timeout=60) as bench:
        await bench.ask("leave")
        assert bench.requests == [("hang_up", threading.get_ident())]


async def test_stuck_threads_hold_up_neither_other_calls_nor_the_end_of_their_own():
    release, entered, left = threading.Event(), [], []

    @tool
    def stuck(ctx: ToolContext, number: int):
        entered.append(number)
        release.wait(60)
        try:
            ctx.hang_up()
        finally:
            left.append(number)

    crowd = trio.to_thread.current_default_thread_limiter().total_tokens + 1
    try:
        async with open_bench(stuck, calls_per_response=crowd, grace=0.01, timeout=60) as first:
            first.runner.start([first.admit("stuck", number=number) for number in range(crowd)], first.tools)
            await until(lambda: len(entered) == crowd)
            async with open_bench(tool(lambda: "free", name="quick"), timeout=60) as second:
                assert await second.ask("quick") == "free"
        assert (first.outcomes(), left) == (["unknown"] * crowd, [])
        assert json.loads(first.records[0].output)["error"] == "unknown_outcome"
    finally:
        release.set()
    await until(lambda: len(left) == crowd)
    assert first.requests == []


async def test_an_interrupted_round_asks_for_no_reply(autojump_clock):
    async with open_bench(look) as bench:
        bench.start("look", seconds=3)
        await trio.sleep(1)
        bench.new_turn()
        assert [then for _, then in bench.rounds] == ["nothing"]


async def test_an_orphan_outlasts_a_reply_about_something_else(autojump_clock):
    async with open_bench(book) as bench:
        await bench.ask("book")
        bench.new_turn()
        bench.runner.confirm()
        bench.new_turn()
        assert (await bench.ask("book"))["error"] == "already_done"
        bench.runner.confirm()
        bench.new_turn()
        assert await bench.ask("book") == "table for Ann"
