"""One piece of agent speech, from its first audio until it has been heard or cut."""

import enum

from brisvox.audio import AudioFormat

_MAX_TEXT = 32_000
_FRAME = 0.02


class Generation(enum.Enum):
    OPEN = enum.auto()  # more audio may come
    WHOLE = enum.auto()  # the provider finished it
    BROKEN_OFF = enum.auto()  # no more audio will come, though the provider did not finish it


class Utterance:
    """Times and lengths are in seconds."""

    def __init__(self, format: AudioFormat, item_id: str | None) -> None:
        self.format = format
        self.item_id = item_id
        """Its name in the current session, or None if that session does not know it."""
        self.entry: int | None = None
        """Its place in the history, once it is queued to play."""
        self.text = ""
        self.generation = Generation.OPEN
        self.generated = 0.0
        """The audio that the provider made, played or not."""
        self.sent = 0.0
        self.position = 0.0
        """Where it begins in the playout, once started."""
        self.started_at: float | None = None
        self.heard: float | None = None
        """How much was heard, once it is over."""
        self._unsent = bytearray()

    @property
    def open(self) -> bool:
        return self.generation is Generation.OPEN

    @property
    def whole(self) -> bool:
        return self.generation is Generation.WHOLE

    @property
    def over(self) -> bool:
        return self.heard is not None

    @property
    def interrupted(self) -> bool:
        """Heard to within one frame counts as heard."""
        return not self.whole or (self.heard or 0.0) < self.generated - _FRAME

    @property
    def unsent(self) -> float:
        return self.format.seconds(len(self._unsent))

    def seconds_of(self, audio: bytes) -> float:
        return self.format.seconds(len(audio))

    def place(self, entry: int) -> None:
        self.entry = entry

    def add_audio(self, audio: bytes) -> None:
        self._unsent += audio
        self.generated += self.format.seconds(len(audio))

    def add_unplayed(self, seconds: float) -> None:
        """The provider made more of it, which will not play."""
        if not self.over:
            self.generated += seconds

    def add_text(self, text: str) -> None:
        self.text = (self.text + text)[:_MAX_TEXT]

    def close(self, *, whole: bool) -> None:
        self.generation = Generation.WHOLE if whole else Generation.BROKEN_OFF

    def session_lost(self) -> None:
        self.item_id = None

    def take_audio(self, seconds: float) -> bytes:
        size = self.format.size(seconds)
        audio = bytes(self._unsent[:size])
        del self._unsent[:size]
        return audio

    def start(self, position: float, at: float) -> None:
        self.position = position
        self.started_at = at

    def add_sent(self, seconds: float) -> None:
        self.sent += seconds

    def finish(self, heard: float) -> float:
        """It is over. Returns the audio that was queued and not heard."""
        self.heard = min(heard, self.generated)
        unplayed = self.unsent + self.sent - self.heard
        self._unsent.clear()
        if self.open:
            self.close(whole=False)
        return max(0.0, unplayed)
