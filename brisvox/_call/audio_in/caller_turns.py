"""The caller's side of the conversation: turns, their transcripts, and which audio a new session would still need."""

import attrs

from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.entries import CallerTurn
from brisvox._types.events import CallerSaid

_MAX_TURNS = 32
_MAX_TEXT = 32_000
_UNNOTICED = 1.0  # speech this recent may not have been reported by the provider yet


@attrs.define(eq=False)
class _Turn:
    entry: int
    at: float
    tape_from: int
    committed: bool = False
    text: str = ""


class Hearing:
    """A turn is open until its words are known or it has been answered. Until then its audio stays on the tape."""

    def __init__(self, uplink: Uplink, history: History, reporter: Reporter) -> None:
        self._uplink, self._history, self._reporter = uplink, history, reporter
        self._open: list[_Turn] = []
        self._items: dict[str, _Turn] = {}  # the serving session's latest, kept for their late transcripts
        self._last_stop = 0

    @property
    def has_open_turn(self) -> bool:
        return bool(self._open)

    def started(self, at: float) -> None:
        self._open.append(_Turn(self._history.reserve(), self._reporter.since_start(at), self._last_stop))
        if len(self._open) > _MAX_TURNS:
            self._settle(self._open[0])

    def stopped(self) -> None:
        self._last_stop = self._uplink.tape.end

    def committed(self, item_id: str, now: float) -> None:
        if item_id in self._items:
            return
        if all(turn.committed for turn in self._open):
            self.started(now)
        turn = self._items[item_id] = next(turn for turn in self._open if not turn.committed)
        turn.committed = True
        if len(self._items) > _MAX_TURNS:
            del self._items[next(iter(self._items))]

    def text(self, item_id: str, text: str, *, final: bool) -> None:
        if (turn := self._items.get(item_id)) is None:
            self._reporter.count("transcripts_dropped")
            return
        text, is_open = text.strip()[:_MAX_TEXT], turn in self._open
        changed, turn.text = text and text != turn.text, text or turn.text
        if (final and is_open) or (changed and not is_open):
            self._settle(turn)
        if final and not turn.text:
            self._history.drop(turn.entry)  # it was only noise

    def answer_began(self) -> None:
        for turn in [turn for turn in self._open if turn.text]:
            self._settle(turn)

    def answered(self) -> None:
        """Also closes turns that have no transcript, since hearing them again would get a second answer."""
        for turn in list(self._open):
            self._settle(turn)

    def drop_uncommitted(self) -> None:
        """A turn that the provider never committed, such as a replayed one, leaves its audio to the next."""
        for turn in [turn for turn in self._open if not turn.committed]:
            self._last_stop = min(self._last_stop, turn.tape_from)
            self._settle(turn)

    def release_audio(self, *, speaking: bool) -> None:
        """Forget the audio that the history now stands for. Only a sign of life from the provider justifies this."""
        tape = self._uplink.tape
        if self._open:
            tape.forget(self._open[0].tape_from)
        elif speaking:
            tape.forget(self._last_stop)
        else:
            tape.forget(max(self._last_stop, tape.end - self._uplink.format.size(_UNNOTICED)))

    def session_changed(self) -> None:
        """The open turns will be heard again, as one."""
        self._items.clear()
        if self._open:
            first = self._open[0]
            for turn in self._open:
                self._history.drop(turn.entry)
            self._open = [_Turn(self._history.reserve(), first.at, first.tape_from)]

    def _settle(self, turn: _Turn) -> None:
        if turn in self._open:
            # The tape is replayed from the first open turn to its end, so an earlier one would bring these words again.
            while turn.text and self._open[0] is not turn:
                self._settle(self._open[0])
            self._open.remove(turn)
        if not turn.committed:
            self._history.drop(turn.entry)
            return
        self._history.put(turn.entry, CallerTurn(turn.text, turn.at))
        if turn.text:
            self._reporter.emit(CallerSaid(turn.text, turn.entry))
