"""A trio-websocket connection as a ``MessageSocket``.

The library has no public way to ping without waiting, to see when data came, to close a connection it has given up
on, or to survive a ping during a close. So this module and ``trio_ws`` use its private names.
"""

import logging
from weakref import WeakSet

import trio
from trio_websocket import CloseReason, ConnectionClosed, WebSocketConnection
from wsproto.connection import ConnectionState
from wsproto.events import Event, Ping
from wsproto.utilities import LocalProtocolError

from brisvox.net._base import BROKEN, BaseSocket, can_be_sent
from brisvox.net._tcp import limit_unsent

# Every message passes through the backlog here, so only one that is long or slow means congestion.
_CONGESTED_BYTES = 64 * 1024
_CONGESTED_AGE = 0.1

_CLOSING = ConnectionState.LOCAL_CLOSING, ConnectionState.REMOTE_CLOSING, ConnectionState.CLOSED

_guarded: WeakSet[WebSocketConnection] = WeakSet()


def guard(connection: WebSocketConnection) -> None:
    """Keep the library from logging about ``connection``, and from failing when it has to answer while closing.

    Once our close frame is out, a ping or an oversized message makes the library's reader task send a frame that is
    no longer allowed. The error would end that task's nursery: under ``serve_websocket``, the whole server.
    """
    send = connection._send

    async def send_if_allowed(event: Event) -> None:
        try:
            await send(event)
        except LocalProtocolError:
            if connection._wsproto.state not in _CLOSING:
                raise

    if connection not in _guarded:
        _guarded.add(connection)
        connection._send = send_if_allowed  # type: ignore[method-assign]


def _may_be_logged(record: logging.LogRecord) -> bool:
    # Its debug lines quote ping payloads and close reasons. Each names the connection first.
    subject = record.args[0] if isinstance(record.args, tuple) and record.args else None
    return not (isinstance(subject, WebSocketConnection) and subject in _guarded)


logging.getLogger("trio-websocket").addFilter(_may_be_logged)


class TrioWebSocket(BaseSocket[str | bytes | Ping]):
    """An open trio-websocket connection, as a ``MessageSocket``.

    Nothing else may then read or write the connection. The limit on a message's size is the connection's own.
    """

    def __init__(self, connection: WebSocketConnection) -> None:
        super().__init__()
        self._connection = connection
        self._writing = trio.CancelScope()
        self._written = trio.Event()
        self._written.set()
        guard(connection)
        limit_unsent(connection._stream)
        receive_data = connection._wsproto.receive_data

        def note_and_receive(data: bytes | None) -> None:
            self._heard = trio.current_time()
            receive_data(data)

        connection._wsproto.receive_data = note_and_receive  # type: ignore[method-assign]

    @property
    def congested(self) -> bool:
        """More than 64 KiB is waiting to be sent, or something has waited for more than 0.1 s."""
        return self._backlog.size > _CONGESTED_BYTES or trio.current_time() - self._backlog.since > _CONGESTED_AGE

    def send(self, *messages: bytes, binary: bool = False) -> None:
        """Send whole messages in order, as text unless ``binary``. Never blocks and never raises."""
        for message in messages:
            self._queue(bytes(message) if binary else message.decode(errors="replace"), len(message))

    def ping(self) -> None:
        """Ask for a pong, without waiting for it."""
        self._queue(Ping(), 0)

    def _queue(self, item: str | bytes | Ping, size: int) -> None:
        if self._end is not None:
            return
        self._add_to_backlog(item, size)
        if self._written.is_set():
            # Not in the reader's task: cancelling that would leave half a frame on the wire. This one lasts only as
            # long as the backlog, and closing waits for it.
            self._writing = trio.CancelScope()
            self._written = trio.Event()
            trio.lowlevel.spawn_system_task(self._write, name="brisvox trio-websocket writer")

    async def _write(self) -> None:
        try:
            with self._writing:
                await self._drain()
            if self._writing.cancel_called:
                self._abort()
                await trio.aclose_forcefully(self._connection._stream)
        except ConnectionClosed:
            self._backlog.clear()  # the reader finds out why, after the peer's last messages
        except Exception:  # noqa: BLE001 - out of a system task, it would end the whole program
            self._abort()
        finally:
            self._written.set()

    async def _drain(self) -> None:
        backlog = self._backlog
        connection = self._connection
        while backlog:
            self._writing.deadline = backlog.deadline
            item = backlog.first
            await (connection._send(item) if isinstance(item, Ping) else connection.send_message(item))
            if backlog:  # unless it overflowed meanwhile
                backlog.take()

    def _sever(self) -> None:
        self._writing.cancel()

    async def _listen(self) -> None:
        while True:
            try:
                message = await self._connection.get_message()
            except ConnectionClosed as closed:
                why = closed.reason or CloseReason(BROKEN, None)
                self._finish(int(why.code), why.reason or "")
                return
            if self._end is None:
                self._inbox.append((message.encode(), False) if isinstance(message, str) else (message, True))
                self._deliver()

    async def _close(self, code: int, reason: str) -> None:
        try:
            self._connection._recv_channel.close()  # an unread message would block the library's reader
            await self._written.wait()
            if can_be_sent(code):
                await self._connection.aclose(code, reason or None)
        finally:
            self._sever()
            with trio.CancelScope(shield=True):
                await self._written.wait()
                await trio.aclose_forcefully(self._connection._stream)
