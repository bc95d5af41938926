"""The media stream that Twilio defined and Telnyx follows: JSON messages with G.711 audio in base64."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from html import escape
from typing import TypeVar

import msgspec
import trio
from pybase64 import b64decode, b64encode

from brisvox._types.caller import CallerInfo, checked_number
from brisvox._types.transport import TransportCapabilities, TransportListener
from brisvox.audio import MULAW, AudioFormat
from brisvox.errors import TransportError
from brisvox.net._socket import MessageSocket
from brisvox.transports._rest import Resource
from brisvox.transports._websocket import UNREADABLE, CallerLeft, SocketTransport

T = TypeVar("T")

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WHITESPACE = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


class Media(msgspec.Struct, gc=False):
    payload: str
    track: str = "inbound"
    chunk: str | int = ""


class _Mark(msgspec.Struct, gc=False):
    name: str


class _Dtmf(msgspec.Struct, gc=False):
    digit: str


class _Message(msgspec.Struct, gc=False):
    event: str
    media: Media | None = None
    mark: _Mark | None = None
    dtmf: _Dtmf | None = None


class _Opening(msgspec.Struct):
    event: str


_decode = msgspec.json.Decoder(_Message).decode


def read_start(data: bytes, shape: type[T]) -> T | None:
    """``data`` as ``shape`` if it is the start message, else None."""
    try:
        if msgspec.json.decode(data, type=_Opening).event == "start":
            return msgspec.json.decode(data, type=shape)
    except UNREADABLE:
        raise TransportError("the stream's opening message is malformed: is this the right carrier's URL?") from None
    return None


def stream_markup(attributes: Mapping[str, str], parameters: Mapping[str, str]) -> bytes:
    """The answer to a voice webhook that connects the call to a two-way stream."""
    stream = " ".join(f"{name}={_quoted(value)}" for name, value in attributes.items())
    inner = "".join(f"<Parameter name={_quoted(name)} value={_quoted(value)}/>" for name, value in parameters.items())
    body = f"<Response><Connect><Stream {stream}>{inner}</Stream></Connect></Response>"
    return b'<?xml version="1.0" encoding="UTF-8"?>' + body.encode()


def _quoted(text: str) -> str:
    # XML cannot hold most control characters at all, and reads a bare line break in an attribute as a space.
    return '"' + escape(_NOT_XML.sub("\ufffd", text)).translate(_WHITESPACE) + '"'


class CarrierStream(SocketTransport):
    """``address`` is the JSON member, with its comma, by which outgoing messages name the stream."""

    def __init__(
        self, socket: MessageSocket, caller: CallerInfo, heard: AudioFormat, call: Resource | None, address: bytes = b""
    ) -> None:
        capabilities = TransportCapabilities(input_format=heard, output_format=MULAW, keypad=True, transfer=bool(call))
        super().__init__(socket, capabilities, caller)
        self._call, self._address = call, address
        self._transferring = trio.Lock()
        self._ours = True  # until the caller leaves or is transferred, the phone call is ours to end

    async def run(self, listener: TransportListener) -> None:
        try:
            await super().run(listener)
            self._ours = False
        except TransportError:
            await self._transfer_settled()
            if self._ours:
                raise
        else:
            await self._transfer_settled()

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        messages = []
        if audio:
            messages.append(b'{"event":"media",%b"media":{"payload":"%b"}}' % (self._address, b64encode(audio)))
        if mark is not None:
            messages.append(b'{"event":"mark",%b"mark":{"name":%b}}' % (self._address, msgspec.json.encode(mark)))
        if messages:
            self._socket.send(*messages)

    def clear(self) -> None:
        self._socket.send(b'{%b"event":"clear"}' % self._address)

    async def transfer(self, number: str) -> None:
        if self._call is None:
            raise TransportError("a transfer needs the carrier's credentials: accept the stream with an account")
        checked_number(number)
        async with self._transferring:
            if not self._ours:
                raise TransportError("the call has already ended or been transferred")
            await self._request_transfer(self._call, number)
            self._ours = False

    @abstractmethod
    async def _request_transfer(self, call: Resource, number: str) -> None:
        """Ask the carrier, or raise ``TransportError``."""

    async def _transfer_settled(self) -> None:
        # A transfer ends the stream, possibly before its request is answered. That is not the caller hanging up.
        async with self._transferring:
            pass

    def _receive(self, listener: TransportListener, data: bytes, binary: bool) -> None:
        try:
            message = _decode(data)
            media = message.media
            audio = b64decode(media.payload, None, True) if media else b""
        except UNREADABLE:
            self._inflow.admit(len(data), 0)
            self._inflow.malformed()
            return
        self._inflow.admit(len(data), len(audio))
        if media is None:
            self._signal(listener, message)
        elif media.track == "inbound":
            self._hear(listener, audio, media)

    def _hear(self, listener: TransportListener, audio: bytes, media: Media) -> None:
        if audio:
            listener.audio(audio)

    def _signal(self, listener: TransportListener, message: _Message) -> None:
        if message.mark:
            listener.mark(message.mark.name)
        elif message.dtmf:
            self._press(listener, message.dtmf.digit)
        elif message.event == "stop":
            raise CallerLeft
        elif message.event in ("media", "mark", "dtmf"):
            self._inflow.malformed()
        else:
            self._inflow.counters["carrier_errors" if message.event == "error" else "unknown_messages"] += 1
