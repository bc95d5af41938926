"""An ended call is freed at once, so that no garbage collection has to stop the calls that are running."""

import gc
import sys

import pytest
import trio

from brisvox._cli.gc_tuning import collect_as_calls_end
from brisvox.testing import CallTool, FakeGemini, FakeLive, FakeRealtime, Say
from tests.cli.running import call, run_process
from tests.server.clients import until

# The fakes have cycles of their own, so the server runs in another process.
APP = """
import gc, sys
from collections import Counter
from brisvox import Agent, App, Keypad, providers, tool

@tool
async def book() -> str:
    '''Book.'''
    return "done"

async def lifespan():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield
    gc.collect()
    ours = Counter(type(each).__name__ for each in gc.garbage if type(each).__module__.startswith(("brisvox", "trio")))
    print("in cycles:", dict(ours), flush=True)

app = App(Agent("Be brief.", [book]), lifespan=lifespan, reports={reports!r}, recordings={reports!r})
"""


@pytest.mark.parametrize(
    ("service", "flags"),
    [
        (FakeRealtime, "--provider openai"),
        (FakeRealtime, "--provider openai --provider-option turn_detection=manual"),
        (FakeGemini, "--provider gemini"),
        (FakeLive, "--provider gpt-live"),
    ],
)
async def test_an_ended_call_leaves_no_cycles(tmp_path, service, flags):
    (tmp_path / "app.py").write_text(APP.format(reports=str(tmp_path)))
    fake = service([CallTool("book"), Say("Booked", seconds=5)])
    command = [
        sys.executable,
        "-m",
        "brisvox",
        "serve",
        tmp_path / "app.py",
        "--port",
        "0",
        "--no-auth",
        *flags.split(),
    ]

    async with fake.listen() as url, run_process([*command, "--provider-url", url]) as server:
        await server.said("Telnyx webhook")
        async with call(server) as caller:
            await caller.say("Hi")
            await caller.wait_for_speech(30)
            fake.session.abort()
            await until(lambda: len(fake.sessions) > 1)
            await trio.sleep(0.2)
        server.process.terminate()

        assert (await server.said("in cycles: (.*)\n"))[1] == "{}"


async def test_the_young_generations_are_collected_as_calls_end_and_not_otherwise(autojump_clock, nursery, monkeypatch):
    collections, ended = [], 0
    monkeypatch.setattr(gc, "collect", collections.append)
    nursery.start_soon(collect_as_calls_end, lambda: ended)
    await trio.sleep(60)
    assert collections == []

    for _ in range(60):
        ended += 1
        await trio.sleep(1)
    assert collections == [1] * 10
