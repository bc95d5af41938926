"""An open WebSocket on a non-blocking socket. The ``websockets`` library handles all but the usual messages."""

import logging
import socket
import struct
from contextlib import suppress

import trio
from websockets.frames import BINARY, CONT, PING, TEXT, Frame
from websockets.protocol import CLIENT, OPEN, Protocol, Side

from brisvox.net._base import BROKEN, BaseSocket, can_be_sent
from brisvox.net._frames import FrameReader, data_frame
from brisvox.net._poller import pause, resume, watch
from brisvox.net._scratch import SIZE, scratch
from brisvox.net._tcp import limit_unsent
from brisvox.net._tls import Tls

SILENT = logging.Logger("brisvox.net.silent", logging.CRITICAL + 1)
"""For the library, which would log headers and payloads. It is outside the hierarchy, so nothing can turn it on."""


class DrivenSocket(BaseSocket[memoryview]):
    """Takes over the socket of ``stream`` after the opening handshake.

    ``early`` is the bytes that were read past the handshake. Trio has already set ``TCP_NODELAY``.
    """

    __slots__ = (
        "_frames", "_is_client", "_may_pause", "_owed_pong", "_partial", "_paused", "_protocol", "_scratch", "_severed",
        "_sock", "_tls",
    )  # fmt: skip

    def __init__(
        self, stream: trio.SocketStream, side: Side, *, max_message: int, early: bytes, tls: Tls | None = None
    ) -> None:
        super().__init__()
        limit_unsent(stream)
        self._sock = socket.socket(fileno=stream.socket.detach())
        self._sock.setblocking(False)
        self._tls = tls
        self._scratch = scratch()
        self._protocol = Protocol(side, max_size=max_message, logger=SILENT)
        self._is_client = side is CLIENT
        self._partial = bytearray(), False  # a fragmented message so far, and whether it is binary
        self._owed_pong = b""
        self._severed = False
        self._paused = False
        self._may_pause = False
        self._frames = FrameReader(self._inbox.append, self._parse, masked=not self._is_client, max_size=max_message)
        self._frames.read(early)
        if tls is not None and tls.ended:
            self._abort()

    @property
    def congested(self) -> bool:
        return bool(self._backlog)

    def send(self, *messages: bytes, binary: bool = False) -> None:
        if self._end is not None:
            return
        if len(messages) == 1:  # nearly always, and it saves building a list
            self._write(data_frame(messages[0], binary=binary, masked=self._is_client))
        elif messages:
            self._write(b"".join([data_frame(message, binary=binary, masked=self._is_client) for message in messages]))

    def ping(self) -> None:
        if self._end is None:
            self._write(Frame(PING, b"").serialize(mask=self._is_client))

    def read_later(self) -> None:
        """Let messages collect for a moment, or until we next send one. For a handler to call."""
        if self._may_pause and not self._backlog:
            self._may_pause = False
            self._paused = True
            pause(self._sock)

    def _write(self, data: bytes) -> None:
        if self._paused:
            self._paused = False
            resume(self._sock)
        sent = 0
        try:
            if self._tls is not None:
                data = self._tls.encrypt(data)
            if not self._backlog:
                sent = self._sock.send(data)
                if sent == len(data):
                    return
        except BlockingIOError:
            pass
        except OSError:
            self._stop_writing()
            return
        if not self._backlog:
            self._wake()  # the reader must now also wait for the socket to be writable, and for the backlog's deadline
        self._add_to_backlog(memoryview(data)[sent:], len(data) - sent)

    def _drain(self) -> None:
        backlog = self._backlog
        try:
            while backlog:
                sent = self._sock.send(backlog.first)
                if sent < len(backlog.first):
                    backlog.first = backlog.first[sent:]
                    return
                backlog.take()
        except BlockingIOError:
            return
        except OSError:
            self._stop_writing()
        self._wake()
        pong = self._owed_pong
        self._owed_pong = b""
        if pong and self._end is None:
            self._write(pong)

    def _stop_writing(self) -> None:
        # The connection is not marked as ended here: the peer's unread messages may say why it left.
        self._backlog.clear()
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)

    def _sever(self) -> None:
        self._severed = True
        self._stop_writing()

    async def _listen(self) -> None:
        # A client socket leads to a provider. Its delay is audible to a caller, so it is read before callers' sockets.
        if self._backlog:
            await watch(self._sock, self._drain_and_read, writable=True, urgent=self._is_client)
        else:
            await watch(self._sock, self._read, urgent=self._is_client)

    def _drain_and_read(self, now: float) -> None:
        self._drain()
        self._read(now)

    def _read(self, now: float) -> None:
        if self._end is not None and not self._released:  # only the closing handshake reads on
            return
        try:
            size = self._sock.recv_into(self._scratch)
        except BlockingIOError:
            return
        except OSError:
            size = 0
        if not size:
            self._abort()
            return
        data = self._scratch[:size].tobytes()
        self._heard = now
        self._may_pause = size < SIZE  # or the pauses would limit how fast we read
        if (tls := self._tls) is None:
            self._frames.read(data)
        else:
            self._frames.read(tls.decrypt(data))
            if tls.ended:
                self._abort()
        self._deliver()

    def _parse(self, data: bytes) -> bool:
        protocol = self._protocol
        protocol.receive_data(data)
        frame: Frame
        for frame in protocol.events_received():  # type: ignore[assignment]  # only frames follow the handshake
            opcode = frame.opcode
            if frame.fin and (opcode is TEXT or opcode is BINARY):
                self._inbox.append((bytes(frame.data), opcode is BINARY))
            elif opcode is CONT or not frame.fin:
                self._assemble(frame)
        if protocol.writes:
            self._answer(protocol.data_to_send())
        return protocol.state is OPEN and protocol.current_size is None

    def _assemble(self, frame: Frame) -> None:
        if frame.opcode is not CONT:
            self._partial = bytearray(), frame.opcode is BINARY
        message, binary = self._partial
        message += frame.data
        if frame.fin:
            self._inbox.append((bytes(message), binary))
            message.clear()

    def _answer(self, frames: list[bytes]) -> None:
        """Send what the library wants to: pongs, or a close frame that echoes the peer's or names its fault."""
        close = self._protocol.close_sent
        if close is not None:
            self._finish(int(close.code), close.reason)
        if close is None and self._backlog:
            self._owed_pong = frames[-1]  # only the latest ping needs an answer, so a flood of them takes no memory
        elif data := b"".join(frames):
            self._write(data)

    async def _close(self, code: int, reason: str) -> None:
        try:
            if self._protocol.state is OPEN:
                if self._severed or not can_be_sent(code):
                    return
                self._protocol.send_close(code, reason)
                self._write(b"".join(self._protocol.data_to_send()))
            await self._linger()
        finally:
            self._release(reset=bool(self._backlog) or code == BROKEN)

    async def _linger(self) -> None:
        """Wait for the peer's answer. Closing on unread data is a reset, which could overtake our last messages."""
        while self._backlog:
            await trio.lowlevel.wait_writable(self._sock)
            self._drain()
        if self._protocol.eof_sent:
            with suppress(OSError):
                self._sock.shutdown(socket.SHUT_WR)
        while not self._severed and self._protocol.close_rcvd is None:
            await trio.lowlevel.wait_readable(self._sock)
            self._read(trio.current_time())
            self._inbox.clear()

    def _release(self, *, reset: bool) -> None:
        with suppress(OSError):
            if reset:  # or the kernel would go on offering stale data to a peer that does not read
                self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            elif self._tls is not None:
                self._sock.send(self._tls.close_notify())
        trio.lowlevel.notify_closing(self._sock)
        self._sock.close()
        # The library's parser is a cycle, so without this its buffer would wait for the collector.
        self._protocol.parser.close()
        self._frames.close()
        self._tls = None
