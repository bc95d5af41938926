"""What bytes of audio mean."""

from typing import Literal

import attrs

from brisvox.errors import ConfigError

Encoding = Literal["pcm16", "mulaw", "alaw"]
_SILENCE = {"pcm16": b"\0\0", "mulaw": b"\xff", "alaw": b"\xd5"}


@attrs.frozen
class AudioFormat:
    """Mono audio: little-endian 16-bit PCM, or one of the two G.711 laws."""

    encoding: Encoding
    rate: int
    width: int = attrs.field(init=False, repr=False, eq=False)
    bytes_per_second: int = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if self.encoding not in _SILENCE:
            raise ConfigError(f"unknown audio encoding {self.encoding!r}: use pcm16, mulaw or alaw")
        if not 4000 <= self.rate <= 384_000:
            raise ConfigError(f"a sample rate of {self.rate} Hz is outside 4000 to 384000")
        object.__setattr__(self, "width", len(_SILENCE[self.encoding]))
        object.__setattr__(self, "bytes_per_second", self.width * self.rate)

    def size(self, seconds: float) -> int:
        """The bytes in ``seconds`` of audio, in whole samples."""
        return round(seconds * self.rate) * self.width

    def seconds(self, size: int) -> float:
        return size / self.bytes_per_second

    def silence(self, size: int) -> bytes:
        """``size`` bytes of silence."""
        return _SILENCE[self.encoding][:1] * size


def pcm16(rate: int) -> AudioFormat:
    return AudioFormat("pcm16", rate)


MULAW, ALAW = AudioFormat("mulaw", 8000), AudioFormat("alaw", 8000)
PCM_8K, PCM_16K, PCM_24K = pcm16(8000), pcm16(16_000), pcm16(24_000)


@attrs.frozen
class Clip:
    """A whole piece of audio with its format."""

    audio: bytes = attrs.field(repr=False)
    format: AudioFormat

    @property
    def seconds(self) -> float:
        return self.format.seconds(len(self.audio))
