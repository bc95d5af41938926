"""Telnyx media streaming, with its hang-up and transfer."""

from collections.abc import Mapping
from functools import partial
from typing import Self

import attrs
import msgspec
import trio

from brisvox._types.caller import CallerInfo
from brisvox._types.transport import TransportListener
from brisvox.audio import ALAW, MULAW
from brisvox.errors import TransportError
from brisvox.net._socket import MessageSocket
from brisvox.transports import _rest as rest
from brisvox.transports._carrier import CarrierStream, Media, read_start, stream_markup
from brisvox.transports._limits import OPENING_TIMEOUT
from brisvox.transports._reorder import Reorder
from brisvox.transports._websocket import Connection, read_opening

API_URL = "https://api.telnyx.com"
_FORMATS = {("PCMU", 8000, 1): MULAW, ("PCMA", 8000, 1): ALAW}
_SHORTEST_CHUNK = MULAW.size(0.02)
_HANG_UP_TIMEOUT = 2.0


@attrs.frozen
class TelnyxAccount:
    """What hanging up and transferring need."""

    api_key: str = attrs.field(repr=False, validator=rest.check_secret)
    api_url: str = attrs.field(default=API_URL, validator=rest.check_api_url)


class _MediaFormat(msgspec.Struct):
    encoding: str
    sample_rate: int = 8000
    channels: int = 1


class _Start(msgspec.Struct):
    media_format: _MediaFormat
    call_control_id: str = ""
    number: str | None = msgspec.field(default=None, name="from")
    to: str | None = None
    custom_parameters: dict[str, str] | None = None


class _StartMessage(msgspec.Struct):
    start: _Start


class TelnyxTransport(CarrierStream):
    """A two-way stream in RTP mode with PCMU towards the caller. The caller's audio may be in either G.711 law."""

    @classmethod
    async def accept(
        cls, connection: Connection, *, account: TelnyxAccount | None = None, within: float = OPENING_TIMEOUT
    ) -> Self:
        """Wait ``within`` seconds for the stream to start, or close ``connection`` and raise ``TransportError``.

        Authenticate the upgrade request first: nothing here does.
        """
        return await read_opening(connection, partial(cls._begin, account), within)

    @classmethod
    def _begin(cls, account: TelnyxAccount | None, socket: MessageSocket, data: bytes) -> Self | None:
        message = read_start(data, _StartMessage)
        return cls(socket, message.start, account) if message else None

    def __init__(self, socket: MessageSocket, start: _Start, account: TelnyxAccount | None) -> None:
        offered = start.media_format
        heard = _FORMATS.get((offered.encoding.upper(), offered.sample_rate, offered.channels))
        if heard is None:
            raise TransportError("the stream is not mono G.711 at 8000 Hz: allow only PCMU and PCMA on the connection")
        caller = CallerInfo(
            transport="telnyx",
            number=start.number or "",
            dialled=start.to or "",
            carrier_call_id=start.call_control_id,
            parameters=start.custom_parameters or {},
        )
        super().__init__(socket, caller, heard, _call_resource(account, start) if account else None)
        self._reorder = Reorder(self._inflow.counters)
        self._short = b""

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        # Telnyx refuses a chunk under 20 ms. One waits for more, unless a mark says that it must play now.
        audio, self._short = self._short + audio, b""
        if mark is None and len(audio) < _SHORTEST_CHUNK:
            self._short = audio
        else:
            super().send_audio(audio and audio.ljust(_SHORTEST_CHUNK, MULAW.silence(1)), mark)

    def clear(self) -> None:
        self._short = b""
        super().clear()

    async def aclose(self) -> None:
        # Closing the socket is not documented to end the phone call.
        call, self._ours = self._call if self._ours else None, False
        with trio.CancelScope(shield=True):
            await super().aclose()
            try:
                if call:
                    await call.post("/actions/hangup", b"{}", within=_HANG_UP_TIMEOUT)
            except TransportError:
                self._inflow.counters["unconfirmed_hang_ups"] += 1

    async def _request_transfer(self, call: rest.Resource, number: str) -> None:
        await call.post("/actions/transfer", msgspec.json.encode({"to": number}))

    def _hear(self, listener: TransportListener, audio: bytes, media: Media) -> None:
        try:
            audio = self._reorder.push(int(media.chunk), audio)
        except ValueError:
            self._inflow.counters["unnumbered_chunks"] += 1
        super()._hear(listener, audio, media)


def _call_resource(account: TelnyxAccount, start: _Start) -> rest.Resource:
    return rest.Resource(
        url=f"{account.api_url.rstrip('/')}/v2/calls/{rest.path_segment(start.call_control_id, 'call_control_id')}",
        authorization=f"Bearer {account.api_key}",
        content_type="application/json",
    )


def stream_texml(url: str, parameters: Mapping[str, str]) -> bytes:
    """TeXML that connects a call to ``url``."""
    # Left to its defaults, Telnyx would expect MP3 from us and reconnect to a call that is over.
    options = {"bidirectionalMode": "rtp", "bidirectionalCodec": "PCMU", "enableReconnect": "false"}
    return stream_markup({"url": url, **options}, parameters)
