"""The default WebSocket: opening handshakes, after which a ``DrivenSocket`` takes over."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import trio
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidHandshake, SecurityError
from websockets.http11 import Request, Response
from websockets.protocol import CLIENT, SERVER
from websockets.server import ServerProtocol
from websockets.streams import StreamReader
from websockets.uri import WebSocketURI

from brisvox.net._base import CLOSE_TIMEOUT
from brisvox.net._dial import MAX_MESSAGE, check_request, connecting, not_upgraded, read_response
from brisvox.net._driver import SILENT, DrivenSocket
from brisvox.net._socket import ConnectFailed, MessageSocket
from brisvox.net._tls import Tls, load_tls_context


@asynccontextmanager
async def open_websocket(
    url: str, headers: Mapping[str, str], *, ssl_context: ssl.SSLContext | None = None, max_message: int = MAX_MESSAGE
) -> AsyncIterator[MessageSocket]:
    """Connect to a ``ws://`` or ``wss://`` URL with extra ``headers``. This is the default ``Dialer``.

    Use it as ``async with open_websocket(url, {}) as socket``. Leaving the block closes the socket within a second,
    even when cancelled. Raises ``ConnectFailed`` if the URL or a header is malformed, the server refuses, or 30 s pass.

    A ``wss`` server is verified with ``ssl_context``: by default against the system's authorities, or ``SSL_CERT_FILE``
    and ``SSL_CERT_DIR``. It is reached through ``HTTPS_PROXY`` unless ``NO_PROXY`` names it. A message of more than
    ``max_message`` bytes (default 16 MiB) closes the connection with 1009. Nothing is compressed.
    """
    uri = check_request(url, headers)
    tls = Tls(ssl_context or await load_tls_context(), uri.host) if uri.secure else None
    async with connecting(uri) as stream:
        if tls is not None:
            await tls.handshake(stream)
        early = await _upgrade(stream, tls, uri, headers)
        socket = DrivenSocket(stream, CLIENT, max_message=max_message, early=early, tls=tls)
    try:
        yield socket
    finally:
        await socket.aclose()


async def accept_websocket(stream: trio.SocketStream, head: bytes, *, max_message: int) -> MessageSocket:
    """Answer an upgrade request. ``head`` is all that was read from ``stream``, and holds the whole request.

    The result owns the socket, and must be closed. On any failure the socket is closed here; a bad handshake is
    first answered, and raises ``ConnectFailed``.
    """
    try:
        response, early = _respond(head)
        with trio.move_on_after(CLOSE_TIMEOUT), suppress(trio.BrokenResourceError):
            await stream.send_all(response.serialize())
            if response.status_code == 101:
                return DrivenSocket(stream, SERVER, max_message=max_message, early=early)
        if response.status_code == 101:
            raise ConnectFailed("the peer left during the WebSocket handshake")
        raise ConnectFailed("the request was not a valid WebSocket handshake", status=response.status_code)
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise


def _respond(head: bytes) -> tuple[Response, bytes]:
    protocol = ServerProtocol(logger=SILENT)
    reader = StreamReader()
    reader.feed_data(head)
    try:
        next(Request.parse(reader.read_line))
    except StopIteration as parsed:
        return protocol.accept(parsed.value), bytes(reader.buffer)
    except (ValueError, EOFError, NotImplementedError, SecurityError):
        pass
    return protocol.reject(400, "This is not a WebSocket handshake.\n"), b""


async def _upgrade(stream: trio.SocketStream, tls: Tls | None, uri: WebSocketURI, headers: Mapping[str, str]) -> bytes:
    """Shake hands, and return what came behind the response."""

    async def receive() -> bytes:
        while data := bytes(await stream.receive_some(4096)):
            if tls is None:
                return data
            if (text := tls.decrypt(data)) or tls.ended:
                return text
        return b""

    protocol = ClientProtocol(uri, logger=SILENT)
    request = protocol.connect()
    for name, value in headers.items():
        request.headers[name] = value
    await stream.send_all(request.serialize() if tls is None else tls.encrypt(request.serialize()))
    response, early = await read_response(receive)
    if response.status_code != 101:
        raise not_upgraded(uri, response.status_code, response.headers.raw_items())
    try:
        protocol.process_response(response)
    except InvalidHandshake:
        raise not_upgraded(uri) from None
    return early
