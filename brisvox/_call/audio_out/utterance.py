"""One piece of agent speech, from its first audio until it has been heard or cut."""

import enum

from brisvox._call.audio_out.words import Cut, Timed, split_heard
from brisvox.audio import AudioFormat, Clip

_MAX_TEXT = 32_000
_FRAME = 0.02
_KEEP_SENT = 2.0  # enough to go back to the start of a word that was cut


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
        self._timings: list[Timed] = []
        self._audio = bytearray()  # the last of what was sent, and then what was not
        self._sent_size = 0
        self._keep_size = format.size(_KEEP_SENT)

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
    def has_all_its_audio(self) -> bool:
        """The provider said when its words end, and the audio reaches that far."""
        if not self._timings:
            return False
        length, seconds = self._timings[-1]
        return length == len(self.text) and seconds <= self.generated + _FRAME

    @property
    def unsent(self) -> float:
        return self.format.seconds(len(self._audio) - self._sent_size)

    def seconds_of(self, audio: bytes) -> float:
        return self.format.seconds(len(audio))

    def place(self, entry: int) -> None:
        self.entry = entry

    def add_audio(self, audio: bytes) -> None:
        self._audio += audio
        self.generated += self.format.seconds(len(audio))

    def add_unplayed(self, seconds: float) -> None:
        """The provider made more of it, which will not play."""
        if not self.over:
            self.generated += seconds

    def add_text(self, text: str, ends_at: float | None = None) -> None:
        if text and len(self.text) < _MAX_TEXT:
            self.text = (self.text + text)[:_MAX_TEXT]
            if ends_at is not None:
                self._timings.append(Timed(len(self.text), ends_at))

    def split_text(self, heard: float) -> Cut:
        return split_heard(self.text, heard, self.generated, whole=self.whole, timings=self._timings)

    def rest(self, heard: float) -> tuple[Clip, str]:
        """The audio and the words from the first word that was not wholly heard. Ask before ``finish``."""
        cut = self.split_text(heard)
        audio_starts_at = self.generated - self.format.seconds(len(self._audio))
        offset = self.format.size(max(0.0, (cut.unheard_from if self.text else heard) - audio_starts_at))
        return Clip(bytes(self._audio[offset:]), self.format), cut.unheard

    def close(self, *, whole: bool) -> None:
        self.generation = Generation.WHOLE if whole else Generation.BROKEN_OFF

    def session_lost(self) -> None:
        self.item_id = None

    def take_audio(self, seconds: float) -> bytes:
        size = self.format.size(seconds)
        audio = bytes(self._audio[self._sent_size : self._sent_size + size])
        excess = max(0, self._sent_size + len(audio) - self._keep_size)
        del self._audio[:excess]
        self._sent_size += len(audio) - excess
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
        self._audio.clear()
        self._sent_size = 0
        if self.open:
            self.close(whole=False)
        return max(0.0, unplayed)
