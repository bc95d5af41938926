"""A transport with its far end, joined in memory or over loopback."""

from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

import trio
import trio.testing

from brisvox import TransportError
from brisvox._tasks import open_plain_nursery
from brisvox.net._memory import socket_pair
from brisvox.net._socket import SocketClosed
from brisvox.net._websocket import accept_websocket, open_websocket
from brisvox.net.trio_ws import open_trio_websocket, serve_trio_websocket
from tests.transports.dialects import AudioSocket


async def until(condition, within=20):
    with trio.fail_after(within):
        while not condition():  # noqa: ASYNC110 - the conditions are arbitrary
            await trio.sleep(0.005)


class FrameSocket:
    """Gives Asterisk's end of a stream the shape of a message socket."""

    def __init__(self, stream, nursery):
        self.stream = stream
        self._put, self._take = trio.open_memory_channel(float("inf"))
        nursery.start_soon(self._write)

    def send(self, message, binary):
        self._put.send_nowait(message)

    async def _write(self):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for message in self._take:
                await self.stream.send_all(message)

    async def read_into(self, handler):
        buffer = b""
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in self.stream:
                buffer += data
                while len(buffer) >= (size := 3 + int.from_bytes(buffer[1:3])):
                    handler(buffer[:size], True)
                    buffer = buffer[size:]
        raise SocketClosed(1000)

    async def aclose(self, code=1000):
        await self.stream.aclose()


class FarEnd:
    def __init__(self, dialect, socket):
        self.dialect, self.socket = dialect, socket
        self.received = []
        self.closed = None
        self.on_receive = lambda kind, value: None

    def send(self, *messages):
        for data, binary in messages:
            self.socket.send(data, binary=binary)

    def got(self, wanted):
        return [value for kind, value in self.received if kind == wanted]

    async def hang_up(self):
        if goodbye := self.dialect.goodbye():
            self.send(goodbye)
        else:
            await self.socket.aclose()

    async def read(self):
        def receive(data, binary):
            self.received.append(self.dialect.understand(data, binary))
            self.on_receive(*self.received[-1])

        try:
            await self.socket.read_into(receive)
        except SocketClosed as closed:
            self.closed = closed


class Listener:
    def __init__(self):
        self.heard, self.marks, self.digits, self.texts = bytearray(), [], [], []
        self.audio, self.mark = self.heard.extend, self.marks.append
        self.digit, self.text = self.digits.append, self.texts.append


class RunningTransport(Listener):
    """A running transport. ``outcome`` becomes "left" or the ``TransportError``."""

    def __init__(self, transport, far):
        super().__init__()
        self.transport, self.far, self.outcome = transport, far, None

    async def run(self):
        try:
            await self.transport.run(self)
            self.outcome = "left"
        except TransportError as error:
            self.outcome = error

    async def ended(self):
        await until(lambda: self.outcome, within=60)
        return self.outcome


@asynccontextmanager
async def _in_memory(dialect, nursery):
    if isinstance(dialect, AudioSocket):
        near, far = trio.testing.lockstep_stream_pair()
        yield near, FrameSocket(far, nursery)
    else:
        yield socket_pair()


@asynccontextmanager
async def _over_tcp(dialect, nursery):
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    far = await trio.testing.open_stream_to_socket_listener(listener)
    async with listener, far, await listener.accept() as near:
        yield near, FrameSocket(far, nursery)


@asynccontextmanager
async def _over_our_driver(dialect, nursery):
    put, take = trio.open_memory_channel(1)

    async def answer():
        stream = await listener.accept()
        put.send_nowait(await accept_websocket(stream, await stream.receive_some(), max_message=1 << 20))

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    nursery.start_soon(answer)
    url = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"
    async with listener, open_trio_websocket(url, {}) as far, aclosing(await take.receive()) as near:
        yield near, far


@asynccontextmanager
async def _over_trio_websocket(dialect, nursery):
    put, take = trio.open_memory_channel(1)

    async def answer(request):
        put.send_nowait(await request.accept())
        await trio.sleep_forever()

    server = await nursery.start(partial(serve_trio_websocket, answer, "127.0.0.1", 0))
    async with open_websocket(f"ws://127.0.0.1:{server.port}", {}) as far:
        yield await take.receive(), far


_WIRES = {"memory": _in_memory, "tcp": _over_tcp, "driver": _over_our_driver, "trio-websocket": _over_trio_websocket}


@asynccontextmanager
async def connect(dialect, wire="memory", *, reading=True):
    """A connection that nothing has been sent on, and its far end."""
    async with open_plain_nursery() as nursery:
        async with _WIRES[wire](dialect, nursery) as (near, socket):
            far = FarEnd(dialect, socket)
            if reading:
                nursery.start_soon(far.read)
            yield near, far
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def answered(dialect, wire="memory", *, reading=True, **options):
    async with connect(dialect, wire, reading=reading) as (near, far):
        far.send(*dialect.opening())
        async with aclosing(await dialect.transport.accept(near, **options)) as transport:
            yield transport, far


@asynccontextmanager
async def running(dialect, wire="memory", **options):
    async with answered(dialect, wire, **options) as (transport, far), open_plain_nursery() as nursery:
        ends = RunningTransport(transport, far)
        nursery.start_soon(ends.run)
        yield ends
        nursery.cancel_scope.cancel()
