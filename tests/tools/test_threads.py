"""Tools that compute, block or outlast their call, on the real clock."""

import subprocess
import sys
import threading
import time

import attrs
import pytest
import trio

from brisvox import CallerTurn, tool
from brisvox.testing import CallTool, FakeRealtime
from tests.cli.running import call, run_server
from tests.tools.bench import open_bench, until

LEAVES_EARLY = """
import logging, sys, threading, time, trio
from brisvox import tool
from tests.tools.bench import open_bench, until

begun = threading.Event()

@tool(timeout=0.01)
def pay():
    begun.set()
    threading.main_thread().join()
    time.sleep(float(sys.argv[1]))
    print("paid")

async def main():
    async with open_bench(pay, grace=0, side_effect_timeout=float(sys.argv[2])) as bench:
        bench.start("pay")
        await until(begun.is_set)
    print(*bench.outcomes())

logging.basicConfig()
trio.run(main)
"""

CRUNCHER = """
import time
from brisvox import Agent, tool

@tool(read_only=True)
def crunch(part: int):
    end = time.monotonic() + 5
    while time.monotonic() < end:
        sum(range(100))

agent = Agent("You compute.", [crunch])
"""


@pytest.mark.parametrize(
    ("takes", "limit", "printed", "logged"),
    [("0.1", "60", ["unknown", "paid"], "outcome: succeeded; key: c-0-1"), ("600", "0.5", ["unknown"], "cut off")],
)
def test_the_process_waits_for_a_plain_side_effect_but_not_for_ever(pytestconfig, takes, limit, printed, logged):
    command = [sys.executable, "-c", LEAVES_EARLY, takes, limit]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=pytestconfig.rootpath, check=True)

    assert done.stdout.split() == printed
    assert logged in done.stderr


async def test_plain_functions_that_wait_run_side_by_side_and_the_switch_interval_comes_back():
    usual = sys.getswitchinterval()
    everyone = threading.Barrier(8)

    @tool(read_only=True)
    def meet():
        everyone.wait(30)
        return sys.getswitchinterval()

    async with open_bench(meet, timeout=60) as bench:
        bench.runner.start([bench.admit("meet") for _ in range(8)], bench.tools)
        await until(lambda: bench.rounds)

    assert max(bench.outputs()) < 1e-4
    assert sys.getswitchinterval() == usual


async def test_a_function_that_computes_holds_up_another_tool_only_for_a_while():
    done = threading.Event()

    @tool(timeout=60)
    def crunch():
        while not done.is_set():
            sum(range(100))

    try:
        async with open_bench(crunch, tool(lambda: done.set(), name="quick", timeout=60), timeout=0.2) as bench:
            bench.start("crunch")
            await until(lambda: bench.started)
            bench.start("quick")
            await until(lambda: bench.rounds)
    finally:
        done.set()

    assert bench.outcomes() == ["succeeded"] * 2


async def test_a_tool_or_a_validator_that_blocks_the_loop_is_named_once_and_one_that_waits_is_not():
    @attrs.frozen
    class Card:
        number: str = attrs.field(validator=lambda *_: time.sleep(0.11))

    @tool
    async def blocks():
        for _ in range(2):
            await trio.lowlevel.checkpoint()
            time.sleep(0.11)  # noqa: ASYNC251

    @tool
    async def waits(card: Card):
        await trio.sleep(0.15)

    async with open_bench(blocks, waits, timeout=60) as bench:
        await bench.ask("blocks")
        await bench.ask("waits", card={"number": "4111"})

    assert [(kind, detail.partition(" held up")[0]) for kind, detail in bench.problems] == [
        ("tool_blocked_loop", "the tool blocks"),
        ("tool_blocked_loop", "checking the arguments of the tool waits"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("functions", [4, 16])
async def test_one_call_s_computing_does_not_delay_twenty_others(tmp_path, functions):
    def script(conversation):
        if isinstance(conversation[-1], CallerTurn) and conversation[-1].text == "Crunch":
            return tuple(CallTool("crunch", {"part": part}) for part in range(functions))
        return "Okay."

    async def talk(server, words, after):
        async with call(server) as caller:
            await trio.sleep(after)
            await caller.say(words)
            said_at = trio.current_time()
            await caller.wait_for_speech()
            if words != "Crunch":
                delays.append(trio.current_time() - said_at)
            await trio.sleep(3)

    delays = []
    (tmp_path / "agent.py").write_text(CRUNCHER)
    async with (
        FakeRealtime(script).listen() as url,
        run_server(url, str(tmp_path / "agent.py"), "--no-auth") as server,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(talk, server, "Crunch", 0.3)
        for number in range(20):
            nursery.start_soon(talk, server, "Hi", 1.5 + number / 40)

    print(f"longest wait for an answer: {max(delays):.2f} s")
    assert max(delays) < 1.0
