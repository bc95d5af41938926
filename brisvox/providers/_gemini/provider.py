"""The options of Gemini Live, and the session that they describe."""

from collections.abc import Iterable
from typing import Literal

import attrs

from brisvox._types.checks import positive
from brisvox._types.provider import ProviderCapabilities, SessionConfig
from brisvox.audio import PCM_16K, PCM_24K
from brisvox.errors import ConfigError
from brisvox.providers._access import KeyScheme
from brisvox.providers._codec import Codec, Json, given, merged, milliseconds
from brisvox.providers._gemini import outbound
from brisvox.providers._gemini.codec import LiveCodec, has_history_phase
from brisvox.providers._gemini.models import LEVELS, Model, ThinkingLevel
from brisvox.providers._remote import SocketProvider, one_of

_URL = (
    "wss://generativelanguage.googleapis.com/ws/"
    "google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
)
_Sensitivity = Literal["low", "high"] | None


@attrs.define(eq=False, repr=False)
class GeminiLive(SocketProvider):
    """Google's Gemini Live API. One object serves any number of calls.

    The key comes from ``GEMINI_API_KEY``. All options but ``model`` are keyword-only, and a default of None leaves the
    choice to the service.

      model: default "gemini-3.8-live".
      turn_detection: "server" (the default), or "manual", with which the engine listens locally.
      start_sensitivity, end_sensitivity: "low" or "high". They need "server".
      transcription: whether to transcribe the caller. Default True.
      compression: lets the service drop its oldest turns when its context fills. Default True.
      reconfigure: changes instructions and tools within a session, and not by opening another. Default False.
        Models before 3 cannot, and get another session all the same.
      thinking_level: "minimal", "low", "medium" or "high", for a model that takes one. An extended-thinking model needs
        one, and gets "low" by default.
      resumption: lets a new session carry on from the service's copy of the last, and not from the transcript. The
        service then stores the session. Default False.
      session_limit: the engine replaces a session before it is this many seconds old. Default 590; None is no limit.

    It also takes the options of ``SocketProvider``, such as ``api_key``, ``url`` and ``voice``, but ``ping_after``
    defaults to 10 seconds and ``pong_timeout`` to 40. A missing key, a value out of range or an option that would do
    nothing raises ``ConfigError``.
    """

    name = "gemini"
    key_scheme = KeyScheme("GEMINI_API_KEY", "x-goog-api-key")

    model: str = "gemini-3.8-live"
    turn_detection: Literal["server", "manual"] = attrs.field(
        default="server", kw_only=True, validator=one_of("server", "manual")
    )
    start_sensitivity: _Sensitivity = attrs.field(default=None, kw_only=True, validator=one_of(None, "low", "high"))
    end_sensitivity: _Sensitivity = attrs.field(default=None, kw_only=True, validator=one_of(None, "low", "high"))
    transcription: bool = attrs.field(default=True, kw_only=True, validator=one_of(False, True))
    compression: bool = attrs.field(default=True, kw_only=True)
    reconfigure: bool = attrs.field(default=False, kw_only=True)
    thinking_level: ThinkingLevel | None = attrs.field(default=None, kw_only=True, validator=one_of(None, *LEVELS))
    resumption: bool = attrs.field(default=False, kw_only=True, validator=one_of(False, True))
    session_limit: float | None = attrs.field(default=590.0, kw_only=True, validator=positive)
    ping_after: float = attrs.field(default=10.0, kw_only=True, validator=positive)
    pong_timeout: float = attrs.field(default=40.0, kw_only=True, validator=positive)  # pongs have taken 30 s

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        detector = "start_sensitivity", "end_sensitivity", "end_silence", "prefix_padding"
        self._refuse_unless(self._server_vad, 'turn_detection="server"', *detector)
        self._refuse_unless(self.transcription, "transcription=True", "languages", "keywords")
        levels = self._traits.thinking_levels
        self._refuse_unless(bool(levels), "a model that thinks, such as an extended-thinking one", "thinking_level")
        if self.thinking_level not in (None, *levels):
            raise ConfigError(f"{type(self).__name__}.thinking_level must be one of {levels} for {self.model}")

    @property
    def capabilities(self) -> ProviderCapabilities:
        """What the service can do with these options."""
        return ProviderCapabilities(
            input_formats=(PCM_16K,),
            output_formats=(PCM_24K,),
            any_input_rate=True,
            server_vad=self._server_vad,
            reconfigure=self.reconfigure and not self._traits.before_3,
            may_decline=True,
            transcribes=self.transcription,
            session_limit=self.session_limit,
        )

    @property
    def _server_vad(self) -> bool:
        return self.turn_detection == "server"

    @property
    def _traits(self) -> Model:
        return Model(self.model)

    @property
    def _behavior(self) -> str | None:
        return self._traits.tool_behavior(self.thinking_level)

    def check(self, config: SessionConfig) -> None:
        """Raise ``ConfigError`` for an unusable audio format, or a tool with a type that contains itself."""
        super().check(config)
        outbound.declarations(config.tools, self._behavior)

    def endpoint(self, url: str | None) -> str:
        """``url``, or Google's own."""
        return url or _URL

    def make_codec(self, config: SessionConfig, secrets: Iterable[str]) -> Codec:
        """A codec for the Live protocol."""
        return LiveCodec(
            config,
            server_vad=self._server_vad,
            behavior=self._behavior,
            model=self.model,
            transcribes=self.transcription,
            resumption=self.resumption,
            secrets=secrets,
        )

    def setup_message(self, config: SessionConfig) -> Json:
        """The ``setup`` message for ``config`` and these options."""
        voice = config.voice or self.voice
        speech = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": voice}}} if voice else None
        level = self.thinking_level or self._traits.default_thinking_level
        thinking = {"thinkingLevel": level.upper()} if level else None
        history = {"initialHistoryInClientContent": True} if has_history_phase(config, self._traits) else None
        hints = given(languageCodes=self.languages or None, customVocabulary=self.keywords or None)
        setup = given(
            model=self.model if "/" in self.model else f"models/{self.model}",
            generationConfig=given(responseModalities=["AUDIO"], speechConfig=speech, thinkingConfig=thinking),
            systemInstruction=outbound.instruction(config.instructions) if config.instructions else None,
            tools=outbound.declarations(config.tools, self._behavior) or None,
            realtimeInputConfig={"automaticActivityDetection": self._detector()},
            inputAudioTranscription=hints if self.transcription else None,
            outputAudioTranscription={},
            contextWindowCompression={"slidingWindow": {}} if self.compression else None,
            historyConfig=history,
            sessionResumption=given(handle=config.resume) if self.resumption or config.resume else None,
        )
        return {"setup": merged(setup, self.extra_setup)}

    def _detector(self) -> Json:
        start = self.start_sensitivity
        end = self.end_sensitivity
        return given(
            disabled=not self._server_vad,
            startOfSpeechSensitivity=start and f"START_SENSITIVITY_{start.upper()}",
            endOfSpeechSensitivity=end and f"END_SENSITIVITY_{end.upper()}",
            silenceDurationMs=milliseconds(self.end_silence),
            prefixPaddingMs=milliseconds(self.prefix_padding),
        )
