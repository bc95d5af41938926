"""The options of OpenAI Realtime, and the session that they describe."""

from collections.abc import Iterable
from typing import Literal
from urllib.parse import parse_qs, urlencode, urlsplit

import attrs

from brisvox._types.checks import between, positive
from brisvox._types.provider import ProviderCapabilities, SessionConfig
from brisvox.audio import ALAW, MULAW, PCM_24K, AudioFormat
from brisvox.errors import ConfigError
from brisvox.providers._access import KeyScheme
from brisvox.providers._codec import Codec, Json, given, merged, milliseconds
from brisvox.providers._openai.codec import RealtimeCodec
from brisvox.providers._openai.outbound import agent_settings
from brisvox.providers._remote import SocketProvider, one_of

_URL = "wss://api.openai.com/v1/realtime"
_FORMATS: dict[AudioFormat, Json] = {
    PCM_24K: {"type": "audio/pcm", "rate": 24_000},
    MULAW: {"type": "audio/pcmu"},
    ALAW: {"type": "audio/pcma"},
}
_TAKE_LISTS = ("gpt-transcribe", "gpt-live-transcribe")  # other transcribers take one language and no keywords


@attrs.define(eq=False, repr=False)
class OpenAIRealtime(SocketProvider):
    """OpenAI's Realtime API, or a compatible server at ``url``. One object serves any number of calls.

    The key comes from ``OPENAI_API_KEY``. All options but ``model`` are keyword-only, and a default of None leaves the
    choice to the service.

      model: default "gpt-realtime-2.1".
      turn_detection: "server" (the default), "semantic", or "manual", with which the engine listens locally.
      threshold: how loud speech must be, from 0 to 1. Needs "server".
      eagerness: "low", "medium" or "high". Needs "semantic".
      noise_reduction: "near_field" or "far_field".
      transcription: the model that transcribes the caller. Default "gpt-transcribe"; None turns it off.
      speed: of the agent's speech, from 0.25 to 1.5.
      g711: whether the server takes phone audio as it is. Default True.
      truncation: whether the server can forget audio that the caller did not hear. Default True.
      session_limit: the engine replaces a session before it is this many seconds old. Default 3600; None is no limit.

    It also takes the options of ``SocketProvider``, such as ``api_key``, ``url`` and ``voice``. A missing key, a value
    out of range or an option that would do nothing raises ``ConfigError``.
    """

    name = "openai"
    key_scheme = KeyScheme("OPENAI_API_KEY", "Authorization", "Bearer ")

    model: str = "gpt-realtime-2.1"
    turn_detection: Literal["server", "semantic", "manual"] = attrs.field(
        default="server", kw_only=True, validator=one_of("server", "semantic", "manual")
    )
    threshold: float | None = attrs.field(default=None, kw_only=True, validator=between(0, 1))
    eagerness: Literal["low", "medium", "high"] | None = attrs.field(
        default=None, kw_only=True, validator=one_of(None, "low", "medium", "high")
    )
    noise_reduction: Literal["near_field", "far_field"] | None = attrs.field(
        default=None, kw_only=True, validator=one_of(None, "near_field", "far_field")
    )
    transcription: str | None = attrs.field(default="gpt-transcribe", kw_only=True)
    speed: float | None = attrs.field(default=None, kw_only=True, validator=between(0.25, 1.5))
    g711: bool = attrs.field(default=True, kw_only=True)
    truncation: bool = attrs.field(default=True, kw_only=True)
    session_limit: float | None = attrs.field(default=3600.0, kw_only=True, validator=positive)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        mode = self.turn_detection
        self._refuse_unless(mode == "server", 'turn_detection="server"', "threshold", "end_silence", "prefix_padding")
        self._refuse_unless(mode == "semantic", 'turn_detection="semantic"', "eagerness")
        if not isinstance(self.transcription, str | None):
            raise ConfigError("OpenAIRealtime.transcription must be a transcription model's name, or None")
        self._refuse_unless(bool(self.transcription), "a transcription model", "languages")
        self._refuse_unless(self._takes_lists, 'transcription="gpt-transcribe"', "keywords")
        if len(self.languages) > 1 and not self._takes_lists:
            raise ConfigError(f'{self.transcription} takes one language: give one, or transcription="gpt-transcribe"')

    @property
    def capabilities(self) -> ProviderCapabilities:
        """What the service can do with these options."""
        formats = tuple(_FORMATS) if self.g711 else (PCM_24K,)
        return ProviderCapabilities(
            input_formats=formats,
            output_formats=formats,
            server_vad=self.turn_detection != "manual",
            truncation=self.truncation,
            reconfigure=True,
            transcribes=bool(self.transcription),
            session_limit=self.session_limit,
        )

    @property
    def _takes_lists(self) -> bool:
        return (self.transcription or "").startswith(_TAKE_LISTS)

    def endpoint(self, url: str | None) -> str:
        """``url`` or OpenAI's own, with ``model`` added to its query unless it names one."""
        parts = urlsplit(url or _URL)
        if "model" not in parse_qs(parts.query):
            parts = parts._replace(query=f"{parts.query}&{urlencode({'model': self.model})}".lstrip("&"))
        return parts.geturl()

    def make_codec(self, config: SessionConfig, secrets: Iterable[str]) -> Codec:
        """A codec for the Realtime protocol."""
        return RealtimeCodec(config.instructions, secrets)

    def setup_message(self, config: SessionConfig) -> Json:
        """The ``session.update`` event for ``config`` and these options."""
        audio_in = given(
            format=_FORMATS[config.input_format],
            transcription=self._transcriber(),
            noise_reduction={"type": self.noise_reduction} if self.noise_reduction else None,
        )
        audio_out = given(format=_FORMATS[config.output_format], voice=config.voice or self.voice, speed=self.speed)
        session = {
            **agent_settings(config.instructions, config.tools),
            "output_modalities": ["audio"],
            "audio": {"input": {**audio_in, "turn_detection": self._detector()}, "output": audio_out},
        }
        return {"type": "session.update", "session": merged(session, self.extra_setup)}

    def _detector(self) -> Json | None:
        if self.turn_detection == "manual":
            return None
        return given(
            type=f"{self.turn_detection}_vad",
            create_response=True,
            interrupt_response=True,
            threshold=self.threshold,
            silence_duration_ms=milliseconds(self.end_silence),
            prefix_padding_ms=milliseconds(self.prefix_padding),
            eagerness=self.eagerness,
        )

    def _transcriber(self) -> Json | None:
        if not self.transcription:
            return None
        if self._takes_lists:
            return given(model=self.transcription, languages=self.languages or None, keywords=self.keywords or None)
        return given(model=self.transcription, language=next(iter(self.languages), None))
