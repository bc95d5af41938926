"""The caller's turns: their transcripts, and which of their audio a new session would still need."""

import enum

import attrs

from brisvox._call.audio_in.replay import ReplayBuffer
from brisvox._call.audio_in.words_in_doubt import WordsInDoubt
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._containers import BoundedDict
from brisvox._types.entries import CallerTurn
from brisvox._types.events import CallerSaid

_MAX_TURNS = 32
_MAX_TEXT = 32_000
_UNREPORTED = 1.0  # speech this recent may not have been reported by the provider yet


class Content(enum.Enum):
    WORDS = enum.auto()
    ONLY_SOUND = enum.auto()
    UNKNOWN = enum.auto()


@attrs.define(eq=False)
class _SpokenTurn:
    entry: int
    at: float
    audio_from: int
    """Its position in the replay buffer."""
    committed_at: float | None = None
    """When the provider gave it a place in the conversation."""
    text: str = ""
    text_in_doubt: bool = False
    """All of it may be the late transcript of the turn before, so its own may be still to come."""

    @property
    def committed(self) -> bool:
        return self.committed_at is not None

    def commit(self, now: float) -> None:
        self.committed_at = now

    def revise(self, text: str) -> bool:
        """Returns whether the text changed. An empty transcript does not erase an earlier one."""
        changed = bool(text) and text != self.text
        self.text = text or self.text
        return changed

    def doubt(self, opening: str) -> None:
        self.text_in_doubt = opening == self.text

    def give_up(self, opening: str) -> None:
        self.text = self.text.removeprefix(opening).lstrip()


class CallerTurns:
    """A turn is *open* until its words are known or it has been answered. Until then its audio is kept for replay."""

    def __init__(self, replay: ReplayBuffer, history: History, reporter: Reporter) -> None:
        self._replay = replay
        self._history = history
        self._reporter = reporter
        self._open: list[_SpokenTurn] = []
        self._by_item = BoundedDict[str, _SpokenTurn](_MAX_TURNS)  # the current session's, for their late transcripts
        self._last_stop = 0  # a position in the replay buffer
        # What a lost session had made of the turn that is being replayed, until the history has words from this one.
        self._replayed_text = ""
        self._in_doubt: tuple[_SpokenTurn, WordsInDoubt] | None = None
        # Numbers in the history:
        self.latest = -1
        self.latest_with_words = -1
        self.latest_answered = -1

    @property
    def has_open_turn(self) -> bool:
        return bool(self._open)

    @property
    def awaits_transcript(self) -> bool:
        return any(turn.committed for turn in self._open)

    @property
    def has_unanswered_words(self) -> bool:
        return self.latest_with_words > self.latest_answered

    def started(self, at: float) -> None:
        self.latest = self._history.reserve()
        self._open.append(_SpokenTurn(self.latest, self._reporter.since_start(at), self._last_stop))
        if len(self._open) > _MAX_TURNS:
            self._close(self._open[0])

    def stopped(self, position: int) -> None:
        self._last_stop = position

    def committed(self, item_id: str, now: float) -> bool:
        """Returns whether this is news."""
        if item_id in self._by_item:
            return False
        if all(turn.committed for turn in self._open):  # some providers report no start
            self.started(now)
            self.stopped(self._replay.end)
        turn = next(turn for turn in self._open if not turn.committed)
        turn.commit(now)
        if self._in_doubt is not None:
            self._in_doubt[1].turn_ended(now)
        self._by_item[item_id] = turn
        return True

    def transcribed(self, item_id: str, text: str, *, final: bool, failed: bool) -> Content:
        """Returns what this transcript newly shows about the turn."""
        if (turn := self._by_item.get(item_id)) is None:
            self._reporter.count("transcripts_dropped")
            return Content.UNKNOWN
        if final:
            self._replayed_text = ""
        changed = turn.revise(text.strip()[:_MAX_TEXT])
        was_open = turn in self._open
        if final if was_open else changed:
            self._close(turn)
        if changed or failed:  # a turn that could not be transcribed may well have had words
            self.latest_with_words = max(self.latest_with_words, turn.entry)
            return Content.WORDS
        if final and not turn.text:
            self._history.drop(turn.entry)
            return Content.ONLY_SOUND
        return Content.UNKNOWN

    def may_have_said(self, item_id: str, text: str, now: float) -> None:
        if (turn := self._by_item.get(item_id)) is None or turn.committed_at is None:
            return
        if turn.text and not turn.text_in_doubt:
            return
        if self._in_doubt is None or self._in_doubt[0] is not turn:
            self._in_doubt = turn, WordsInDoubt(turn.committed_at)
        self._in_doubt[1].grew(text[:_MAX_TEXT], now)

    def answer_began(self) -> None:
        """Close the turns that have words, even if their transcripts are not final."""
        self.mark_answered()
        for turn in [turn for turn in self._open if turn.text]:
            self._close(turn)

    def mark_answered(self) -> None:
        self.latest_answered = self.latest

    def close_all(self) -> None:
        """Close every turn, also those with no transcript, since hearing them again would get a second answer."""
        for turn in list(self._open):
            self._close(turn)

    def let_pass(self) -> None:
        """The open turns were only sounds. No message from the provider need follow, so their audio goes now."""
        self.close_all()
        self._replay.forget(self._last_stop)

    def drop_uncommitted(self) -> None:
        """A turn that the provider never committed, such as a replayed one, leaves its audio to the next."""
        for turn in [turn for turn in self._open if not turn.committed]:
            self._last_stop = min(self._last_stop, turn.audio_from)
            self._close(turn)

    def release_audio(self, *, speaking: bool) -> None:
        """Forget the audio that the history now stands for.

        Call this only when the provider has sent something: a silent one may not have heard the audio at all.
        """
        if self._open:
            self._replay.forget(self._open[0].audio_from)
        elif speaking:
            self._replay.forget(self._last_stop)
        else:
            self._replay.forget(max(self._last_stop, self._replay.position_ago(_UNREPORTED)))

    def session_lost(self) -> None:
        """If it answered a replayed turn and never transcribed it, an earlier session's transcript is all there is."""
        self._keep_words_in_doubt()
        turn = next(iter(self._by_item.values()), None)
        if self._replayed_text and turn is not None and turn not in self._open:
            turn.revise(self._replayed_text)
            self._replayed_text = ""
            self._close(turn)

    def session_changed(self) -> None:
        """The open turns will be heard again, as one."""
        self._by_item.clear()
        if self._open:
            first = self._open[0]
            self._replayed_text = first.text or self._replayed_text
            for turn in self._open:
                self._history.drop(turn.entry)
            self.latest = self._history.reserve()
            self._open = [_SpokenTurn(self.latest, first.at, first.audio_from)]

    def call_ended(self) -> None:
        self.close_all()
        self.session_lost()
        self._replay.forget(self._replay.end)

    def _keep_words_in_doubt(self) -> None:
        """A closed turn will not be heard again, so these words could be lost. To have them twice is less harm."""
        if self._in_doubt is None:
            return
        turn, words = self._in_doubt
        self._in_doubt = None
        if turn not in self._open and turn.revise(f"{turn.text} {words.text}".strip()[:_MAX_TEXT]):
            self._close(turn)
            for later in self._open:
                later.give_up(words.text)

    def _close(self, turn: _SpokenTurn) -> None:
        """Put a turn in the history, or correct it there."""
        if turn in self._open:
            # Replay runs from the first open turn to the present, so an earlier one would bring these words again.
            while turn.text and self._open[0] is not turn:
                self._close(self._open[0])
            self._open.remove(turn)
        if not turn.committed:
            self._history.drop(turn.entry)
            return
        self._history.put(turn.entry, CallerTurn(turn.text, turn.at))
        if turn.text:
            self._replayed_text = ""
            turn.doubt(self._in_doubt[1].text if self._in_doubt else "")
            self._in_doubt = None  # such words are part of this turn's
            self._reporter.emit(CallerSaid(turn.text, turn.entry))
