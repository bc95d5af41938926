"""What a caller hears when the server stops."""

import pytest
import trio

from brisvox import Agent, open_call
from brisvox.server._shutdown import Shutdown
from brisvox.testing import ScriptedCaller, ScriptedProvider

GOODBYE = "Sorry, please call again"


async def serve_one(shutdown, caller, *, arrives=0):
    """Carry one call as the server does, and return its report."""
    with shutdown.scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(shutdown.request_goodbyes_when_due)
            await trio.sleep(arrives)
            with shutdown.covering(caller):
                async with open_call(caller, Agent("Help."), ScriptedProvider([GOODBYE])) as call:
                    await call.wait()
    return call.report


@pytest.mark.parametrize(("limit", "goodbye_at"), [(60, 40), (10, 5)])
async def test_a_call_runs_until_near_the_drains_end_and_then_hears_a_goodbye(autojump_clock, limit, goodbye_at):
    shutdown, caller = Shutdown(), ScriptedCaller(frame=0.1)
    shutdown.drain(limit)

    report = await serve_one(shutdown, caller)

    assert (caller.heard, report.end_reason) == ([GOODBYE], "closed")
    assert caller.stretches[0].start == pytest.approx(goodbye_at, abs=0.5)
    assert caller.ended_at < limit


@pytest.mark.parametrize("arrives", [0, 2], ids=["running", "still connecting"])
async def test_a_stop_brings_the_goodbye_forward(autojump_clock, arrives):
    shutdown, caller = Shutdown(), ScriptedCaller(frame=0.1)
    shutdown.drain(600)
    shutdown.stop()

    await serve_one(shutdown, caller, arrives=arrives)

    assert caller.heard == [GOODBYE]
    assert caller.ended_at < arrives + 3


@pytest.mark.parametrize(("limit", "ends_at"), [(600, 8), (3, 3)])
async def test_no_later_request_extends_the_time(autojump_clock, limit, ends_at):
    shutdown = Shutdown()
    shutdown.drain(limit)
    shutdown.stop()
    with shutdown.scope:
        await trio.sleep(1)
        shutdown.drain(limit)
        shutdown.stop()
        await trio.sleep_forever()

    assert trio.current_time() == ends_at
