"""One open connection to a service: the reader, the keepalive, and the engine's handle on both."""

from collections.abc import Callable

import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types.commands import Command
from brisvox._types.provider import SessionListener
from brisvox.errors import ProviderError
from brisvox.net._driver import DrivenSocket
from brisvox.net._keepalive import wait_until_dead
from brisvox.net._socket import MessageSocket, SocketClosed
from brisvox.providers._codec import Codec, dump


class SocketSession:
    """Joins a socket, a codec and a listener."""

    __slots__ = ("_announced", "_codec", "_listener", "_signals_waiting", "_socket")

    def __init__(self, socket: MessageSocket, codec: Codec, listener: SessionListener) -> None:
        self._socket = socket
        self._codec = codec
        self._listener = listener
        self._announced = False
        self._signals_waiting = trio.Event()
        codec.reply = lambda message: socket.send(dump(message))

    @property
    def congested(self) -> bool:
        return self._socket.congested

    def send_audio(self, audio: bytes) -> None:
        self._socket.send(self._codec.encode_audio(audio))

    def send(self, command: Command) -> None:
        if messages := self._codec.encode(command):
            self._socket.send(*map(dump, messages))
        if self._codec.signals:
            self._signals_waiting.set()

    def read_later(self) -> None:
        """Let messages collect for a moment, or until we next send one."""
        if isinstance(self._socket, DrivenSocket):
            self._socket.read_later()

    async def run(
        self, ping_after: float, pong_timeout: float, explain_close: Callable[[int, str], ProviderError]
    ) -> ProviderError:
        """Serve until the session is lost, and return why."""
        loss = ProviderError(f"the service went silent and answered no ping within {pong_timeout:g} s")
        async with open_plain_nursery() as nursery:
            nursery.start_soon(self._cancel_when_dead, nursery.cancel_scope, ping_after, pong_timeout)
            nursery.start_soon(self._deliver_deferred)
            try:
                await self._socket.read_into(self._receive)
            except SocketClosed as closed:
                self._codec.log_text(f"the reason for close {closed.code}", closed.reason)
                loss = explain_close(closed.code, closed.reason)
            nursery.cancel_scope.cancel()
        return loss

    def _receive(self, message: bytes, binary: bool) -> None:
        self._codec.receive(message)
        if self._announced:
            self._deliver()
        elif self._codec.ready:
            self._announced = True
            self._listener.ready(self)
            self._deliver()
        else:
            self._codec.signals.clear()

    def _deliver(self) -> None:
        signals = self._codec.signals
        while signals:
            self._listener.signal(signals.popleft())

    async def _deliver_deferred(self) -> None:
        """Deliver the signals that commands cause, since ``send`` must not call the listener."""
        while True:
            await self._signals_waiting.wait()
            self._signals_waiting = trio.Event()
            self._deliver()

    async def _cancel_when_dead(self, scope: trio.CancelScope, ping_after: float, pong_timeout: float) -> None:
        await wait_until_dead(self._socket, ping_after=ping_after, pong_timeout=pong_timeout)
        scope.cancel()
