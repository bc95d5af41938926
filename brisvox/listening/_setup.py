"""How an agent listens."""

from collections.abc import Collection
from typing import Any

import attrs

from brisvox._types.checks import between
from brisvox._types.listening import EchoFilter, TurnDetector, TurnListener
from brisvox.audio import AudioFormat
from brisvox.errors import ConfigError
from brisvox.listening._detector import Detector, Transcriber, TurnModel
from brisvox.listening._echo import EchoGuard
from brisvox.listening._rules import Rules
from brisvox.listening._vad import Vad, WebRtcVad

_NEEDS = {
    "backchannels": ("transcriber",),
    "max_pause": ("smart_turn",),
    "model_wait": ("smart_turn", "transcriber"),
}


@attrs.frozen(kw_only=True)
class Listening:
    """Give it as ``Agent(listening=...)``. Durations are seconds, and None means the default.

    Under a provider's VAD only ``echo_guard`` applies, and setting anything else is refused.
    """

    vad: Vad | None = None
    """``WebRtcVad()`` by default."""
    silence: float | None = attrs.field(default=None, validator=between(0.1, 10))
    """The quiet that ends a turn."""
    min_speech: float | None = attrs.field(default=None, validator=between(0, 1))
    """A shorter sound is a click: it neither starts nor prolongs a turn."""
    max_turn: float | None = attrs.field(default=None, validator=between(1, 600))
    smart_turn: TurnModel | None = None
    """Asked at each pause, to end the turn sooner or later than ``silence`` would."""
    max_pause: float | None = attrs.field(default=None, validator=between(0.1, 30))
    """The quiet that ends a turn which ``smart_turn`` thinks unfinished."""
    min_interruption: float | None = attrs.field(default=None, validator=between(0, 2))
    """The speech that it takes to interrupt the agent, unless ``transcriber`` finds a real word in less."""
    transcriber: Transcriber | None = None
    """``async (Clip) -> str``, for speech over the agent. With it, backchannels and noises do not interrupt."""
    backchannels: Collection[str] | None = None
    model_wait: float | None = attrs.field(default=None, validator=between(0.01, 2))
    """The longest wait for ``smart_turn`` or ``transcriber``, after which durations alone decide."""
    echo_guard: bool = False
    """Silence the agent's own voice where it comes back on the caller's line."""

    def __attrs_post_init__(self) -> None:
        given = self._given()
        for name, needs in _NEEDS.items():
            if name in given and given.keys().isdisjoint(needs):
                raise ConfigError(f"Listening.{name} has no effect without {' or '.join(needs)}: add that, or drop it")
        for name, method, example in (("vad", "stream", "SileroVad()"), ("smart_turn", "is_finished", "SmartTurn()")):
            if name in given and (isinstance(given[name], type) or not hasattr(given[name], method)):
                raise ConfigError(f"Listening.{name} must be an object such as {example}")
        if self.transcriber is not None and not callable(self.transcriber):
            raise ConfigError("Listening.transcriber must be an async function from a Clip to its text")
        if isinstance(self.backchannels, str):
            raise ConfigError("Listening.backchannels must be a collection of phrases, not one string")

    async def prepare(self) -> None:
        await (self.vad or WebRtcVad()).prepare()
        if self.smart_turn is not None:
            await self.smart_turn.prepare()

    def check(self, *, server_vad: bool) -> None:
        if server_vad and (given := self._given()):
            raise ConfigError(
                f"the provider's VAD decides turns, so Listening's {', '.join(given)} cannot apply: "
                'pass turn_detection="manual" to the provider, or set only echo_guard'
            )

    def detector(self, format: AudioFormat, floor: TurnListener) -> TurnDetector:
        rules = Rules(**{name: value for name, value in self._given().items() if name in attrs.fields_dict(Rules)})
        return Detector(format, floor, rules, self.vad or WebRtcVad(), self.transcriber, self.smart_turn)

    def echo_filter(self, caller: AudioFormat, agent: AudioFormat) -> EchoFilter | None:
        return EchoGuard(caller, agent) if self.echo_guard else None

    def _given(self) -> dict[str, Any]:
        """The options for local turn detection that were set."""
        options = attrs.asdict(self, recurse=False)
        return {name: value for name, value in options.items() if value is not None and name != "echo_guard"}
