"""The message socket that providers and transports are written against."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NoReturn, Protocol

from brisvox.errors import BrisvoxError

MessageHandler = Callable[[bytes, bool], None]
"""Takes one whole message and whether it is binary. A text message arrives as UTF-8 that may not have been checked."""


class SocketClosed(BrisvoxError):
    """The connection is over.

    ``code`` is the WebSocket close code, or 1006 if the connection broke, stalled or was reset. ``reason`` is the
    peer's own text, which may quote a key, so do not log it.
    """

    def __init__(self, code: int, reason: str = "") -> None:
        # The reason is the peer's text and may quote a key, so it stays out of ours.
        super().__init__(f"the connection closed with code {code}")
        self.code = code
        self.reason = reason


class ConnectFailed(BrisvoxError):
    """No connection was made. ``status`` is the HTTP status of a refused upgrade.

    ``permanent`` marks a failure that a retry would repeat, such as an untrusted certificate. ``retry_after`` is the
    wait that the server asked for, in seconds.
    """

    def __init__(
        self, message: str, *, status: int | None = None, permanent: bool = False, retry_after: float = 0.0
    ) -> None:
        super().__init__(message)
        self.status = status
        self.permanent = permanent
        self.retry_after = retry_after


class MessageSocket(Protocol):
    """An open WebSocket. One task at a time may be in ``receive`` or ``read_into``."""

    @property
    def congested(self) -> bool:
        """The peer is not keeping up. Hold back audio; control messages may still be sent."""

    @property
    def last_heard(self) -> float:
        """Trio's time when anything, a pong included, last arrived."""

    def send(self, *messages: bytes, binary: bool = False) -> None:
        """Send whole messages in order, as text (UTF-8) unless ``binary``. Never blocks and never raises.

        What cannot be written at once joins a backlog. One that grows too large or too old ends the connection,
        which the reader learns. After the end, messages are discarded.
        """

    def ping(self) -> None:
        """Ask for a pong, without waiting for it."""

    async def receive(self) -> tuple[bytes, bool]:
        """The next message and whether it is binary, or raise ``SocketClosed``. Meant for an opening exchange.

        No message is lost if this is cancelled, or between this and ``read_into``.
        """

    async def read_into(self, handler: MessageHandler) -> NoReturn:
        """Give each message to ``handler`` and drain the backlog, until cancelled.

        Raises ``SocketClosed``, or what ``handler`` raised; never an exception group. The handler may run in another
        task, outside this one's context variables, but never after this call has ended.
        """

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        """Close within a second, even when cancelled or when the peer does not answer. Repeating it is harmless."""


Dialer = Callable[[str, Mapping[str, str]], AbstractAsyncContextManager[MessageSocket]]
"""Connects to a URL with extra headers, or raises ``ConnectFailed``. Leaving the block closes the socket."""
