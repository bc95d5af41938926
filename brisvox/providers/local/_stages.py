"""The replaceable parts of the local provider.

One stage object serves every call at once, and must keep blocking work off the event loop. ``prepare`` is awaited
before each call, so repeats should return at once. A stage that fails raises ``ProviderError``, which ends the
session: the engine opens another unless the error is permanent.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import attrs

from brisvox._types.entries import Entry
from brisvox._types.tools import ToolSpec
from brisvox._types.usage import Usage
from brisvox.audio import AudioFormat, Clip
from brisvox.errors import ProviderError


class SpeechToText(Protocol):
    async def prepare(self) -> None: ...

    async def __call__(self, clip: Clip, /) -> str:
        """The words in ``clip``. Empty if it holds no speech."""


@attrs.frozen
class ChatRequest:
    """``entries`` is the conversation as heard. Instructions for this response alone come last, as a ``Note``."""

    instructions: str = attrs.field(repr=False)
    entries: tuple[Entry, ...] = attrs.field(repr=False)
    tools: tuple[ToolSpec, ...] = ()
    may_call_tools: bool = True


@attrs.frozen(kw_only=True)
class ChatResult:
    tool_calls: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=False)
    """Each is a tool's name and its arguments as JSON text."""
    cut_short: bool = False
    """The model ran out of tokens."""
    usage: Usage = attrs.Factory(Usage)


class Chat(Protocol):
    model: str
    calls_tools: bool

    async def prepare(self) -> None: ...

    async def respond(self, request: ChatRequest, write: Callable[[str], None], /) -> ChatResult:
        """Pass the answer's text to ``write`` as it comes, on the event loop. A barge-in cancels this."""


class Splitter(Protocol):
    """Turns one answer's stream of text into pieces that are ready to be spoken."""

    def feed(self, text: str, /) -> list[str]: ...

    def flush(self) -> list[str]:
        """The answer has ended."""


class TextToSpeech(Protocol):
    voice: str

    @property
    def format(self) -> AudioFormat:
        """That of every clip. Read only after ``prepare``."""

    async def prepare(self) -> None: ...

    async def __call__(self, text: str, /) -> Clip: ...


@attrs.frozen
class Stages:
    speech_to_text: SpeechToText
    chat: Chat
    splitter: Callable[[], Splitter]
    text_to_speech: TextToSpeech


@contextmanager
def stage_errors(stage: str) -> Iterator[None]:
    """Make any failure of a stage a ``ProviderError``. Another exception's text might quote the caller."""
    try:
        yield
    except ProviderError:
        raise
    except Exception as error:
        raise ProviderError(f"the {stage} stage raised {type(error).__name__}") from error
