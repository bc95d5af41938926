"""Nothing grows with the number of calls, or with the length of one."""

import json
import re
import sys
from contextlib import suppress

import pytest
import trio

from brisvox.net._socket import SocketClosed
from brisvox.net._websocket import open_websocket
from brisvox.testing import FakeRealtime, Say, ScriptedCaller, TwilioStream
from tests.server.clients import HOST, send
from tests.soak.hosting import ROOT, figures_at_rest, host

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

LINES, ROUNDS, CALLS_A_ROUND = 40, 6, 500
FAULTS = (
    "bad request",
    "bad start",
    "no start",
    "reset",
    "raise",
    "keyless",
    "busy",
    "dropping",
    "flood",
    "dropping healthy",
)


def services():
    made = {name: FakeRealtime(lambda _: Say("Yes", 0.2)) for name in ("healthy", "keyless", "busy", "dropping")}
    for service in made.values():
        service.keep_records, service.vad_silence = False, 0.1
    made["keyless"].reject_key()
    made["busy"].refuse_connects(10_000)
    return made


async def keep_dropping(service):
    while True:
        await trio.sleep(0.02)
        for session in service.sessions:
            if session.setup:
                session.abort()


async def place_call(port, fault):
    if fault == "bad request":
        assert (await send(port, b"GET /twilio HTTP/1.1\r\nUpgrade\r\n\r\n")).status == 400
        return
    async with open_websocket(f"ws://{HOST}:{port}/twilio", {}) as socket:
        if fault == "bad start":
            socket.send(b'{"event":"start","start":[]}')
            with suppress(SocketClosed):
                await socket.receive()
        elif fault != "no start":
            await converse(socket, fault)


async def converse(socket, fault):
    caller, plan = ScriptedCaller(frame=0.1, pause=0.2), "healthy" if fault in (None, "reset", "flood") else fault
    async with trio.open_nursery() as line:
        line.start_soon(TwilioStream(socket, caller).run, {"plan": plan})
        await caller.say("Hi", 0.2)
        if fault == "flood":
            socket.send(*[b"{"] * 100)
        elif fault == "reset":
            await caller.wait_for_speech()
            await socket.aclose(1006)
        elif "healthy" in plan:
            assert await caller.hear()
            caller.hang_up()
        await caller.wait_closed()


async def keep_calling(port, numbers):
    for number in numbers:
        with trio.fail_after(60):
            await place_call(port, None if number % 10 else FAULTS[number // 10 % len(FAULTS)])


@pytest.mark.timeout(600)
async def test_tasks_descriptors_and_memory_level_off_over_thousands_of_calls():
    fakes = services()
    async with host(**fakes) as server, trio.open_nursery() as background:
        background.start_soon(keep_dropping, fakes["dropping"])
        rounds = [await figures_at_rest(server)]
        for _ in range(ROUNDS):
            numbers = iter(range(CALLS_A_ROUND))
            async with trio.open_nursery() as lines:
                for _ in range(LINES):
                    lines.start_soon(keep_calling, server.port, numbers)
            rounds.append(await figures_at_rest(server))
        background.cancel_scope.cancel()
        log = server.output

    for number, figures in enumerate(rounds):
        print(
            "{:5} calls: {tasks} tasks, {descriptors} descriptors, {megabytes} MB".format(
                number * CALLS_A_ROUND, **figures
            )
        )
    cold, _, warm, *_, last = rounds
    each = ROUNDS * CALLS_A_ROUND // 10 // len(FAULTS)
    assert last["refusals"] == {"malformed": each, "no_start": 2 * each}
    failed = {"transport_failed": 2 * each, "closed": each, "provider_failed": 3 * each}
    assert last["calls_ended"] == {"caller_left": ROUNDS * CALLS_A_ROUND - 9 * each, **failed}
    assert log.count("Traceback") == len(re.findall("^RuntimeError: planned", log, re.MULTILINE)) == each
    assert {(figures["tasks"], figures["descriptors"]) for figures in rounds} == {(cold["tasks"], cold["descriptors"])}
    # 2.5 KB a call. Ended calls wait for a full collection, so the peak still rises in steps of 3 MB at first.
    assert last["megabytes"] - warm["megabytes"] < 5


async def test_an_hour_long_call_does_not_keep_its_audio():
    done = await trio.run_process([sys.executable, "-m", "tests.soak.long_call"], capture_stdout=True, cwd=ROOT)
    figures = json.loads(done.stdout)
    print(
        "{seconds:.0f} s, {entries} turns, {played:.0f} MB played; every ten minutes, in MB: {megabytes}".format(
            **figures
        )
    )

    assert figures["seconds"] >= 3600
    assert figures["entries"] >= 700
    assert figures["megabytes"][-1] - figures["megabytes"][0] < figures["played"] / 8
