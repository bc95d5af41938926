"""What a socket provider's codec must do, and the parts that codecs share."""

import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from brisvox._types.commands import Command
from brisvox._types.signals import ProviderWarning, Signal
from brisvox._types.usage import Usage
from brisvox.errors import ProviderError

Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)  # ValueError: bad UTF-8 or base64
NOTE = "[note] "

_CODE = re.compile(r"(?:[A-Za-z_.]|\[\d{1,3}\]){1,80}")
_SHORTEST_SECRET = 8  # anything shorter is a placeholder, and would match inside honest codes


class Codec(ABC):
    """One session's translation between wire messages and our commands and signals. No I/O and no clock."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.ready = False
        """The service has accepted the setup."""
        self.signals: deque[Signal] = deque()
        """Filled by ``receive`` and ``encode``, and emptied by the session."""
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]

    def receive(self, message: bytes) -> None:
        """Take whatever the service sent. Raises only ``ProviderError``."""
        try:
            self._decode(message)
        except MALFORMED:
            self.signals.append(ProviderWarning("malformed_message"))

    @abstractmethod
    def _decode(self, message: bytes) -> None: ...

    @abstractmethod
    def encode_audio(self, audio: bytes) -> bytes: ...

    @abstractmethod
    def encode(self, command: Command) -> list[Json]:
        """The messages that carry out ``command``, if it takes any."""

    @abstractmethod
    def explain_close(self, code: int, reason: str) -> ProviderError:
        """What a close means, in our words: ``reason`` may quote the key or the caller."""

    def _safe(self, code: str) -> str:
        """A service's code or field path, unless it could be anything else."""
        is_code = _CODE.fullmatch(code) and not any(secret in code for secret in self._secrets)
        return code if is_code else "unrecognised"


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
    text, audio = max(input[0] - input[1], 0), input[1]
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
