"""An hour's call on the mock clock. It runs as a process, where no earlier test's freed memory can hide growth."""

import json
from collections import deque
from contextlib import suppress
from statistics import median

import pybase64
import trio
import trio.testing

from brisvox import Agent, CallOptions, open_call
from brisvox.audio import MULAW
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from brisvox.testing import FakeRealtime, Say, speak
from brisvox.transports import TwilioTransport
from tests.soak.host import resident_megabytes

FRAME = MULAW.size(0.1)
QUESTION = speak("Tell me more", MULAW, 1.0).audio
# Of each two answers of 8 s, one is heard out and one is interrupted.
TWO_TURNS = QUESTION + MULAW.silence(MULAW.size(11)) + QUESTION + MULAW.silence(MULAW.size(7))


class Phone:
    """Twilio's end. Unlike a ``ScriptedCaller``, it keeps nothing of what it plays."""

    def __init__(self, socket):
        self.socket, self.played = socket, 0
        self._marks, self._busy_until = deque(), 0.0

    def send(self, event, **body):
        self.socket.send(json.dumps({"event": event, event: body}).encode())

    async def talk(self, audio):
        for at in range(0, len(audio), FRAME):
            await trio.sleep(0.1)
            self.send("media", payload=pybase64.b64encode_as_string(audio[at : at + FRAME]))
            while self._marks and min(self._marks[0][0], self._busy_until) <= trio.current_time():
                self.send("mark", name=self._marks.popleft()[1])

    async def listen(self):
        with suppress(SocketClosed):
            await self.socket.read_into(lambda data, _: self._receive(json.loads(data)))

    def _receive(self, message):
        if "media" in message:
            self.played += (size := len(pybase64.b64decode(message["media"]["payload"])))
            self._busy_until = max(self._busy_until, trio.current_time()) + MULAW.seconds(size)
        elif "mark" in message:
            self._marks.append((self._busy_until, message["mark"]["name"]))
        else:
            self._busy_until = 0.0


async def main():
    service = FakeRealtime(lambda _: Say("Here is a long answer that takes its time", 8.0))
    service.keep_records = False
    near, far = socket_pair()
    phone, megabytes = Phone(far), []
    phone.send("start", streamSid="MZ1")
    line, options = await TwilioTransport.accept(near), CallOptions(max_duration=4000)
    async with (
        trio.open_nursery() as nursery,
        open_call(line, Agent("Help."), service.provider(), options=options) as call,
    ):
        nursery.start_soon(phone.listen)
        for _ in range(6):
            readings = []
            for _ in range(30):
                await phone.talk(TWO_TURNS)
                readings.append(resident_megabytes())
            megabytes.append(round(median(readings), 1))  # a single reading swings by a megabyte either way
    figures = {"seconds": call.report.seconds, "entries": len(call.report.transcript), "played": phone.played / 2**20}
    print(json.dumps(figures | {"megabytes": megabytes}))


if __name__ == "__main__":
    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
