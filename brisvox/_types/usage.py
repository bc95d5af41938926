"""What a provider bills for."""

import attrs


@attrs.frozen
class Usage:
    """Token counts that do not overlap: cached tokens are not counted again as input."""

    input_text: int = 0
    input_audio: int = 0
    cached_text: int = 0
    cached_audio: int = 0
    output_text: int = 0
    output_audio: int = 0
    transcription_tokens: int = 0
    transcription_seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in _KINDS))


_KINDS = tuple(attrs.fields_dict(Usage))


@attrs.frozen(kw_only=True)
class Prices:
    """One model's prices in your currency: per million tokens, and per minute of transcription."""

    input_text: float = 0.0
    input_audio: float = 0.0
    cached_text: float = 0.0
    cached_audio: float = 0.0
    output_text: float = 0.0
    output_audio: float = 0.0
    transcription_tokens: float = 0.0
    transcription_minute: float = 0.0

    def cost(self, usage: Usage) -> float:
        """What ``usage`` comes to at these prices."""
        tokens: float = sum(getattr(usage, k) * getattr(self, k) for k in _KINDS if k != "transcription_seconds")
        return tokens / 1e6 + usage.transcription_seconds / 60 * self.transcription_minute
