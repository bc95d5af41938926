"""A provider that stops reading one call's audio."""

import json
import re
import sys
from contextlib import suppress

import pytest
import trio

from brisvox.audio import PCM_24K
from brisvox.net._socket import SocketClosed
from brisvox.net._websocket import open_websocket
from brisvox.testing import FakeRealtime
from tests.server.clients import HOST, until
from tests.soak.hosting import figures_at_rest, host

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

FRAME, FRAMES, CALLS = 0.02, 750, 8
STALL = 5.0
PROMPT = 2.0  # seconds: loose enough for a crowded machine, yet well short of the stall


class Caller:
    """Each frame holds the caller's number and its own. At 24 kHz, a stall soon fills the kernel's buffers."""

    def __init__(self, number):
        self.number, self.sent, self.call_id = number, [], None

    async def talk(self, port, service, task_status):
        async with open_websocket(f"ws://{HOST}:{port}/browser", {"Origin": f"http://{HOST}:{port}"}) as socket:
            socket.send(b'{"type":"hello"}')
            self.call_id = json.loads((await socket.receive())[0])["call_id"]
            session = await service.wait_for_session(self.number + 1)
            while json.loads((await socket.receive())[0])["type"] != "connected":
                pass
            task_status.started(session)
            began = trio.current_time()
            for frame in range(FRAMES):
                with trio.move_on_at(began + frame * FRAME), suppress(SocketClosed):
                    await socket.read_into(lambda *_: None)
                self.sent.append(trio.current_time())
                socket.send((b"<%d %d>" % (self.number, frame)).ljust(PCM_24K.size(FRAME), b"\0"), binary=True)
            await until(lambda: FRAMES - 1 in self.ages(service))

    def ages(self, service):
        """How old each frame was when the provider first read it."""
        records = sorted((record for session in service.sessions for record in session.audio_received), reverse=True)
        stamp = re.compile(rb"<%d (\d+)>" % self.number)
        return {int(frame): at - self.sent[int(frame)] for at, audio in records for frame in stamp.findall(audio)}


async def test_a_provider_that_stops_reading_holds_up_only_its_own_call_and_only_for_a_while():
    service, callers = FakeRealtime(), [Caller(number) for number in range(CALLS)]
    service.vad_threshold = 30_000  # the numbers are not speech
    async with host(healthy=service) as server:
        async with trio.open_nursery() as lines:
            *_, for_a_while, for_good = [await lines.start(caller.talk, server.port, service) for caller in callers]
            await trio.sleep(1)
            for_a_while.stop_reading()
            for_good.stop_reading()
            await trio.sleep(STALL)
            for_a_while.resume_reading()
        figures = await figures_at_rest(server)

    *others, paused, stuck = results = [(each.ages(service), figures["dropped_ms"][each.call_id]) for each in callers]
    for name, (ages, dropped) in zip(["other"] * len(others) + ["paused", "stuck"], results, strict=True):
        lost, oldest, last = (FRAMES - len(ages)) * FRAME, max(ages.values()), ages[FRAMES - 1]
        print(
            f"{name:7}oldest audio {oldest:.3f} s, last {last:.3f} s; {lost:.2f} s lost, {dropped / 1000:.2f} s counted"
        )
        assert last < PROMPT
        assert oldest < PROMPT + STALL * (name == "paused")
    assert [(len(ages), dropped) for ages, dropped in others] == [(FRAMES, 0)] * len(others)
    assert paused[1] == pytest.approx((FRAMES - len(paused[0])) * FRAME * 1000, abs=40)
    assert 0 < stuck[1] <= (FRAMES - len(stuck[0])) * FRAME * 1000  # what the dead connection swallowed is unknown
    assert figures["provider_losses"] == {"openai": 1}
