"""One piece of agent speech, from its first audio until it has been heard or cut."""

import enum
from math import inf

from brisvox._call.audio_out.screening import Screening, Sentence
from brisvox._call.audio_out.words import Cut, Timed, split_heard
from brisvox._types.report import CutBy
from brisvox._types.speech import Guardrail
from brisvox.audio import AudioFormat, Clip

_MAX_TEXT = 32_000
_FRAME = 0.02
_KEEP_SENT = 2.0  # enough to go back to the start of a word that was cut


class Generation(enum.Enum):
    OPEN = enum.auto()  # more audio may come
    WHOLE = enum.auto()  # the provider finished it
    BROKEN_OFF = enum.auto()  # no more audio will come, though the provider did not finish it


class Origin(enum.Enum):
    MODEL = enum.auto()
    CLIP = enum.auto()  # the session is told its words as soon as they have been heard
    ASIDE = enum.auto()  # a clip during a tool. The session is told once it has had the tool's answer
    FILLER = enum.auto()  # the session is not told, and its answer does not wait for long
    KEYS = enum.auto()  # tones, which are in no event and no entry


class Utterance:
    """Times and lengths are in seconds."""

    __slots__ = (
        "_audio", "_keep_size", "_screening", "_sent_size", "_shown", "_taken", "_timings", "cut_by", "entry", "format",
        "generated", "generation", "guardrail", "heard", "item_id", "origin", "position", "refused", "sent",
        "started_at", "text",
    )  # fmt: skip

    def __init__(self, format: AudioFormat, item_id: str | None, origin: Origin = Origin.MODEL) -> None:
        self.format = format
        self.origin = origin
        self.guardrail: Guardrail | None = None
        self.cut_by: CutBy | None = None
        """Set if it was stopped, and did not run out."""
        self._screening: Screening | None = None
        self.refused = False
        self._shown = 0  # the characters that have been given out as they played
        self._taken = 0  # the bytes that have gone to be sent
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
        return (len(self._audio) - self._sent_size) / self.format.bytes_per_second

    @property
    def ready(self) -> float:
        """How much of what is unsent may be sent now."""
        if self._screening is None:
            return self.unsent
        return max(0.0, min(self.unsent, round(self._screening.playable - self.format.seconds(self._taken), 6)))

    @property
    def held(self) -> bool:
        """Some of its audio, which may be still to come, waits for the guardrail."""
        return self._screening is not None and self._screening.playable < inf

    @property
    def allowed(self) -> int:
        """The characters of its text that no guardrail has yet to allow."""
        return len(self.text) if self._screening is None else self._screening.allowed

    def screen(self, guardrail: Guardrail, *, text_first: bool) -> None:
        self.guardrail = guardrail
        self._screening = Screening(text_first=text_first)

    def next_sentence(self) -> Sentence | None:
        """The next for the guardrail to check."""
        if self._screening is None or self.refused or self.cut_by:
            return None
        return self._screening.next_sentence(self.text, growing=self.open)

    def allow(self, end: int) -> None:
        assert self._screening is not None
        self._screening.allow(self.text, end)

    def refuse(self) -> None:
        self.refused = True

    def cut(self, by: CutBy) -> None:
        self.cut_by = by

    def new_words(self, heard: str) -> str:
        """What ``heard`` adds to the words that this has returned before."""
        words = heard[self._shown :]
        self._shown += len(words)
        return words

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
            if self._screening is not None:
                self._screening.text_added(len(self.text), self.generated)
            if ends_at is not None:
                self.add_timing(len(self.text), ends_at)

    def add_timing(self, length: int, seconds: float) -> None:
        """One that goes backwards, or beyond the text, is ignored."""
        last = self._timings[-1] if self._timings else Timed(0, 0.0)
        if last.length < length <= len(self.text) and seconds >= last.seconds:
            self._timings.append(Timed(length, seconds))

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
        size = self.format.size(seconds if self._screening is None else min(seconds, self.ready))
        audio = bytes(self._audio[self._sent_size : self._sent_size + size])
        self._taken += len(audio)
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
