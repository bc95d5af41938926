"""What every message socket shares: one reader at a time, the backlog's rules, and a bounded close."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Generic, NoReturn, TypeVar

import trio

from brisvox.net._backlog import Backlog
from brisvox.net._socket import MessageHandler, SocketClosed

BROKEN = 1006
CLOSE_TIMEOUT = 0.8  # ``aclose`` promises one second, and a busy loop may be late
_MAX_REASON = 123  # bytes: what a close frame holds

T = TypeVar("T")


class BaseSocket(ABC, Generic[T]):
    """A ``MessageSocket`` without its I/O. ``T`` is what its backlog holds.

    A subclass puts whole messages in ``_inbox`` and calls ``_deliver``. What is in the inbox when the connection
    ends is still delivered, unless we closed it ourselves.
    """

    __slots__ = ("_backlog", "_end", "_handler", "_heard", "_inbox", "_listening", "_reader_lock", "_released")

    def __init__(self) -> None:
        self._inbox: deque[tuple[bytes, bool]] = deque()
        self._backlog: Backlog[T] = Backlog()
        self._handler: MessageHandler | None = None
        self._heard = trio.current_time()
        self._end: tuple[int, str] | None = None
        self._released = False
        self._reader_lock = trio.Lock()  # held by the reader, then by whoever closes
        self._listening = trio.CancelScope()

    @property
    def last_heard(self) -> float:
        """Trio's time when anything, a pong included, last arrived."""
        return self._heard

    @property
    def unread(self) -> Sized:
        """A live view of the messages that have arrived, and that the handler is about to be given."""
        return self._inbox

    async def receive(self) -> tuple[bytes, bool]:
        """The next message and whether it is binary, or raise ``SocketClosed``. Cancellation loses no message."""
        await trio.lowlevel.checkpoint()
        with self._as_reader(None):
            while not self._inbox:
                await self._wait()
            return self._inbox.popleft()

    async def read_into(self, handler: MessageHandler) -> NoReturn:
        """Give each message to ``handler`` until cancelled. Raises ``SocketClosed``, or what ``handler`` raised."""
        await trio.lowlevel.checkpoint()
        with self._as_reader(handler):
            while True:
                self._deliver()
                await self._wait()

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        """Close within a second, even when cancelled or when the peer does not answer. Repeating it is harmless."""
        deadline = trio.current_time() + CLOSE_TIMEOUT
        self._inbox.clear()
        self._finish(code, reason.encode(errors="replace")[:_MAX_REASON].decode(errors="ignore"))
        with trio.CancelScope(shield=True):
            async with self._reader_lock:  # the reader has been woken, and is leaving
                if not self._released:
                    self._released = True
                    assert self._end is not None
                    with trio.move_on_at(deadline):
                        await self._close(*self._end)
        self._inbox.clear()
        self._backlog.clear()

    @abstractmethod
    async def _listen(self) -> None:
        """Take in messages until cancelled. It is called again if it returns, and after each ``_wake``."""

    @abstractmethod
    async def _close(self, code: int, reason: str) -> None:
        """Send the backlog and finish the closing handshake. Release everything, also when cancelled."""

    @abstractmethod
    def _sever(self) -> None:
        """Drop the connection without telling the peer."""

    def _abort(self) -> None:
        self._finish(BROKEN)
        self._backlog.clear()
        self._sever()

    def _finish(self, code: int, reason: str = "") -> None:
        """Record why the connection ended. The first cause stands."""
        if self._end is None:
            self._end = code, reason
        self._wake()

    def _wake(self) -> None:
        self._listening.cancel()

    def _add_to_backlog(self, item: T, size: int) -> None:
        """Add to the backlog, or end the connection if the peer is too far behind."""
        if not self._backlog.offer(item, size, trio.current_time()):
            self._abort()

    def _deliver(self) -> None:
        inbox = self._inbox
        handler = self._handler
        if handler is not None:
            while inbox:
                message, binary = inbox.popleft()
                handler(message, binary)
        elif inbox:
            self._wake()

    @contextmanager
    def _as_reader(self, handler: MessageHandler | None) -> Iterator[None]:
        if self._end is not None and not self._inbox:
            raise SocketClosed(*self._end)
        if self._reader_lock.locked():
            raise trio.BusyResourceError("another task is already reading this socket")
        self._reader_lock.acquire_nowait()
        self._handler = handler
        try:
            yield
        finally:
            self._handler = None
            self._reader_lock.release()

    async def _wait(self) -> None:
        if self._end is not None:
            raise SocketClosed(*self._end)
        with trio.CancelScope(deadline=self._backlog.deadline) as self._listening:
            await self._listen()
        if trio.current_time() >= self._backlog.deadline:
            self._abort()


def can_be_sent(code: int) -> bool:
    """Whether a close frame may carry ``code``. Closing with any other just drops the connection."""
    return 1000 <= code <= 1003 or 1007 <= code <= 1014 or 3000 <= code <= 4999
