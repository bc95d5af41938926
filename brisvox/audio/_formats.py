"""What bytes of audio mean."""

from typing import Literal

import attrs

from brisvox.errors import ConfigError

Encoding = Literal["pcm16", "mulaw", "alaw"]
_SILENCE = {"pcm16": b"\0\0", "mulaw": b"\xff", "alaw": b"\xd5"}


@attrs.frozen
class AudioFormat:
    """What bytes of mono audio mean.

    ``encoding`` is "pcm16" (signed, little-endian), or one of the two G.711 laws, "mulaw" and "alaw". ``rate`` is in
    samples a second, from 4000 to 384000. Anything else raises ``ConfigError``. ``width``, the bytes in a sample, and
    ``bytes_per_second`` follow from them.
    """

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
        """How long ``size`` bytes of audio last."""
        return size / self.bytes_per_second

    def silence(self, size: int) -> bytes:
        """``size`` bytes of silence."""
        return _SILENCE[self.encoding][:1] * size


def pcm16(rate: int) -> AudioFormat:
    """The format of 16-bit PCM at ``rate`` samples a second, which must be from 4000 to 384000."""
    return AudioFormat("pcm16", rate)


MULAW = AudioFormat("mulaw", 8000)
ALAW = AudioFormat("alaw", 8000)
PCM_8K = pcm16(8000)
PCM_16K = pcm16(16_000)
PCM_24K = pcm16(24_000)


@attrs.frozen
class Clip:
    """A whole piece of audio: its bytes, with no header, and their format."""

    audio: bytes = attrs.field(repr=False)
    format: AudioFormat

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return self.format.seconds(len(self.audio))
