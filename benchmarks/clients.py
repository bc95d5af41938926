"""The far end of each transport, lean enough that one core can play hundreds of callers."""

import socket
import struct
import uuid
from contextlib import suppress
from itertools import count
from selectors import EVENT_READ

import msgspec
import pybase64
import trio

from brisvox.audio import MULAW, PCM_8K, PCM_24K
from brisvox.net._poller import watch
from brisvox.net._websocket import open_websocket


class _WebSocketClient:
    """``run`` gives the ``caller`` what the engine sends, until it is cancelled or the connection ends."""

    async def run(self, port: int, caller) -> None:
        self._caller = caller
        self._numbers = count(1)
        address = f"127.0.0.1:{port}"
        async with open_websocket(f"ws://{address}{self._path}", {"Origin": f"http://{address}"}) as self._socket:
            self._tell(self._opening())
            caller.connected()
            await self._socket.read_into(self._receive)

    def _tell(self, message: dict) -> None:
        self._socket.send(msgspec.json.encode(message))


class Twilio(_WebSocketClient):
    format = MULAW
    _path = "/twilio"
    _SID = "MZ" + "0" * 32
    _MEDIA = (
        b'{"event":"media","sequenceNumber":"%d","media":{"track":"inbound","chunk":"%d","timestamp":"%d",'
        b'"payload":"%b"},"streamSid":"' + _SID.encode() + b'"}'
    )

    def _opening(self) -> dict:
        return {"event": "start", "start": {"streamSid": self._SID, "callSid": f"CA{uuid.uuid4().hex}"}}

    def send_audio(self, audio: bytes) -> None:
        number = next(self._numbers)
        self._socket.send(self._MEDIA % (number, number, 20 * number, pybase64.b64encode(audio)))

    def send_mark(self, name: str) -> None:
        self._tell({"event": "mark", "streamSid": self._SID, "mark": {"name": name}})

    def _receive(self, data: bytes, binary: bool) -> None:
        match msgspec.json.decode(data):
            case {"event": "media", "media": {"payload": payload}}:
                self._caller.play(len(pybase64.b64decode(payload)))
            case {"event": "mark", "mark": {"name": name}}:
                self._caller.mark(name)
            case {"event": "clear"}:
                self._caller.clear()


class Telnyx(Twilio):
    _path = "/telnyx"
    _MEDIA = Twilio._MEDIA.replace(b"sequenceNumber", b"sequence_number").replace(b"streamSid", b"stream_id")

    def _opening(self) -> dict:
        return {"event": "start", "start": {"media_format": {"encoding": "PCMU"}}}


class Browser(_WebSocketClient):
    format = PCM_24K
    _path = "/browser"

    def _opening(self) -> dict:
        return {"type": "hello"}

    def send_audio(self, audio: bytes) -> None:
        self._socket.send(audio, binary=True)

    def send_mark(self, name: str) -> None:
        self._tell({"type": "mark", "name": name})

    def _receive(self, data: bytes, binary: bool) -> None:
        match None if binary else msgspec.json.decode(data):
            case None:
                self._caller.play(len(data))
            case {"type": "mark", "name": name}:
                self._caller.mark(name)
            case {"type": "clear"}:
                self._caller.clear()


class AudioSocket:
    format = PCM_8K
    _HEADER = struct.Struct(">BH")
    _UUID = 0x01
    _AUDIO = 0x10

    async def run(self, port: int, caller) -> None:
        self._caller = caller
        self._buffer = bytearray()
        stream = await trio.open_tcp_stream("127.0.0.1", port)
        with socket.socket(fileno=stream.socket.detach()) as self._socket:
            self._socket.send(self._HEADER.pack(self._UUID, 16) + uuid.uuid4().bytes)
            caller.connected()
            await watch(self._socket, EVENT_READ, self._receive)

    def send_audio(self, audio: bytes) -> None:
        with suppress(OSError):  # the call will show as lost or unanswered
            self._socket.sendall(self._HEADER.pack(self._AUDIO, len(audio)) + audio)

    def _receive(self, events: int, now: float) -> None:
        if not (data := self._socket.recv(16384)):
            raise ConnectionResetError
        self._buffer += data
        while len(self._buffer) >= 3 and len(self._buffer) >= (end := 3 + self._HEADER.unpack_from(self._buffer)[1]):
            if self._buffer.count(0, 3, end) < end - 3:  # the engine fills pauses with silence
                self._caller.play(end - 3)
            del self._buffer[:end]


CLIENTS = {"Twilio": Twilio, "Telnyx": Telnyx, "browser": Browser, "AudioSocket": AudioSocket}
