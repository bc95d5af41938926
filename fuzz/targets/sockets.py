"""The WebSocket driver on a socket pair, and a client's opening handshake in memory."""

import re
from contextlib import aclosing, suppress

import trio
import trio.testing
from websockets.frames import BINARY, CLOSE, CONT, PING, PONG, TEXT, Opcode
from websockets.protocol import CLIENT, SERVER, Side
from websockets.uri import parse_uri
from websockets.utils import accept_key
from wsproto.frame_protocol import FrameProtocol

from brisvox._tasks import open_plain_nursery
from brisvox.net._driver import DrivenSocket
from brisvox.net._socket import ConnectFailed, SocketClosed
from brisvox.net._websocket import _upgrade
from fuzz.targets import Target, on_mock_clock

_MAX_MESSAGE = 300


def frame(opcode: Opcode, payload: bytes, *, fin: bool = True, masked: bool = True) -> bytes:
    """The mask is zero, so that a mutation of the payload means what it seems to."""
    size, rest = (len(payload), b"") if len(payload) < 126 else (126, len(payload).to_bytes(2))
    return bytes([fin << 7 | opcode, masked << 7 | size]) + rest + bytes(4 * masked) + payload


async def _drive(data: bytes) -> list[tuple[bytes, bool]]:
    """The first byte chooses our side and how the rest is cut, which must not change what is received."""
    choice, wire = int.from_bytes(data[:1]), data[1:]
    side, step = CLIENT if choice & 1 else SERVER, max(choice >> 1, len(wire) // 16, 1)
    whole = await _receive(side, wire, [])
    assert whole == await _receive(side, b"", [wire[at : at + step] for at in range(0, len(wire), step)])
    assert all(len(message) <= _MAX_MESSAGE for message, _ in whole)
    return whole


async def _receive(side: Side, early: bytes, pieces: list[bytes]) -> list[tuple[bytes, bool]]:
    near, far = map(trio.SocketStream, trio.socket.socketpair())
    near.setsockopt(trio.socket.SOL_SOCKET, trio.socket.SO_SNDBUF, 4096)  # so that the echoes make a backlog
    socket, received = DrivenSocket(near, side, max_message=_MAX_MESSAGE, early=early), []

    def echo(message: bytes, binary: bool) -> None:
        received.append((message, binary))
        socket.send(message * 60, binary=True)

    async with far, open_plain_nursery() as nursery, aclosing(socket):
        nursery.start_soon(_send, far, pieces)
        nursery.start_soon(_check_replies, far, side)
        with suppress(SocketClosed):
            await socket.read_into(echo)
    return received


async def _send(stream: trio.SocketStream, pieces: list[bytes]) -> None:
    with suppress(trio.BrokenResourceError):
        for piece in pieces:
            await stream.send_all(piece)
            await trio.sleep(0.001)
        await trio.sleep(0.1)
        await stream.send_eof()


async def _check_replies(stream: trio.SocketStream, our_side: Side) -> None:
    """Read slowly, with another library, which raises if we break a frame."""
    parser = FrameProtocol(client=our_side is SERVER, extensions=[])
    with suppress(trio.BrokenResourceError):
        async for data in stream:
            parser.receive_bytes(bytes(data))
            list(parser.received_frames())
            await trio.sleep(0.005)


def _conversation(*, masked: bool) -> bytes:
    frames = [(TEXT, b"hi", True), (BINARY, b"a", False), (PING, b"?", True), (CONT, bytes(200), True)]
    frames += [(PING, b"", True), (PONG, b"", True), (CLOSE, b"\x03\xe8bye", True)]
    return b"".join(frame(opcode, payload, fin=fin, masked=masked) for opcode, payload, fin in frames)


async def _shake_hands(data: bytes) -> bytes:
    """The input is the server's response. What came behind it is returned."""
    near, far = trio.testing.memory_stream_pair()

    async def respond() -> None:
        key = re.findall(r"Sec-WebSocket-Key: (\S+)", (await far.receive_some()).decode())[0]
        await far.send_all(data.replace(b"$ACCEPT", accept_key(key).encode()))
        await far.send_eof()

    async with open_plain_nursery() as nursery:
        nursery.start_soon(respond)
        with suppress(ConnectFailed, ConnectionError):  # the dialer turns the second into the first
            return await _upgrade(near, None, parse_uri("ws://service.invalid"), {})  # type: ignore[arg-type]
    return b""


_UPGRADED = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: $ACCEPT\r\n"
_RESPONSES = [
    _UPGRADED + b"\r\n\x81\x02hi",
    _UPGRADED + b'Sec-WebSocket-Extensions: permessage-deflate; a="1"\r\nSec-WebSocket-Protocol: chat\r\n\r\n',
    b"HTTP/1.1 401 No\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n{}",
]

driver = Target(
    on_mock_clock(_drive),
    [b"\x08" + _conversation(masked=True), b"\x09" + _conversation(masked=False)],
    ["net/_driver"],
)
handshake = Target(on_mock_clock(_shake_hands), _RESPONSES, ["net/_websocket"])
