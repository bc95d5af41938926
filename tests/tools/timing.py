"""The engine's CPU time from a response's end to its tool's output. Run: python -m tests.tools.timing"""

import statistics
import time
from unittest.mock import patch

import trio
import trio.testing

from brisvox.call.serving import Serving
from brisvox.call.turns import Turns
from brisvox.model.commands import AnswerTools
from brisvox.model.signals import ResponseDone
from brisvox.testing import CallTool, FakeRealtime
from tests.tools.calls import dial

ROUNDS = 300


async def main():
    done_at, spans = [], []
    receive, send = Turns.signal, Serving.send

    def timed_receive(self, signal, now):
        if isinstance(signal, ResponseDone):
            done_at.append(time.thread_time())
        receive(self, signal, now)

    def timed_send(self, command):
        send(self, command)
        if isinstance(command, AnswerTools):
            spans.append(1000 * (time.thread_time() - done_at[-1]))

    service = FakeRealtime([CallTool("book", {"name": "Ann", "guests": 4}), "Ok"] * ROUNDS)
    with patch.object(Turns, "signal", timed_receive), patch.object(Serving, "send", timed_send):
        async with dial(service) as place:
            for _ in range(ROUNDS):
                await place.turn()
    p99 = statistics.quantiles(spans, n=100)[-1]
    print(f"{len(spans)} rounds: median {statistics.median(spans):.2f} ms, 99th percentile {p99:.2f} ms")


if __name__ == "__main__":
    trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
