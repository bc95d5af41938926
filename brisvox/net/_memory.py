"""Connected sockets with no I/O, for tests on the mock clock."""

import heapq
from collections import deque

import trio

from brisvox.net._base import BROKEN, BaseSocket, can_be_sent

_BUFFER = 16 * 1024  # stands in for the kernel's: what an end takes in without reading


class MemorySocket(BaseSocket[tuple[bytes, bool]]):
    """One end of a ``socket_pair``. Messages reach the handler in the reader's task, never inside ``send``.

    ``reading``, ``pong_delay`` and ``abort`` make this end misbehave. ``pong_delay`` is the seconds it takes to
    answer a ping, or ``None`` for never.
    """

    _peer: "MemorySocket"

    def __init__(self) -> None:
        super().__init__()
        self.pong_delay: float | None = 0.0
        self._reading = True
        self._buffer: deque[tuple[bytes, bool]] = deque()
        self._buffered = 0
        self._changed = trio.lowlevel.ParkingLot()
        self._pongs_due: list[float] = []

    @property
    def reading(self) -> bool:
        """While false this end takes no messages and answers no pings: the other becomes congested, then fails."""
        return self._reading

    @reading.setter
    def reading(self, reading: bool) -> None:
        self._reading = reading
        self._changed.unpark_all()

    @property
    def closed(self) -> bool:
        """Either end has closed or broken the connection."""
        return self._end is not None or self._peer._end is not None

    @property
    def congested(self) -> bool:
        """The other end has stopped reading, and more than 16 KiB has been sent to it."""
        # A burst that the peer's reader will take as soon as it runs is no congestion.
        return bool(self._backlog) and not (self._peer._reading and self._peer._reader_lock.locked())

    @property
    def last_heard(self) -> float:
        """Trio's time when anything, a pong included, last arrived."""
        self._collect_pongs()
        return self._heard

    def send(self, *messages: bytes, binary: bool = False) -> None:
        """Send whole messages in order, as text unless ``binary``. Never blocks and never raises."""
        for message in messages:
            if self.closed:
                return
            self._add_to_backlog((bytes(message), binary), len(message))
            self._flush()
            if len(self._backlog) == 1:
                self._wake()  # the reader now has a deadline to keep

    def ping(self) -> None:
        """Ask for a pong, which comes after the other end's ``pong_delay``."""
        peer = self._peer
        now = trio.current_time()
        if self.closed or not peer._reading:
            return
        peer._heard = now
        self._collect_pongs()
        if peer.pong_delay is not None:
            heapq.heappush(self._pongs_due, now + peer.pong_delay)

    def abort(self) -> None:
        """Break the connection. Both ends see 1006, the other after what had already reached it."""
        self._abort()

    def _collect_pongs(self) -> None:
        # A pong changes nothing but ``last_heard``, so it needs no timer.
        while self._pongs_due and self._pongs_due[0] <= trio.current_time():
            self._heard = max(self._heard, heapq.heappop(self._pongs_due))

    def _flush(self) -> None:
        peer = self._peer
        while self._backlog and peer._buffered < _BUFFER:
            message = self._backlog.take()
            peer._buffer.append(message)
            peer._buffered += len(message[0]) + 1
            peer._changed.unpark_all()

    def _take(self) -> None:
        message = self._buffer.popleft()
        self._buffered -= len(message[0]) + 1
        self._heard = trio.current_time()
        self._inbox.append(message)
        self._peer._flush()

    def _take_the_rest(self) -> None:
        while self._buffer and self._reading and self._end is None:
            self._take()

    async def _listen(self) -> None:
        while True:
            while self._buffer and self._reading and self._end is None:
                self._take()
                if self._handler is None:
                    return
                self._deliver()
            await self._changed.park()

    async def _close(self, code: int, reason: str) -> None:
        peer = self._peer
        try:
            if can_be_sent(code):
                while not peer._reading and peer._end is None:
                    await peer._changed.park()
                peer._take_the_rest()
                peer._finish(code, reason)
        finally:
            self._abort()

    def _sever(self) -> None:
        peer = self._peer
        peer._take_the_rest()
        peer._finish(BROKEN)
        peer._backlog.clear()
        self._changed.unpark_all()


def socket_pair() -> tuple[MemorySocket, MemorySocket]:
    """Two connected ``MessageSocket`` ends that do no I/O, and so work on the mock clock. Call it inside Trio."""
    near = MemorySocket()
    far = MemorySocket()
    near._peer = far
    far._peer = near
    return near, far
