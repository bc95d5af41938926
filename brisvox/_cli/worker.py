"""A worker's side of ``--workers``."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

import msgspec
import trio

from brisvox.server._metrics import Samples
from brisvox.server._ports import Listeners

VARIABLE = "BRISVOX_WORKER_SOCKETS"
"""The descriptors that a worker inherits: the line to its parent, the HTTP listener, and AudioSocket's if any."""

REPORT_INTERVAL = 1.0


class Parent:
    """The worker sends its metrics, a JSON line at a time; the first says that it is ready. The parent sends nothing.

    The end of the parent's side, whether it was closed or the parent was killed, tells the worker to stop.
    """

    def __init__(self, line: socket.socket, listeners: Listeners) -> None:
        self._stream = trio.SocketStream(trio.socket.from_stdlib_socket(line))
        self._sending = trio.Lock()
        self.listeners = listeners

    @classmethod
    def inherited(cls) -> "Parent | None":
        """None unless this process is a worker."""
        sockets = [socket.socket(fileno=int(number)) for number in os.environ.pop(VARIABLE, "").split()]
        for inherited in sockets:
            inherited.set_inheritable(False)  # a tool's subprocess must not keep the port open
        return cls(sockets[0], Listeners(*sockets[1:])) if sockets else None

    async def wait_for_stop(self, stop: Callable[[], None]) -> None:
        with suppress(trio.BrokenResourceError):
            await self._stream.receive_some()
        stop()

    async def keep_informed(self, samples: Callable[[], Samples]) -> None:
        while True:
            await self.inform(samples())
            await trio.sleep(REPORT_INTERVAL)

    async def inform(self, samples: Samples) -> None:
        with suppress(trio.BrokenResourceError):
            async with self._sending:
                await self._stream.send_all(msgspec.json.encode(samples) + b"\n")
