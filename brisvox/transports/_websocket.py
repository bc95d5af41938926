"""What every transport over a WebSocket does alike: opening, reading, noticing a dead peer, and closing."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sized
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import msgspec
import trio

from brisvox._tasks import open_plain_nursery
from brisvox._types.caller import CallerInfo
from brisvox._types.transport import Transport, TransportCapabilities, TransportListener
from brisvox.errors import TransportError
from brisvox.net._adopt import as_socket
from brisvox.net._base import BaseSocket
from brisvox.net._keepalive import wait_until_dead
from brisvox.net._socket import MessageSocket, SocketClosed
from brisvox.transports._limits import KEYS, MAX_MESSAGE, OPENING_MESSAGES, SILENCE_TIMEOUT, InputMeter

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

Connection: TypeAlias = "MessageSocket | WebSocketConnection"
T = TypeVar("T")

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What bad JSON, bad UTF-8 or base64, and very deep nesting raise."""

_NORMAL = 1000
_POLICY_VIOLATION = 1008
_CLEAN_CLOSES = (_NORMAL, 1001, 1005)  # also "going away", as from a closed tab, and a close frame with no code
_PING_AFTER = SILENCE_TIMEOUT / 3


class CallerLeft(Exception):
    """Raised while a message is handled, to stop reading."""


async def read_opening(connection: Connection, begin: Callable[[MessageSocket, bytes], T | None], within: float) -> T:
    """Offer messages to ``begin`` until it makes a transport of one. On any failure the connection is closed."""
    socket = as_socket(connection)
    try:
        with trio.move_on_after(within):
            return await _offer_messages(socket, begin)
        raise TransportError(f"the caller did not start the call within {within:g} s")
    except BaseException as error:
        await socket.aclose(*_close_frame(error))
        raise


async def _offer_messages(socket: MessageSocket, begin: Callable[[MessageSocket, bytes], T | None]) -> T:
    for _ in range(OPENING_MESSAGES):
        try:
            data, _binary = await socket.receive()
        except SocketClosed as closed:
            raise TransportError(f"the connection closed with code {closed.code} before the call started") from None
        if len(data) > MAX_MESSAGE:
            raise TransportError(f"the caller sent a message of {len(data)} bytes; the limit is {MAX_MESSAGE}")
        if (transport := begin(socket, data)) is not None:
            return transport
    raise TransportError(f"none of the caller's first {OPENING_MESSAGES} messages started the call")


def _close_frame(error: BaseException | None) -> tuple[int, str]:
    # Our error texts are ASCII, and a close frame holds 123 bytes of reason.
    return (_POLICY_VIOLATION, str(error)[:123]) if isinstance(error, TransportError) else (_NORMAL, "")


class SocketTransport(Transport):
    """A subclass translates messages; this runs the socket."""

    __slots__ = ("_closed", "_failure", "_meter", "_socket", "_unread")

    def __init__(self, socket: MessageSocket, capabilities: TransportCapabilities, caller: CallerInfo) -> None:
        super().__init__(capabilities, caller)
        self._socket = socket
        self._unread: Sized = ()
        self._meter = InputMeter(capabilities.input_format)
        self._failure: TransportError | None = None
        self._closed = False

    @property
    def congested(self) -> bool:
        """The caller's side is not keeping up, so audio should be held back."""
        return self._socket.congested

    @property
    def counters(self) -> Mapping[str, int]:
        """What was dropped or repaired, by name, for the call's report."""
        return self._meter.counters

    async def run(self, listener: TransportListener) -> None:
        """Deliver what the caller sends until they hang up. A lost connection or a limit is a ``TransportError``."""
        async with open_plain_nursery() as nursery:
            nursery.start_soon(self._cancel_when_dead, nursery.cancel_scope)
            await self._read(listener)
            nursery.cancel_scope.cancel()
        if self._failure:
            raise self._failure

    async def aclose(self) -> None:
        """Close the connection within a second, even when cancelled. Never raises, and is harmless to repeat."""
        self._closed = True
        await self._socket.aclose(*self._close_code_and_reason())

    def _close_code_and_reason(self) -> tuple[int, str]:
        """The code and reason to close with."""
        return _close_frame(self._failure)

    @abstractmethod
    def _receive(self, listener: TransportListener, data: bytes, binary: bool) -> None:
        """Admit one message and deliver it."""

    def _deliver_digit(self, listener: TransportListener, digit: str) -> None:
        if digit in KEYS:
            listener.digit(digit)
        else:
            self._meter.malformed()

    async def _read(self, listener: TransportListener) -> None:
        self._unread = self._socket.unread if isinstance(self._socket, BaseSocket) else ()
        try:
            await self._socket.read_into(partial(self._receive, listener))
        except CallerLeft:
            pass
        except TransportError as error:
            self._failure = error
        except SocketClosed as closed:
            if closed.code not in _CLEAN_CLOSES and not self._closed:
                self._failure = TransportError(f"the caller's connection was lost (close code {closed.code})")

    async def _cancel_when_dead(self, reading: trio.CancelScope) -> None:
        """A connection that died without closing would otherwise hold a provider session open."""
        await wait_until_dead(self._socket, ping_after=_PING_AFTER, pong_timeout=SILENCE_TIMEOUT - _PING_AFTER)
        self._failure = TransportError(f"nothing came from the caller for {SILENCE_TIMEOUT:g} s, not even a pong")
        reading.cancel()
