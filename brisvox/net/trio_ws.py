"""Dialling and serving through trio-websocket, with the library's reader task kept from harming anything else."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import NoReturn

import trio
from trio_websocket import ConnectionClosed, WebSocketConnection, WebSocketRequest, WebSocketServer
from websockets.headers import build_host
from websockets.uri import WebSocketURI
from wsproto import ConnectionType, WSConnection

from brisvox._tasks import open_plain_nursery
from brisvox.net._base import CLOSE_TIMEOUT
from brisvox.net._dial import MAX_MESSAGE, OPEN_TIMEOUT, check_request, connecting, not_upgraded
from brisvox.net._socket import ConnectFailed, MessageSocket
from brisvox.net._tls import load_tls_context
from brisvox.net._trio_socket import TrioWebSocket, guard

__all__ = ["TrioWebSocket", "open_trio_websocket", "serve_trio_websocket"]

_READ_SIZE = 16 * 1024


@asynccontextmanager
async def open_trio_websocket(
    url: str, headers: Mapping[str, str], *, ssl_context: ssl.SSLContext | None = None, max_message: int = MAX_MESSAGE
) -> AsyncIterator[MessageSocket]:
    """A ``Dialer`` through trio-websocket.

    Its arguments, errors and closing are those of ``brisvox.net.open_websocket``. It takes several times the CPU.
    """
    uri = check_request(url, headers)
    context = ssl_context or await load_tls_context() if uri.secure else None
    async with open_plain_nursery() as nursery, AsyncExitStack() as cleanup:
        async with connecting(uri) as tcp:
            stream: trio.abc.Stream = tcp
            if context is not None:
                stream = trio.SSLStream(tcp, context, server_hostname=uri.host, https_compatible=True)
                await stream.do_handshake()
            connection = WebSocketConnection(
                stream,
                WSConnection(ConnectionType.CLIENT),
                host=build_host(uri.host, uri.port, uri.secure),
                path=uri.resource_name,
                client_extra_headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                max_message_size=max_message,
                receive_buffer_size=_READ_SIZE,
            )
            reader = _Reader(connection, nursery)
            cleanup.push_async_callback(reader.aclose)
            with reader.alive:
                await connection._open_handshake.wait()
            if not connection._open_handshake.is_set():
                raise _refusal(uri, connection)
        socket = TrioWebSocket(connection)
        cleanup.push_async_callback(socket.aclose)
        yield socket


def _refusal(uri: WebSocketURI, connection: WebSocketConnection) -> ConnectFailed:
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in connection._reject_headers]
    return not_upgraded(uri, connection._reject_status or None, headers)


async def serve_trio_websocket(
    handler: Callable[[WebSocketRequest], Awaitable[None]],
    host: str,
    port: int,
    *,
    ssl_context: ssl.SSLContext | None = None,
    max_message: int = MAX_MESSAGE,
    task_status: trio.TaskStatus[WebSocketServer] = trio.TASK_STATUS_IGNORED,
) -> NoReturn:
    """Like ``trio_websocket.serve_websocket``, but nothing that a peer does can end more than its own connection.

    It starts with the library's server object, which has the ``port``. When ``handler`` returns, its connection is
    closed within a second. Its exceptions, other than ``ConnectionClosed``, end the server.
    """
    listeners: list[trio.SocketListener] | list[trio.SSLListener[trio.SocketStream]]
    if ssl_context is None:
        listeners = await trio.open_tcp_listeners(port, host=host)
    else:
        listeners = await trio.open_ssl_over_tcp_listeners(port, ssl_context, host=host, https_compatible=True)
    await _GuardedServer(handler, listeners, max_message_size=max_message).run(task_status=task_status)


class _GuardedServer(WebSocketServer):
    async def _handle_connection(self, stream: trio.abc.Stream) -> None:
        connection = WebSocketConnection(
            stream,
            WSConnection(ConnectionType.SERVER),
            max_message_size=self._max_message_size,
            receive_buffer_size=_READ_SIZE,
        )
        async with open_plain_nursery() as nursery, aclosing(_Reader(connection, nursery)) as reader:
            with reader.alive, trio.move_on_after(OPEN_TIMEOUT) as waiting:
                request = await connection._get_request()
            if reader.alive.cancelled_caught or waiting.cancelled_caught:
                return
            try:
                with suppress(ConnectionClosed):
                    await self._handler(request)
            finally:
                with trio.move_on_after(CLOSE_TIMEOUT, shield=True):
                    await connection.aclose()


class _Reader:
    """Runs the library's reader task until closed. Cancellation does not stop it: a closing handshake needs it."""

    def __init__(self, connection: WebSocketConnection, nursery: trio.Nursery) -> None:
        self.alive = trio.CancelScope()  # for a wait that only the reader can end
        self._connection = connection
        self._running = trio.CancelScope(shield=True)
        guard(connection)
        nursery.start_soon(self._run)

    async def _run(self) -> None:
        with self._running:
            try:
                await self._connection._reader_task()
            except Exception:  # noqa: BLE001 - a refusal or a peer's nonsense; readers see the connection break
                await trio.aclose_forcefully(self._connection._stream)
        self.alive.cancel()

    async def aclose(self) -> None:
        self._running.cancel()
        with trio.CancelScope(shield=True):
            await trio.aclose_forcefully(self._connection._stream)
