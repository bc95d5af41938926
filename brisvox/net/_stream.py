"""A plain byte stream, read and written the way a WebSocket is: by the shared poller, and without waking a task."""

import socket
from collections.abc import Callable
from contextlib import suppress

import trio

from brisvox.net._poller import watch
from brisvox.net._tcp import limit_unsent

GONE = (trio.BrokenResourceError, trio.ClosedResourceError)
_READ_SIZE = 4096
_CLOSE_TIMEOUT = 1.0


class StreamDriver:
    """A stream that is not a TCP socket, such as one with TLS, works too, at a task switch for each read and write."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        limit_unsent(stream)
        self.backlog = bytearray()
        """What the peer has not taken yet. The owner keeps it bounded."""
        self.last_heard = trio.current_time()
        self.last_drained = self.last_heard
        self._stream = stream
        self._direct: socket.socket | None = None
        self._backlogged = trio.Event()
        self._writing = False
        self._closed = False

    def send(self, data: bytes) -> None:
        if self._direct is not None and not self.backlog:
            with suppress(OSError):  # write_backlog deals with a full buffer, and read_into with a broken socket
                data = data[self._direct.send(data) :]
        if data and not self._closed:
            if not self.backlog:
                self.last_drained = trio.current_time()
            self.backlog += data
            self._backlogged.set()

    async def write_backlog(self) -> None:
        """Run this beside ``read_into``."""
        with suppress(*GONE):
            while True:
                await self._backlogged.wait()
                self._backlogged = trio.Event()
                while data := bytes(self.backlog):
                    self._writing = True
                    await self._stream.send_all(data)
                    self._writing = False
                    self.last_drained = trio.current_time()
                    del self.backlog[: len(data)]

    async def read_into(self, handler: Callable[[bytes, float], None]) -> None:
        """Give ``handler`` what arrives, and the time. Returns at the stream's end, clean or not."""
        if not isinstance(self._stream, trio.SocketStream):
            with suppress(*GONE):
                async for data in self._stream:
                    self.last_heard = trio.current_time()
                    handler(bytes(data), self.last_heard)
            return

        def on_ready(now: float) -> None:
            try:
                data = direct.recv(_READ_SIZE)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                raise _Ended
            self.last_heard = now
            handler(data, now)

        if self._closed:
            return
        # A duplicate, so that closing the stream cannot take the descriptor from under the poller.
        with socket.socket(fileno=socket.dup(self._stream.socket.fileno())) as direct, suppress(_Ended):
            direct.setblocking(False)
            self._direct = direct
            try:
                await watch(direct, on_ready)
            finally:
                self._direct = None

    async def aclose(self, final: bytes) -> None:
        """Send the backlog and ``final``, unless a write was left part done, and close within a second."""
        if self._closed:
            return
        unsent = bytes(self.backlog) + final
        self._closed = True
        self.backlog.clear()
        with trio.move_on_after(_CLOSE_TIMEOUT, shield=True), suppress(*GONE):
            if not self._writing:
                await self._stream.send_all(unsent)
        if self._direct is not None:
            with suppress(OSError):
                self._direct.shutdown(socket.SHUT_RDWR)
        with trio.CancelScope(shield=True):
            await trio.aclose_forcefully(self._stream)


class _Ended(Exception):
    pass
