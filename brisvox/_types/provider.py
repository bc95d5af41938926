"""The interface between the engine and a speech-to-speech model."""

from abc import ABC, abstractmethod
from typing import NoReturn, Protocol

import attrs

from brisvox._types.commands import Command
from brisvox._types.signals import Signal
from brisvox._types.tools import ToolSpec
from brisvox.audio import AudioFormat, pcm16


@attrs.frozen(kw_only=True)
class ProviderCapabilities:
    """What a provider can do, as configured. Formats are listed best first."""

    input_formats: tuple[AudioFormat, ...]
    output_formats: tuple[AudioFormat, ...]
    any_input_rate: bool = False
    """It also takes PCM16 at the caller's own rate."""
    server_vad: bool = True
    """It decides turns. If not, the engine listens locally and sends ``StartTurn`` and ``CommitTurn``."""
    truncation: bool = False
    reconfigure: bool = False
    """It can change instructions and tools in a live session. If not, the engine replaces the session."""
    may_decline: bool = False
    """A completed response with no output is the model's choice, not a fault to retry."""
    session_limit: float | None = None
    response_timeout: float = 8.0
    """The longest that a response that is due may show no progress."""

    def input_for(self, caller: AudioFormat) -> AudioFormat:
        if caller in self.input_formats:
            return caller
        return pcm16(caller.rate) if self.any_input_rate else _nearest(self.input_formats, caller)

    def output_for(self, caller: AudioFormat) -> AudioFormat:
        return caller if caller in self.output_formats else _nearest(self.output_formats, caller)


def _nearest(formats: tuple[AudioFormat, ...], caller: AudioFormat) -> AudioFormat:
    """A change of encoding costs far less than a change of rate, and holds no audio back."""
    return next((format for format in formats if format.rate == caller.rate), formats[0])


@attrs.frozen(kw_only=True)
class SessionConfig:
    instructions: str
    tools: tuple[ToolSpec, ...] = ()
    voice: str | None = None
    """The agent's choice, which overrides the provider's."""
    input_format: AudioFormat
    output_format: AudioFormat
    seeded: bool = False
    """The first thing sent will be a non-empty ``AddHistory``, perhaps minutes after connecting."""


class Session(Protocol):
    """A live session. Its methods never block, never raise, and never call the listener before they return."""

    @property
    def congested(self) -> bool:
        """The service is not keeping up, so audio should be held back."""

    def send_audio(self, audio: bytes) -> None:
        """Whole samples in the session's input format, a second at most."""

    def send(self, command: Command) -> None:
        """Commands and audio reach the service in the order given."""


class SessionListener(Protocol):
    def ready(self, session: Session) -> None:
        """The service accepted the setup. Called once, before any signal."""

    def signal(self, signal: Signal) -> None: ...


class Provider(ABC):
    """Opens sessions. One provider object serves any number of calls at once."""

    name: str
    model: str

    @property
    @abstractmethod
    def capabilities(self) -> ProviderCapabilities:
        """Read only after ``prepare``."""

    async def prepare(self) -> None:  # noqa: B027
        """Do the slow work that all calls share, such as loading models. Repeats return at once."""

    def check(self, config: SessionConfig) -> None:  # noqa: B027
        """Raise ``ConfigError`` if ``config`` cannot be honoured."""

    @abstractmethod
    async def run(self, config: SessionConfig, listener: SessionListener) -> NoReturn:
        """Hold one session until cancelled, or raise ``ProviderError``. The engine times the connect.

        Cancellation releases everything within about a second. The listener's exceptions come out unchanged.
        """
