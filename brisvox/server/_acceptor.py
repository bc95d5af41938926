"""Accepting connections and reading their requests, so that none can hold up or bring down another."""

import errno
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from brisvox.net._http import HttpResponse, Refused, Request, encode_response, read_request, send_last
from brisvox.server._handshakes import HandshakeLimiter

logger = logging.getLogger(__name__)

Handle = Callable[[trio.SocketStream, str], Awaitable[None]]
Route = Callable[[Request, trio.SocketStream], Awaitable[HttpResponse | None]]
"""Returns the response, or None if it has used the stream itself. May raise ``Refused`` before it has."""

_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_ACCEPTS_PER_ROUND = 16
_PAUSE = 0.05


class Acceptor:
    """Accepts connections, and serves each in a task of its own.

    ``max_handshakes`` and ``timeout`` bound the connections that are not yet calls. ``should_defer`` returns true while
    another process that shares the listener should get the first chance at a new connection.
    """

    def __init__(
        self,
        max_handshakes: int,
        timeout: float,
        on_refusal: Callable[[Refused], None],
        should_defer: Callable[[], bool] = lambda: False,
    ) -> None:
        self.handshakes = HandshakeLimiter(max_handshakes, timeout)
        self._on_refusal = on_refusal
        self._should_defer = should_defer

    async def serve_http(self, listener: socket.socket, route: Route) -> None:
        """Answer one HTTP request on each connection, until cancelled."""
        await self.serve(listener, partial(self._exchange, route))

    async def serve(self, listener: socket.socket, handle: Handle) -> None:
        """Give each connection and its address to ``handle``, and close it afterwards, until cancelled."""
        listener.setblocking(False)
        async with trio.open_nursery() as nursery:
            while True:
                await trio.lowlevel.wait_readable(listener)
                if self._should_defer():
                    await trio.sleep(_PAUSE)
                for connection, address in await self._accept(listener):
                    nursery.start_soon(self._run, handle, connection, address)

    async def _accept(self, listener: socket.socket) -> list[tuple[socket.socket, str]]:
        accepted = []
        try:
            for _ in range(_ACCEPTS_PER_ROUND):
                connection, address = listener.accept()
                accepted.append((connection, address[0]))
        except OSError as error:
            # Only a lack of descriptors or memory matters. Other errors mean an empty queue or a client that has left.
            if error.errno in _EXHAUSTED and not accepted:
                self._on_refusal(Refused(503, "exhausted", f"cannot accept connections: {error.strerror}"))
                self.handshakes.evict_one()
                await trio.sleep(_PAUSE)
        return accepted

    async def _run(self, handle: Handle, connection: socket.socket, address: str) -> None:
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(connection))
        try:
            await handle(stream, address)
        except trio.BrokenResourceError:
            pass
        except Refused as refusal:
            self._on_refusal(refusal)
        except Exception:
            logger.exception("a connection failed")
        finally:
            await trio.aclose_forcefully(stream)

    async def _exchange(self, route: Route, stream: trio.SocketStream, address: str) -> None:
        request = None
        try:
            with self.handshakes.slot(address):
                request = await read_request(stream)
            response = await route(request, stream)
        except Refused as refusal:
            self._on_refusal(refusal)
            response = refusal.response
            if refusal.kind in ("slow", "crowded"):
                # This connection has lost its slot, and needs no other: a short reply fits the empty send buffer.
                await stream.send_all(encode_response(response))
                return
        if response is not None:
            head_only = request is not None and request.method == "HEAD"
            with suppress(Refused), self.handshakes.slot(address):
                await send_last(stream, encode_response(response, head_only=head_only))
