"""Tools that run on asyncio, in whole calls."""

import asyncio
import contextvars
import threading

import aiosqlite
import pytest
import trio

from brisvox import Agent, CallOptions, ConfigError, ToolContext, ToolError, ToolLimits, tool
from brisvox._user_code import bridge
from brisvox._user_code.mock_time import Errand
from brisvox.testing import CallTool, ScriptedProvider, ScriptedVoice, speak
from tests.call.kit import ask, calling, until


def using(function, **options):
    made = tool(function, name="work", description="Work.", **{"asyncio": True} | options)
    return ScriptedProvider([CallTool("work", {}), "Done.", "Next."]), Agent("", [made], text_to_speech=ScriptedVoice())


async def run(function, **options):
    async with calling(*using(function, **options)) as call:
        assert await ask(call, "Go") == "Done."
    return call.report.tools[0]


async def test_asyncio_libraries_work_on_one_loop_with_the_calls_context_variables(autojump_clock):
    tenant = contextvars.ContextVar("tenant")
    tenant.set("clinic")
    loops = set()

    async def work() -> list[object]:
        loops.add(asyncio.get_running_loop())
        async with asyncio.timeout(5), aiosqlite.connect(":memory:") as database, asyncio.TaskGroup() as group:
            rows = group.create_task(database.execute_fetchall("select 6 * 7"))
        return [tenant.get(), rows.result()]

    assert [(await run(work)).output for _ in range(2)] == ['["clinic",[[42]]]'] * 2
    assert len(loops) == 1


async def test_every_member_of_the_context_works(autojump_clock):
    async def work(ctx: ToolContext) -> list[str]:
        with ctx.hold(speak("la")):
            ctx.note("Noted.")
        ctx.interrupt()
        with pytest.raises(ConfigError):
            ctx.transfer("nowhere")
        results = [await ctx.say("Your PIN? "), await ctx.collect_digits(2), await ctx.play(speak("Thanks. "))]
        ctx.hand_off(Agent("Second.", name="second"))
        ctx.hang_up()
        return results

    async with calling(*using(work, timeout=60)) as call:
        await ask(call, "Go")
        await trio.sleep(10)  # which the mock clock skips, since the tool only waits for the call
        call.line.press("42")
        await call.wait()

    assert call.report.tools[0].output == '["heard","42","heard"]'
    assert (call.agent.name, call.report.end_reason) == ("second", "hung_up")
    assert "".join(call.line.heard) == "Your PIN? Thanks. Done."


@pytest.mark.parametrize(("read_only", "outcome"), [(True, "cancelled"), (False, "succeeded")])
async def test_a_barge_in_cancels_only_a_read_only_tool_and_its_clean_up_may_await(autojump_clock, read_only, outcome):
    started, steps = threading.Event(), []

    async def work() -> None:
        started.set()
        try:
            await asyncio.sleep(60 if read_only else 0.3)
        finally:
            await asyncio.sleep(0.01)
            steps.append("cleaned up")

    async with calling(*using(work, read_only=read_only)) as call:
        await call.line.say("Go")
        await until(started.is_set)
        call.line.type("Stop")
        await until(lambda: call.report.tools)

    assert (call.report.tools[0].outcome, steps) == (outcome, ["cleaned up"])


async def test_a_timeout_in_asyncio_stops_the_clip_that_it_was_awaiting(autojump_clock):
    async def work(ctx: ToolContext) -> str:
        playing = asyncio.create_task(ctx.play(speak("x" * 900)))
        await asyncio.sleep(0.1)
        playing.cancel()
        await asyncio.wait([playing])
        return "gave up"

    async with calling(*using(work)) as call:
        with Errand():  # real time: a mock clock would skip the whole clip before asyncio's timer is due
            call.line.type("Go")
            await until(lambda: call.report.tools)
        await trio.sleep(3)

    assert "".join(call.line.heard).lstrip("x") == "Done."


async def test_a_side_effect_that_ignores_its_cancellation_is_unknown_and_holds_nothing_up(autojump_clock, monkeypatch):
    monkeypatch.setattr(bridge, "CLEAN_UP", 0.05)
    started = threading.Event()

    async def work() -> None:
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(1)

    async with calling(*using(work), options=CallOptions(tools=ToolLimits(grace=0.05))) as call:
        await call.line.say("Go")
        await until(started.is_set)

    assert call.report.tools[0].outcome == "unknown"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(ToolError("Full."), "failed"), (asyncio.CancelledError(), "unknown"), (SystemExit(), "unknown")],
)
async def test_whatever_a_tool_raises_the_loop_goes_on(autojump_clock, error, outcome):
    async def fails() -> None:
        raise error

    async def works() -> int:
        return 1

    assert [(await run(fails)).outcome, (await run(works)).outcome] == [outcome, "succeeded"]


async def sleeps() -> None:
    await asyncio.sleep(0.01)


async def yields() -> None:
    await asyncio.sleep(0)


async def gathers() -> None:
    async with asyncio.TaskGroup():
        pass


@pytest.mark.parametrize("function", [sleeps, yields, gathers])
async def test_a_tool_without_the_mark_is_told_the_remedy(autojump_clock, function, caplog):
    record = await run(function, asyncio=False)

    assert "@tool(asyncio=True)" in record.output
    assert "@tool(asyncio=True)" in caplog.text
