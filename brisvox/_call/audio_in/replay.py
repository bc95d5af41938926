"""The caller's audio that is not in the history yet, kept so that a new session can hear it."""

from collections import deque

from brisvox.audio import AudioFormat


class Tape:
    """Audio is either kept, or skipped into a short ring from which a pre-roll can be taken.

    A position counts the bytes ever kept.
    """

    def __init__(self, format: AudioFormat, seconds: float, ring_seconds: float) -> None:
        self.end = 0
        self._format = format
        self._limit, self._ring_limit = format.size(seconds), format.size(ring_seconds)
        self._kept = bytearray()
        self._ring, self._ring_size = deque[bytes](), 0  # of frames as they came, which need no copying

    @property
    def audio(self) -> bytes:
        return bytes(self._kept)

    def look_back(self, seconds: float) -> None:
        """Make the ring at least this long."""
        self._ring_limit = self._format.size(seconds)

    def skip(self, audio: bytes) -> None:
        ring = self._ring
        ring.append(audio)
        self._ring_size += len(audio)
        while self._ring_size - len(ring[0]) >= self._ring_limit:
            self._ring_size -= len(ring.popleft())

    def take_pre_roll(self, seconds: float) -> bytes:
        """The last of the audio skipped since any was kept."""
        if not self._ring:
            return b""
        pre_roll = b"".join(self._ring)[-self._format.size(seconds) :]
        self._ring.clear()
        self._ring_size = 0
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
