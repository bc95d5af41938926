"""The media stream that Twilio defined and Telnyx follows: JSON messages with G.711 audio in base64."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Self, TypeVar

import msgspec
import trio
from pybase64 import b64encode

from brisvox._types.caller import CallerInfo, checked_target
from brisvox._types.dialling import MAX_RING, MIN_RING
from brisvox._types.transport import RING_TIMEOUT, TransportCapabilities, TransportListener
from brisvox.audio import MULAW, AudioFormat
from brisvox.errors import TransportError
from brisvox.net._socket import MessageSocket
from brisvox.transports._callbacks import ENDED, STREAM_TIMEOUT, CallbackAddress, Callbacks
from brisvox.transports._reorder import ReorderBuffer
from brisvox.transports._rest import Resource
from brisvox.transports._websocket import UNREADABLE, CallerLeft, SocketTransport

T = TypeVar("T")

DIRECTION = "brisvox_direction"
"""A stream parameter of ours, since nothing else in a stream says who placed the call."""

PICKED_UP = ("in-progress", "answered", "completed")
"""The statuses of a transfer's target once somebody has answered."""

_MOST_AT_ONCE = 1600  # bytes, which is 200 ms
_RING_MARGIN = 7.0  # Twilio may ring 5 s longer than it was asked to


class _Media(msgspec.Struct, gc=False):
    payload: bytes
    track: str = "inbound"
    chunk: str | int = ""


class _Mark(msgspec.Struct, gc=False):
    name: str


class _Dtmf(msgspec.Struct, gc=False):
    digit: str


class _Message(msgspec.Struct, gc=False):
    event: str
    media: _Media | None = None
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


def caller_info(transport: str, call_id: str, from_: str, to: str, parameters: Mapping[str, str]) -> CallerInfo:
    outbound = parameters.get(DIRECTION) == "outbound"
    return CallerInfo(
        transport=transport,
        number=to if outbound else from_,
        dialled=from_ if outbound else to,
        direction="outbound" if outbound else "inbound",
        carrier_call_id=call_id,
        parameters={name: value for name, value in parameters.items() if name != DIRECTION},
    )


def carrier_capabilities(input_format: AudioFormat, *, transfer: bool, returns: bool) -> TransportCapabilities:
    return TransportCapabilities(
        input_format=input_format,
        output_format=MULAW,
        keypad=True,
        transfer=transfer,
        sip_transfer=transfer,
        transfer_returns=transfer and returns,
    )


class CarrierStream(SocketTransport):
    """What the carriers' transports share.

    ``call`` is the phone call in the carrier's API, if we have credentials for it. ``stream_field`` is the JSON member,
    with its comma, by which outgoing messages name the stream.
    """

    __slots__ = (
        "_address", "_audio", "_call", "_owns_call", "_reorder", "_stream_field", "_target_wait", "_transferring",
        "released",
    )  # fmt: skip

    def __init__(
        self,
        socket: MessageSocket,
        caller: CallerInfo,
        input_format: AudioFormat,
        call: Resource | None,
        stream_field: bytes = b"",
    ) -> None:
        super().__init__(socket, carrier_capabilities(input_format, transfer=bool(call), returns=False), caller)
        self.released = trio.Event()
        """Set when nothing needs this stream's connection any more."""
        self._audio = b""  # of the messages that are being read
        self._reorder: ReorderBuffer | None = None  # where frames may come out of order
        self._call = call
        self._stream_field = stream_field
        self._address: CallbackAddress | None = None
        self._transferring = trio.Lock()
        self._target_wait = trio.CancelScope()
        self._owns_call = True  # we must end the phone call, unless the caller leaves or is transferred

    def call_back_at(self, address: CallbackAddress) -> None:
        """For the server, before the call starts: say where the carrier can report on a transfer."""
        self._address = address
        now = self.capabilities
        self.capabilities = carrier_capabilities(now.input_format, transfer=now.transfer, returns=address.reaches_us)

    async def run(self, listener: TransportListener) -> None:
        """Deliver what the caller sends until they hang up. A lost connection or a limit is a ``TransportError``."""
        socket = None
        while socket is not self._socket:  # a transfer that nobody answers brings a new one
            socket = self._socket
            self._failure = None
            try:
                await super().run(listener)
            except TransportError:
                await self._transfer_settled()
                if self._owns_call and socket is self._socket:
                    raise
            else:
                self._owns_call &= socket is not self._socket
                await self._transfer_settled()

    async def aclose(self) -> None:
        """Close the stream within a second, even when cancelled. Never raises, and is harmless to repeat."""
        self._target_wait.cancel()
        await super().aclose()
        self.released.set()

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        """Send mu-law audio, then ``mark``, which the carrier echoes when playback reaches it. Never blocks."""
        messages = []
        if audio:
            messages.append(b'{"event":"media",%b"media":{"payload":"%b"}}' % (self._stream_field, b64encode(audio)))
        if mark is not None:
            messages.append(b'{"event":"mark",%b"mark":{"name":%b}}' % (self._stream_field, msgspec.json.encode(mark)))
        if messages:
            self._socket.send(*messages)

    def clear(self) -> None:
        """Drop the audio that the carrier has not played."""
        self._socket.send(b'{%b"event":"clear"}' % self._stream_field)

    async def transfer(self, number: str, *, timeout: float = RING_TIMEOUT) -> None:  # noqa: ASYNC109
        """Ask the carrier to send the caller to a number or a ``sip:`` address, which rings for ``timeout`` seconds.

        The request has 10 s, and is never retried. With ``transfer_returns`` this then waits for the target to answer.

        Raises ``ConfigError`` unless a number is in E.164 form, such as +15550100. Raises ``TransportError`` without
        an account, if the request fails, or if nobody answers; the call then goes on. After a request that has timed
        out or was cancelled, the carrier may still act on it.
        """
        if self._call is None:
            raise TransportError("a transfer needs the carrier's credentials: accept the stream with an account")
        checked_target(number)
        ring = round(min(MAX_RING, max(MIN_RING, timeout)))
        async with self._transferring:
            if not self._owns_call:
                raise TransportError("the call has already ended or been transferred")
            with self._address.expect() if self._address else nullcontext() as callbacks:
                await self._request_transfer(self._call, number, ring, callbacks)
                self._owns_call = False
                if callbacks and self.capabilities.transfer_returns:
                    await self._await_target(callbacks, ring)

    @abstractmethod
    async def _request_transfer(self, call: Resource, target: str, ring: int, callbacks: Callbacks | None) -> None:
        """Ask the carrier, or raise ``TransportError``."""

    async def _await_target(self, callbacks: Callbacks, ring: int) -> None:
        missed = None
        with trio.move_on_after(0 if self._closed else ring + _RING_MARGIN) as self._target_wait:
            while isinstance(news := await callbacks.receive(), Mapping):
                # The target's own callbacks have only CallStatus. In the Dial's action, that is the caller's.
                status = news.get("DialCallStatus") or news.get("CallStatus")
                if status in PICKED_UP:
                    return
                if "DialCallStatus" in news and news.get("CallStatus") in ENDED:
                    raise TransportError("the caller hung up before the transfer was answered")
                if status in ENDED and missed is None:
                    missed = status
                    self._target_wait.deadline = trio.current_time() + STREAM_TIMEOUT
            assert isinstance(news, type(self))
            await self._continue_on(news)
            raise TransportError(f"nobody answered the transfer ({missed or 'no-answer'})")
        if self._closed:
            raise TransportError("the call was ended before the transfer was answered")
        if missed:
            raise TransportError(f"nobody answered the transfer ({missed}), and the caller did not come back")
        self._meter.counters["unconfirmed_transfers"] += 1  # as when the callbacks go to another server

    async def _continue_on(self, stream: Self) -> None:
        """Take over the connection of a new stream of the same phone call."""
        old_socket = self._socket
        self.released.set()
        self.released = stream.released
        self._socket = stream._socket
        self._stream_field = stream._stream_field
        self._owns_call = True
        stream.on_goodbye_request(self.request_goodbye)
        await old_socket.aclose()
        if self._closed:
            await self.aclose()

    async def _transfer_settled(self) -> None:
        # A transfer ends the stream, possibly before its request is answered. That is not the caller hanging up.
        async with self._transferring:
            pass

    def _receive(self, listener: TransportListener, data: bytes, binary: bool) -> None:
        """Frames that arrive together are passed on together. So a loop that falls behind has less to do for each."""
        try:
            message = _decode(data)
        except UNREADABLE:
            self._meter.admit(len(data), 0)
            self._meter.malformed()
            self._deliver_audio(listener)
            return
        media = message.media
        if media is None:
            self._meter.admit(len(data), 0)
            if not (message.mark and self._unread):  # a mark is about the agent's audio, so it may overtake this
                self._deliver_audio(listener)
            self._deliver_control(listener, message)
            return
        self._meter.admit(len(data), len(media.payload))
        audio = self._audio
        if media.track == "inbound":
            audio += media.payload if self._reorder is None else self._in_order(self._reorder, media)
        if self._unread and len(audio) < _MOST_AT_ONCE:
            self._audio = audio
        elif audio:
            self._audio = b""
            listener.audio(audio)

    def _in_order(self, reorder: ReorderBuffer, media: _Media) -> bytes:
        """The audio that this frame lets go on."""
        try:
            return reorder.push(int(media.chunk), media.payload)
        except ValueError:
            self._meter.counters["unnumbered_chunks"] += 1
            return media.payload

    def _deliver_audio(self, listener: TransportListener) -> None:
        if audio := self._audio:
            self._audio = b""
            listener.audio(audio)

    def _deliver_control(self, listener: TransportListener, message: _Message) -> None:
        if message.mark:
            listener.mark(message.mark.name)
        elif message.dtmf:
            self._deliver_digit(listener, message.dtmf.digit)
        elif message.event == "stop":
            raise CallerLeft
        elif message.event in ("media", "mark", "dtmf"):
            self._meter.malformed()
        else:
            self._meter.counters["carrier_errors" if message.event == "error" else "unknown_messages"] += 1
