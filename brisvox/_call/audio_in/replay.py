"""The caller's audio that is not in the history yet, kept so that a new session can hear it."""

from brisvox.audio import AudioFormat


class ReplayBuffer:
    """Audio is either kept or skipped. The latest of what was skipped stays at hand, to be put in front of speech.

    A *position* counts the bytes ever kept.
    """

    __slots__ = ("_format", "_kept", "_limit", "_skipped", "_skipped_limit", "end")

    def __init__(self, format: AudioFormat, seconds: float, skipped_seconds: float) -> None:
        self.end = 0
        self._format = format
        self._limit = format.size(seconds)
        self._kept = bytearray()
        self._skipped = bytearray()
        self._skipped_limit = format.size(skipped_seconds)

    @property
    def audio(self) -> bytes:
        return bytes(self._kept)

    def latest(self, seconds: float) -> bytes:
        return bytes(self._kept[-self._format.size(seconds) :])

    def position_ago(self, seconds: float) -> int:
        return self.end - self._format.size(seconds)

    def look_back(self, seconds: float) -> None:
        """From now on, have this much skipped audio at hand."""
        self._skipped_limit = self._format.size(seconds)

    def skip(self, audio: bytes) -> None:
        self._skipped += audio
        if len(self._skipped) > 2 * self._skipped_limit:
            del self._skipped[: -self._skipped_limit]

    def take_pre_roll(self, seconds: float) -> bytes:
        """The last of the audio skipped since any was kept."""
        if not self._skipped:
            return b""
        pre_roll = bytes(self._skipped[-self._format.size(seconds) :])
        self._skipped.clear()
        return pre_roll

    def keep(self, audio: bytes) -> int:
        """Returns how many of the oldest bytes had to go."""
        self._kept += audio
        self.end += len(audio)
        if (excess := len(self._kept) - self._limit) <= 0:
            return 0
        del self._kept[:excess]
        return excess

    def forget(self, before: int) -> None:
        del self._kept[: max(0, len(self._kept) - (self.end - before))]

    def take_all(self) -> bytes:
        audio = self.audio
        self._kept.clear()
        return audio
