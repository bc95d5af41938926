"""Nothing outlives its call, errors come out plainly, and the report is complete on every exit."""

import gc
import logging
import weakref

import pytest
import trio

from brisvox import (
    Agent,
    CallEnded,
    CallFailed,
    CallOptions,
    ConfigError,
    EventsLost,
    Prices,
    open_call,
    tool,
)
from brisvox.testing import CallTool, Fail, ScriptedCaller, ScriptedProvider
from tests.call.kit import AGENT, LONG, ask, calling, words


def task_count():
    def below(task):
        return 1 + sum(below(child) for nursery in task.child_nurseries for child in nursery.child_tasks)

    return below(trio.lowlevel.current_root_task())


@pytest.mark.parametrize("leave", ["hang_up", "drop"])
@pytest.mark.parametrize("connecting", [False, True])
async def test_the_provider_session_goes_with_the_caller(autojump_clock, service, leave, connecting):
    fake, caller, tasks = service(), ScriptedCaller(), task_count()
    fake.hang_connects(int(connecting))
    try:
        async with calling(fake, caller=caller) as call:
            getattr(caller, leave)()
            with trio.fail_after(2):
                await call.wait()
            assert not any(session.open for session in fake.sessions)
            await trio.sleep(30)
    except CallFailed as failure:
        assert (leave, str(failure)) == ("drop", "the caller's line dropped")  # noqa: PT017

    assert call.report.end_reason == ("caller_left" if leave == "hang_up" else "transport_failed")
    assert len(fake.connects) == 1
    assert task_count() == tasks


@pytest.mark.parametrize("error", [KeyError("mine"), ExceptionGroup("mine", [ValueError()]), SystemExit(3)])
async def test_the_applications_exception_comes_out_unchanged(autojump_clock, error):
    with pytest.raises(type(error)) as raised:  # noqa: PT012
        async with calling(ScriptedProvider([LONG])) as call:
            await call.line.say("Count")
            await trio.sleep(2)
            raise error

    assert raised.value is error
    assert error.__context__ is None
    assert call.line.closed
    assert call.report.end_reason == "closed"
    assert call.report.transcript[1].interrupted


async def test_cancellation_closes_sockets_first_and_then_waits_for_side_effects(autojump_clock, service):
    @tool
    async def book() -> str:
        """Book."""
        await trio.sleep(4)
        open_at_the_end.extend([fake.session.open, not call.line.closed])
        return "booked"

    fake, open_at_the_end, tasks = service([CallTool("book", {})]), [], task_count()
    with trio.move_on_after(2) as scope:
        async with calling(fake, Agent("", [book])) as call:
            await call.line.say("Book")
            await call.wait()

    assert scope.cancelled_caught
    assert open_at_the_end == [False, False]
    assert [record.outcome for record in call.report.tools] == ["succeeded"]
    assert "booked" in call.report.transcript[-1].text, "a call resumed from this history must know"
    assert task_count() == tasks


async def test_a_bug_in_a_provider_fails_only_with_one_error_that_quotes_nothing(autojump_clock):
    class Broken(ScriptedProvider):
        async def run(self, config, listener):
            raise RuntimeError("secret")

    caller = ScriptedCaller()
    with pytest.raises(CallFailed, match=r"^unexpected RuntimeError$") as failure:
        async with open_call(caller, AGENT, Broken()) as call:
            await call.wait()

    assert isinstance(failure.value.__cause__, RuntimeError)
    assert caller.closed


@pytest.mark.parametrize(
    "arguments",
    [
        {"provider": []},
        {"provider": ScriptedProvider},
        {"agent": "Be nice."},
        {"history": "text"},
        {"record": "/no/such/a"},
    ],
)
async def test_what_cannot_work_is_refused_and_the_line_closed(autojump_clock, arguments):
    caller = ScriptedCaller()
    with pytest.raises(ConfigError):
        async with open_call(caller, **{"agent": AGENT, "provider": ScriptedProvider(), **arguments}):
            pass

    assert caller.closed


async def test_unread_events_cost_the_oldest_and_never_the_audio_or_the_last(autojump_clock):
    async with calling(ScriptedProvider(), caller=ScriptedCaller(frame=0.1)) as call:
        for _ in range(50):
            assert await ask(call, "Hi") == "Okay."
    events = [event async for event in call.events()]

    assert events[0] == EventsLost(len(call.seen) - 256)
    assert events[1:] == call.seen[-256:]
    assert events[-1] == CallEnded("closed", call.report)


async def test_a_failing_watcher_is_removed(autojump_clock, caplog):
    caller = ScriptedCaller()
    caller.watchers.append(lambda event: 1 / 0)
    async with calling(ScriptedProvider(), caller=caller) as call:
        assert await ask(call, "Hi") == "Okay."

    assert [record.call_id for record in caplog.records] == [call.id]


async def test_logs_and_reprs_hold_no_words_or_arguments(autojump_clock, service, caplog):
    caplog.set_level(logging.DEBUG)
    fake = service([Fail(), CallTool("missing", {"pin": "hunter"}), "Sorry hunter."])
    async with calling(fake) as call:
        await ask(call, "I am hunter")
        fake.session.drop(1011, "hunter")
        await trio.sleep(1)

    assert "hunter" in words(call.report.transcript)[0]
    assert caplog.records
    quotes_service = ("brisvox.providers", "DEBUG")  # the one place for a service's own text, here a close reason
    logged = [caplog.handler.format(each) for each in caplog.records if (each.name, each.levelname) != quotes_service]
    assert "hunter" not in "".join(logged) + repr(call.seen) + repr(call.report)


async def test_cost_comes_from_the_users_prices_over_all_sessions(autojump_clock):
    fake = ScriptedProvider()
    options = CallOptions(prices={fake.model: Prices(input_text=4, output_text=16)})
    async with calling(fake, options=options) as call:
        await ask(call, "Hi")
        fake.session.abort()
        await ask(call, "Hi")
    async with calling(fake, options=CallOptions(prices={"another": Prices()})) as unpriced:
        await ask(unpriced, "Hi")

    assert call.report.cost == pytest.approx((200 * 4 + 10 * 16) / 1e6)
    assert unpriced.report.cost is None


async def test_an_ended_call_is_freed(autojump_clock):
    fake = ScriptedProvider()
    fake.keep_records = False
    async with calling(fake) as call:
        await ask(call, "Hi")
    line = weakref.ref(call.line)
    del call
    gc.collect()

    assert line() is None
