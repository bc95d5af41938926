"""The page's protocol, for any client with a WebSocket: PCM16 in binary messages, all else in JSON."""

from typing import Self

import msgspec

from brisvox._types.caller import CallerInfo
from brisvox._types.events import CallEvent
from brisvox._types.transport import TransportCapabilities, TransportListener
from brisvox.audio import pcm16
from brisvox.errors import TransportError
from brisvox.net._socket import MessageSocket
from brisvox.transports._captions import caption
from brisvox.transports._limits import OPENING_TIMEOUT
from brisvox.transports._websocket import UNREADABLE, Connection, SocketTransport, read_opening

RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000)
MAX_TEXT = 2000
_TEXT_COST = 1.0  # a typed message makes the model answer, so it counts as this many seconds of audio
_NOT_TAKEN = 4000, "The agent cannot take this call. The server's log may say why."


class _Message(msgspec.Struct):
    type: str
    rate: int = 24_000
    name: str | None = None
    digit: str | None = None
    text: str | None = None


_decode = msgspec.json.Decoder(_Message).decode


class BrowserTransport(SocketTransport):
    """A caller who is also shown the call: its transcript, and the names and outcomes of its tool calls."""

    @classmethod
    async def accept(cls, connection: Connection, *, within: float = OPENING_TIMEOUT) -> Self:
        """Wait ``within`` seconds for the client's hello, or close ``connection`` and raise ``TransportError``.

        Authenticate the upgrade request first: nothing here does.
        """
        return await read_opening(connection, cls._begin, within)

    @classmethod
    def _begin(cls, socket: MessageSocket, data: bytes) -> Self:
        hello = _parse(data)
        if hello is None or hello.type != "hello":
            raise TransportError('the first message must be {"type": "hello"}, with an optional whole "rate"')
        if hello.rate not in RATES:
            raise TransportError(f"the rate must be one of {', '.join(map(str, RATES))}")
        return cls(socket, hello.rate)

    def __init__(self, socket: MessageSocket, rate: int) -> None:
        capabilities = TransportCapabilities(input_format=pcm16(rate), output_format=pcm16(rate), keypad=True)
        super().__init__(socket, capabilities, CallerInfo(transport="browser"))
        self._taken = False
        self.watchers.append(self._show)
        self._tell({"type": "ready", "rate": rate, "call_id": self.call_id})

    async def run(self, listener: TransportListener) -> None:
        self._taken = True
        await super().run(listener)

    def send_audio(self, audio: bytes, mark: str | None = None) -> None:
        if audio:
            self._socket.send(audio, binary=True)
        if mark is not None:
            self._tell({"type": "mark", "name": mark})

    def clear(self) -> None:
        self._tell({"type": "clear"})

    def _farewell(self) -> tuple[int, str]:
        return super()._farewell() if self._taken else _NOT_TAKEN

    def _show(self, event: CallEvent) -> None:
        if message := caption(event):
            self._tell(message)

    def _tell(self, message: dict[str, object]) -> None:
        try:
            self._socket.send(msgspec.json.encode(message))
        except UnicodeEncodeError:  # half of a surrogate pair
            self._inflow.counters["unsent_captions"] += 1

    def _receive(self, listener: TransportListener, data: bytes, binary: bool) -> None:
        self._inflow.admit(len(data), len(data) if binary else 0)
        if not binary:
            self._signal(listener, _parse(data))
        elif data:
            listener.audio(data)

    def _signal(self, listener: TransportListener, message: _Message | None) -> None:
        match message:
            case _Message(type="mark", name=str(name)):
                listener.mark(name)
            case _Message(type="digit", digit=str(digit)):
                self._press(listener, digit)
            case _Message(type="text", text=str(text)) if text.strip() and len(text) <= MAX_TEXT:
                self._inflow.admit(0, self.capabilities.input_format.size(_TEXT_COST))
                listener.text(text)
            case None | _Message(type="mark" | "digit" | "text"):
                self._inflow.malformed()
            case _:
                self._inflow.counters["unknown_messages"] += 1


def _parse(data: bytes) -> _Message | None:
    try:
        return _decode(data)
    except UNREADABLE:
        return None
