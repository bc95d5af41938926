"""The conversation as it was heard, and the part of it that a new session is given."""

from collections.abc import Iterable, Iterator
from math import inf

from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import AddHistory
from brisvox._types.entries import Entry
from brisvox._types.trimming import characters_in, fit_history

MAX_ENTRIES = 20_000
_SEED_ITEMS = 128
_SEED_CHARACTERS = 32_000
_SEED_TEXT = 4000


class History:
    """Entries in spoken order. A place is reserved when something begins, and filled when its outcome is known.

    The current session normally knows an entry already, because it heard or said it. If it does not, as when it
    was opened after the place was reserved, it is sent the entry when the place is filled.
    """

    def __init__(self, earlier: Iterable[Entry], session: CurrentSession, reporter: Reporter) -> None:
        self._entries: dict[int, Entry | None] = dict(enumerate(earlier))
        self._session = session
        self._reporter = reporter
        self._unknown_to_session: set[int] = set()
        self._next_number = len(self._entries)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self._entries.values() if entry is not None)

    @property
    def first_unfilled(self) -> int:
        return next((number for number, entry in self._entries.items() if entry is None), self._next_number)

    def reserve(self, *, unknown_to_session: bool = False) -> int:
        number = self._next_number
        self._next_number += 1
        self._entries[number] = None
        if unknown_to_session:
            self._unknown_to_session.add(number)
        if len(self._entries) > MAX_ENTRIES:
            self.drop(next(iter(self._entries)))
            self._reporter.count("history_entries_dropped")
        return number

    def put(self, number: int, entry: Entry) -> None:
        """Fill a place, or correct it."""
        if number in self._entries:
            self._entries[number] = entry
        if number in self._unknown_to_session:
            self._unknown_to_session.remove(number)
            if entries := _for_model([entry]):
                self._session.send(AddHistory(entries))

    def drop(self, number: int) -> None:
        self._entries.pop(number, None)
        self._unknown_to_session.discard(number)

    def tell(self, entry: Entry) -> int:
        """Add an entry, and send it to the session."""
        number = self.reserve(unknown_to_session=True)
        self.put(number, entry)
        return number

    def seed(self, since: int, before: float = inf) -> tuple[Entry, ...]:
        """What a new session is told, of the entries numbered from ``since`` up to ``before``."""
        return _for_model(self._newest_first(since, before))

    def session_changed(self) -> None:
        self._unknown_to_session = {number for number, entry in self._entries.items() if entry is None}

    def _newest_first(self, since: int, before: float) -> Iterator[Entry]:
        for number, entry in reversed(self._entries.items()):
            if number < since:
                return
            if entry is not None and number < before:
                yield entry


def _for_model(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return fit_history([each for each in entries if characters_in(each)][::-1], _SEED_CHARACTERS, ()).entries
