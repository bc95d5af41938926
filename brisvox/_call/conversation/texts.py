"""Notes and typed turns, which wait while the model is responding or a tool call is unanswered."""

import attrs

from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.entries import CallerTurn, Note
from brisvox._types.events import CallerSaid

_MAX_WAITING = 64


@attrs.define(kw_only=True, eq=False, repr=False)
class TextQueue:
    """A typed turn that may not interrupt the agent is *held*: it does not begin until the agent has finished."""

    _history: History
    _reporter: Reporter
    _waiting: list[CallerTurn | Note] = attrs.field(init=False, factory=list)
    _held: list[CallerTurn | Note] = attrs.field(init=False, factory=list)

    @property
    def has_turn(self) -> bool:
        """A typed turn has begun, and has yet to reach the model."""
        return bool(self._waiting) and any(isinstance(entry, CallerTurn) for entry in self._waiting)

    @property
    def has_held_turn(self) -> bool:
        return bool(self._held)

    def add_note(self, text: str, now: float) -> None:
        self._add(self._waiting, Note(text, self._reporter.since_start(now)))

    def add_turn(self, text: str, now: float, *, held: bool) -> None:
        self._add(self._held if held else self._waiting, CallerTurn(text, self._reporter.since_start(now)))

    def release_held(self) -> None:
        while self._held:
            self._add(self._waiting, self._held.pop(0))

    def deliver(self, first: list[str], now: float) -> bool:
        """Tell the model the notes in ``first``, and then all that waits. Returns whether there was anything."""
        self._history.tell_untold()
        entries = [*(Note(text, self._reporter.since_start(now)) for text in first), *self._waiting]
        self._waiting.clear()
        for entry in entries:
            number = self._history.tell(entry)
            if isinstance(entry, CallerTurn):
                self._reporter.emit(CallerSaid(entry.text, number))
        return bool(entries)

    def _add(self, queue: list[CallerTurn | Note], entry: CallerTurn | Note) -> None:
        if len(queue) >= _MAX_WAITING:
            queue.pop(0)
            self._reporter.problem("texts_dropped", f"more than {_MAX_WAITING} notes or typed messages were waiting")
        queue.append(entry)
