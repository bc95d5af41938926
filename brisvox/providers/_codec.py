"""What a socket provider's codec must do, and the parts that codecs share."""

import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import msgspec

from brisvox._types.commands import Command
from brisvox._types.signals import ProviderWarning, Signal
from brisvox._types.usage import Usage
from brisvox.errors import ProviderError
from brisvox.providers._service_text import SHORTEST_SECRET, log_service_text

Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)  # ValueError: bad UTF-8 or base64
NOTE = "[note] "

_CODE = re.compile(r"(?:[A-Za-z_.]|\[\d{1,3}\]){1,80}")


class Codec(ABC):
    """Translates one session's wire messages into signals, and its commands into wire messages.

    A codec does no I/O and reads no clock, so it can be tested with bytes alone. A subclass implements ``decode``,
    ``encode``, ``encode_audio`` and ``explain_close``, and passes ``secrets``, the strings that ``safe_code`` must
    never let through, to this class. It reports through two attributes:

      ready: set it to True when the service has accepted the setup. Signals from earlier messages are discarded.
      signals: append each ``Signal`` for the engine, from ``decode`` or ``encode``. They are delivered in order.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.ready = False
        """The service has accepted the setup."""
        self.signals: deque[Signal] = deque()
        """Filled by ``receive`` and ``encode``, and emptied by the session."""
        self.reply: Callable[[Json], None] = lambda message: None
        """Sends a message that ``decode`` owes the service. The session sets it."""
        self._secrets = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]

    def receive(self, message: bytes) -> None:
        """Call ``decode``, and turn a malformed message into a ``ProviderWarning``. The session calls this."""
        try:
            self.decode(message)
        except MALFORMED:
            self.signals.append(ProviderWarning("malformed_message"))

    @abstractmethod
    def decode(self, message: bytes) -> None:
        """Handle one whole message from the service. Ignore a message of an unknown kind.

        Raise ``ValueError`` or ``msgspec.DecodeError`` for a malformed message, which the session survives, and
        ``ProviderError`` to end the session. Any other exception is a bug, and comes out of the provider's ``run``.
        """

    @abstractmethod
    def encode_audio(self, audio: bytes) -> bytes:
        """The text message, as UTF-8, that carries this caller audio. It runs for every frame, so keep it cheap."""

    @abstractmethod
    def encode(self, command: Command) -> list[Json]:
        """The JSON messages that carry out ``command``, in order. There may be none. Must not raise."""

    @abstractmethod
    def explain_close(self, code: int, reason: str) -> ProviderError:
        """The error for a connection that closed with this WebSocket code, which is 1006 if it broke.

        Make it permanent if a new session would fail too. Do not copy ``reason`` into it: the service may have quoted
        the key or the caller there.
        """

    def safe_code(self, code: str) -> str:
        """``code`` if it looks like an error code or a field's path and holds no secret, else ``"unrecognised"``.

        Pass any text of the service's through this before it goes into a signal's code or an error.
        """
        is_code = _CODE.fullmatch(code) and not any(secret in code for secret in self._secrets)
        return code if is_code else "unrecognised"

    def log_text(self, what: str, text: str | None) -> None:
        """Show the service's own ``text`` at debug level and in ``brisvox check``, with secrets removed.

        ``what`` says in our words what it is, such as "an error". The session does this for a close's reason.
        """
        log_service_text(what, text, self._secrets)


def dump(message: Json) -> bytes:
    # Not msgspec, which raises on the lone surrogates that typed text or a tool's result can hold.
    return json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=dict).encode(errors="replace")


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """``extra`` laid over ``base``, at every depth."""
    result = dict(base)
    for key, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if nested else value
    return result


def given(**fields: object) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def split_usage(*, input: tuple[int, int], cached: tuple[int, int], output: tuple[int, int]) -> Usage:
    """Counts that do not overlap, from pairs of (all tokens, audio tokens) in which the input includes the cached."""
    text = max(input[0] - input[1], 0)
    audio = input[1]
    cached_text = min(max(cached[0] - cached[1], 0), text)
    cached_audio = min(max(cached[0] - cached_text, cached[1]), audio)
    return Usage(
        input_text=text - cached_text,
        input_audio=audio - cached_audio,
        cached_text=cached_text,
        cached_audio=cached_audio,
        output_text=max(output[0] - output[1], 0),
        output_audio=output[1],
    )
