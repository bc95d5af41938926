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
    """How an agent listens when the engine decides the turns. Give it as ``Agent(listening=...)``.

    Share one between calls, so that its models load once. Durations are seconds, and None means the default.

      vad: the ``Vad`` that tells speech from other sound. Default ``WebRtcVad()``.
      silence: the quiet that ends a turn. Default 0.6.
      min_speech: a shorter sound is a click, and neither starts nor prolongs a turn. Default 0.1.
      max_turn: a turn ends at this length, and further speech starts another. Default 30.
      smart_turn: a ``TurnModel``, asked at each pause, which ends the turn sooner or later than ``silence`` would.
      max_pause: the quiet that ends a turn which ``smart_turn`` thinks unfinished. Default 2.5.
      min_interruption: the speech that interrupts the agent, unless ``transcriber`` decides. Default 0.14.
      transcriber: ``async (Clip) -> str``, for speech over the agent. With it, only real words interrupt.
      backchannels: phrases, such as "mm-hmm", that are not real words. Default ``BACKCHANNELS``.
      model_wait: the longest wait for ``smart_turn`` or ``transcriber``, after which durations decide. Default 0.5.
      echo_guard: silences the agent's own voice where it comes back in the caller's audio. Default False.

    A value out of range, or an option that would do nothing, raises ``ConfigError``. Under a provider's VAD only
    ``echo_guard`` applies, and a call with any other option is refused.
    """

    vad: Vad | None = None
    silence: float | None = attrs.field(default=None, validator=between(0.1, 10))
    min_speech: float | None = attrs.field(default=None, validator=between(0, 1))
    max_turn: float | None = attrs.field(default=None, validator=between(1, 600))
    smart_turn: TurnModel | None = None
    max_pause: float | None = attrs.field(default=None, validator=between(0.1, 30))
    min_interruption: float | None = attrs.field(default=None, validator=between(0, 2))
    transcriber: Transcriber | None = None
    backchannels: Collection[str] | None = None
    model_wait: float | None = attrs.field(default=None, validator=between(0.01, 2))
    echo_guard: bool = False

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
        """Load the VAD and the turn model, or raise ``ConfigError``. Each call awaits it; repeats return at once."""
        await (self.vad or WebRtcVad()).prepare()
        if self.smart_turn is not None:
            await self.smart_turn.prepare()

    def check(self, *, server_vad: bool) -> None:
        """Raise ``ConfigError`` if the provider decides turns (``server_vad``), yet an option for turns is set."""
        if server_vad and (given := self._given()):
            raise ConfigError(
                f"the provider's VAD decides turns, so Listening's {', '.join(given)} cannot apply: "
                'pass turn_detection="manual" to the provider, or set only echo_guard'
            )

    def detector(self, format: AudioFormat, listener: TurnListener) -> TurnDetector:
        """For the engine: a new detector, which finds one call's turns in ``format`` and tells ``listener``."""
        rules = Rules(**{name: value for name, value in self._given().items() if name in attrs.fields_dict(Rules)})
        return Detector(format, listener, rules, self.vad or WebRtcVad(), self.transcriber, self.smart_turn)

    def echo_filter(self, caller: AudioFormat, agent: AudioFormat) -> EchoFilter | None:
        """For the engine: a new echo filter for one call with these formats, or None without ``echo_guard``."""
        return EchoGuard(caller, agent) if self.echo_guard else None

    def _given(self) -> dict[str, Any]:
        """The options for local turn detection that were set."""
        options = attrs.asdict(self, recurse=False)
        return {name: value for name, value in options.items() if value is not None and name != "echo_guard"}
