"""Loopback peers for the socket tests."""

import functools
import socket
import ssl
import struct
from contextlib import asynccontextmanager, suppress

import trio
import trustme
from wsproto import ConnectionType, WSConnection, events

from brisvox._tasks import open_plain_nursery
from brisvox.net._adopt import as_socket
from brisvox.net._socket import ConnectFailed, SocketClosed
from brisvox.net._websocket import accept_websocket, open_websocket
from brisvox.net.trio_ws import open_trio_websocket, serve_trio_websocket

HOST = "127.0.0.1"
DIALERS = {"driver": open_websocket, "library": open_trio_websocket}
LIMIT = 4 * 2**20


@functools.cache
def authority():
    return trustme.CA()


@functools.cache
def server_context(name=HOST):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert(name).configure_cert(context)
    return context


@functools.cache
def client_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority().configure_trust(context)
    return context


@asynccontextmanager
async def background():
    """A nursery whose tasks are cancelled when the block ends."""
    async with open_plain_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()


async def until(condition):
    with trio.fail_after(20):
        while not condition():  # noqa: ASYNC110 - there is no event for most of these
            await trio.sleep(0.002)


async def read_head(stream):
    head = b""
    while b"\r\n\r\n" not in head and (data := await stream.receive_some()):
        head += data
    return head


async def listen(nursery, handler, context=None):
    """Serve TCP, or TLS, on a free port."""

    async def connected(stream):
        if context is not None:
            stream = trio.SSLStream(stream, context, server_side=True, https_compatible=True)
        with suppress(trio.BrokenResourceError):
            await handler(stream)

    listeners = await nursery.start(functools.partial(trio.serve_tcp, connected, 0, host=HOST))
    return listeners[0].socket.getsockname()[1]


async def serve(nursery, kind, handler, max_message=LIMIT):
    """Give ``handler`` each ``MessageSocket`` that one of the two implementations accepts. Returns the port."""

    async def run(sock):
        try:
            with suppress(SocketClosed):
                await handler(sock)
        finally:
            await sock.aclose()

    async def by_driver(stream):
        with suppress(ConnectFailed):
            await run(await accept_websocket(stream, await read_head(stream), max_message=max_message))

    async def by_library(request):
        await run(as_socket(await request.accept()))

    if kind == "driver":
        return await listen(nursery, by_driver)
    start = functools.partial(serve_trio_websocket, by_library, HOST, 0, max_message=max_message)
    return (await nursery.start(start)).port


async def echo(sock):
    await sock.read_into(lambda message, binary: sock.send(message, binary=binary))


class Reading:
    """Reads a socket in the background, keeping its messages and how it ended."""

    def __init__(self, nursery, sock):
        self.messages, self.closed = [], None
        nursery.start_soon(self._read, sock)

    async def _read(self, sock):
        try:
            await sock.read_into(lambda message, binary: self.messages.append(message))
        except SocketClosed as closed:
            self.closed = closed

    async def code(self):
        await until(lambda: self.closed)
        return self.closed.code


class RawPeer:
    """The far end, frame by frame. It does nothing unless told to: no reading, no pongs, no answer to a close."""

    def __init__(self, stream, side):
        self.stream, self.ws = stream, WSConnection(side)
        self._parts = []

    @classmethod
    async def accept(cls, stream, then=()):
        peer = cls(stream, ConnectionType.SERVER)
        peer.request = await peer.next()
        await peer.send(events.AcceptConnection(), *then)
        return peer

    @classmethod
    async def connect(cls, port):
        peer = cls(await trio.open_tcp_stream(HOST, port), ConnectionType.CLIENT)
        await peer.send(events.Request(host=HOST, target="/"))
        assert isinstance(await peer.next(), events.AcceptConnection)
        return peer

    def frame(self, *outgoing):
        return b"".join(self.ws.send(event) for event in outgoing)

    async def send(self, *outgoing):
        await self.stream.send_all(self.frame(*outgoing))

    async def next(self):
        """The next event, with a whole message as ``str`` or ``bytes``, and ``None`` at the end of the stream."""
        while True:
            for event in self.ws.events():
                if not isinstance(event, events.Message):
                    return event
                self._parts.append(event.data)
                if event.message_finished:
                    parts, self._parts = self._parts, []
                    return "".join(parts) if isinstance(event, events.TextMessage) else b"".join(parts)
            try:
                data = await self.stream.receive_some()
            except trio.BrokenResourceError:
                return None
            if not data:
                return None
            self.ws.receive_data(data)

    def reset(self):
        sock = getattr(self.stream, "transport_stream", self.stream).socket
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        sock.close()


@asynccontextmanager
async def raw_link(kind, role, max_message=LIMIT):
    """One of our sockets, the ``RawPeer`` at its other end, and a nursery. ``role`` is server, client or tls."""
    ends, arrived = trio.open_memory_channel(1)

    async def keep(end):
        await ends.send(end)
        await trio.sleep_forever()

    async def accept(stream):
        await keep(await RawPeer.accept(stream))

    async with background() as nursery:
        if role == "server":
            peer = await RawPeer.connect(await serve(nursery, kind, keep, max_message))
            async with peer.stream:
                yield await arrived.receive(), peer, nursery
        else:
            port = await listen(nursery, accept, server_context() if role == "tls" else None)
            url = f"{'wss' if role == 'tls' else 'ws'}://{HOST}:{port}"
            async with DIALERS[kind](url, {}, ssl_context=client_context(), max_message=max_message) as sock:
                peer = await arrived.receive()
                yield sock, peer, nursery
                await trio.aclose_forcefully(peer.stream)  # or our close would wait for its answer
