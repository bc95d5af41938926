"""Telnyx media streaming, with Telnyx's webhook signatures and its REST API."""

from collections.abc import Mapping
from functools import partial
from typing import Self

import attrs
import msgspec
import trio

from brisvox._types.transport import SOUND_MARK
from brisvox.audio import ALAW, MULAW
from brisvox.errors import TransportError
from brisvox.net._socket import MessageSocket
from brisvox.transports import _rest as rest
from brisvox.transports._callbacks import CallbackAddress, Callbacks
from brisvox.transports._carrier import CarrierStream, caller_info, read_start
from brisvox.transports._limits import OPENING_TIMEOUT
from brisvox.transports._markup import dial_markup, stream_markup
from brisvox.transports._reorder import ReorderBuffer
from brisvox.transports._telnyx_signature import valid_signature
from brisvox.transports._websocket import Connection, read_opening

__all__ = ["TelnyxAccount", "TelnyxTransport", "stream_texml", "valid_signature"]

API_URL = "https://api.telnyx.com"
_FORMATS = {("PCMU", 8000, 1): MULAW, ("PCMA", 8000, 1): ALAW}
_SHORTEST_CHUNK = MULAW.size(0.02)
_FROM_TEXML = "brisvox_texml"  # a parameter of ours, since nothing else in a stream says what started it


@attrs.frozen
class TelnyxAccount:
    """The credentials with which a ``TelnyxTransport`` hangs up and transfers calls.

    ``api_url`` must be ``https://``, or ``http://`` on loopback. An unusable value raises ``ConfigError``, which does
    not quote it.
    """

    api_key: str = attrs.field(repr=False, validator=rest.check_secret)
    api_url: str = attrs.field(default=API_URL, validator=rest.check_api_url)


class _MediaFormat(msgspec.Struct):
    encoding: str
    sample_rate: int = 8000
    channels: int = 1


class _Start(msgspec.Struct):
    media_format: _MediaFormat
    call_control_id: str = ""
    user_id: str | None = None
    number: str | None = msgspec.field(default=None, name="from")
    to: str | None = None
    custom_parameters: dict[str, str] | None = None


class _StartMessage(msgspec.Struct):
    start: _Start


class TelnyxTransport(CarrierStream):
    """A call on a two-way Telnyx stream in RTP mode. Make one with ``accept``.

    The agent's audio is mu-law. The caller's may be in either G.711 law, and is put back in order.
    """

    @classmethod
    async def accept(
        cls,
        connection: Connection,
        *,
        account: TelnyxAccount | None = None,
        texml: bool = False,
        within: float = OPENING_TIMEOUT,
    ) -> Self:
        """Wait up to ``within`` seconds (default 5) for the stream to start, and return a transport for ``open_call``.

        ``connection`` is an open trio-websocket connection or ``MessageSocket``. Authenticate its upgrade request
        first: nothing here does. Without ``account``, the call cannot be transferred, and may stay connected after the
        transport closes.

        TeXML calls and Call Control calls are transferred differently. A stream from ``stream_texml`` is recognised.
        For one from TeXML that you wrote yourself, pass ``texml=True``, or a transfer will drop the caller.

        Raises ``TransportError`` if the call does not start in time, or its opening is malformed. On any failure,
        cancellation included, the connection is closed.
        """
        return await read_opening(connection, partial(cls._begin, account, texml), within)

    @classmethod
    def _begin(cls, account: TelnyxAccount | None, texml: bool, socket: MessageSocket, data: bytes) -> Self | None:
        message = read_start(data, _StartMessage)
        return cls(socket, message.start, account, texml) if message else None

    def __init__(self, socket: MessageSocket, start: _Start, account: TelnyxAccount | None, texml: bool) -> None:
        offered = start.media_format
        input_format = _FORMATS.get((offered.encoding.upper(), offered.sample_rate, offered.channels))
        if input_format is None:
            raise TransportError("the stream is not mono G.711 at 8000 Hz: allow only PCMU and PCMA on the connection")
        parameters = dict(start.custom_parameters or {})
        self._texml = parameters.pop(_FROM_TEXML, None) is not None or texml
        self._account_sid = start.user_id or ""
        caller = caller_info("telnyx", start.call_control_id, start.number or "", start.to or "", parameters)
        super().__init__(socket, caller, input_format, _api(account) if account else None)
        self._call_sid = rest.path_segment(start.call_control_id, "call_control_id") if account else ""
        self._reorder = ReorderBuffer(self._meter.counters)
        self._short = b""

    def call_back_at(self, address: CallbackAddress) -> None:
        """For the server. The events of a Call Control call go to the application that started its stream."""
        if self._texml:
            super().call_back_at(address)

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        """Send mu-law audio, then ``mark``. Less than 20 ms is held for more audio, or padded if a mark follows."""
        # Telnyx refuses a chunk under 20 ms. A shorter one waits for more audio, or is padded if a mark follows it.
        audio = self._short + audio
        self._short = b""
        if mark is None and len(audio) < _SHORTEST_CHUNK:
            self._short = audio
        else:
            super().send_audio(audio and audio.ljust(_SHORTEST_CHUNK, MULAW.silence(1)), mark)

    def send_sound(self, audio: bytes) -> None:
        """Queue audio that is not the agent's speech. Its mark pads nothing, which would put gaps in the sound."""
        super().send_audio(b"", SOUND_MARK)
        self.send_audio(audio)

    def clear(self) -> None:
        """Drop the audio that Telnyx has not played."""
        self._short = b""
        super().clear()

    async def aclose(self) -> None:
        """Close the stream and, with an account, hang up unless the caller left or was transferred.

        Takes three seconds at most, even when cancelled. Never raises, and is harmless to repeat.
        """
        # Closing the socket is not documented to end the phone call.
        call = self._call if self._owns_call else None
        self._owns_call = False
        with trio.CancelScope(shield=True):
            await super().aclose()
            try:
                if call:
                    await call.post(f"/calls/{self._call_sid}/actions/hangup", b"{}", within=rest.HANG_UP_TIMEOUT)
            except TransportError:
                self._meter.counters["unconfirmed_hang_ups"] += 1

    async def _request_transfer(self, call: rest.Resource, target: str, ring: int, callbacks: Callbacks | None) -> None:
        if self._texml:
            # Call Control's transfer would leave the document running, and its end hangs up on the caller.
            account_sid = rest.path_segment(self._account_sid, "user_id")
            path = f"/texml/Accounts/{account_sid}/Calls/{self._call_sid}"
            await call.post(path, msgspec.json.encode({"Texml": dial_markup(target, ring, None, callbacks)}))
        else:
            body = msgspec.json.encode({"to": target, "timeout_secs": ring})
            await call.post(f"/calls/{self._call_sid}/actions/transfer", body)

    async def _continue_on(self, stream: Self) -> None:
        self._reorder = ReorderBuffer(self._meter.counters)  # a new stream numbers its chunks afresh
        self._short = b""
        await super()._continue_on(stream)


class _CallsApi:
    def __init__(self, account: TelnyxAccount, account_sid: str, application_sid: str) -> None:
        self._api = _api(account)
        self._path = f"/texml/Accounts/{account_sid}/Calls"
        self._application_sid = application_sid

    async def place(self, to: str, caller_id: str, timeout: int, callbacks: Callbacks, find_machines: bool) -> str:  # noqa: ASYNC109
        fields = {
            "ApplicationSid": self._application_sid,
            "To": to,
            "From": caller_id,
            "Texml": stream_texml(callbacks.stream_url, {}).decode(),
            "Timeout": timeout,
            "StatusCallback": callbacks.status_url,
            "StatusCallbackMethod": "POST",
            "StatusCallbackEvent": "initiated ringing answered completed",
        }
        if find_machines:
            fields["MachineDetection"] = "DetectMessageEnd"
            fields["AsyncAmd"] = True
            fields["AsyncAmdStatusCallback"] = callbacks.status_url
            fields["AsyncAmdStatusCallbackMethod"] = "POST"
        return rest.call_id_in(await self._api.post(self._path, msgspec.json.encode(fields)))

    async def end(self, call_id: str) -> None:
        path = f"{self._path}/{rest.path_segment(call_id, 'CallSid')}"
        await self._api.post(path, b'{"Status":"completed"}', within=rest.HANG_UP_TIMEOUT)


def _api(account: TelnyxAccount) -> rest.Resource:
    return rest.Resource(
        url=f"{account.api_url.rstrip('/')}/v2",
        authorization=f"Bearer {account.api_key}",
        content_type="application/json",
    )


def stream_texml(url: str, parameters: Mapping[str, str]) -> bytes:
    """The answer to a voice webhook: TeXML that connects the call to the ``wss://`` stream at ``url``.

    ``parameters`` come back in ``CallerInfo.parameters``. For a call that you placed, add
    ``"brisvox_direction": "outbound"``.
    """
    # Left to its defaults, Telnyx would expect MP3 from us and reconnect to a call that is over.
    options = {"codec": "PCMU", "bidirectionalMode": "rtp", "bidirectionalCodec": "PCMU", "enableReconnect": "false"}
    return stream_markup({"url": url, **options}, {**parameters, _FROM_TEXML: "true"})
