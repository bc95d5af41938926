"""The conversation as it was heard."""

from collections.abc import Iterable, Iterator
from math import inf

from brisvox._call.session.history_fallback import bounded
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.reporter import Reporter
from brisvox._types.commands import AddHistory
from brisvox._types.entries import Entry

MAX_ENTRIES = 20_000


class History:
    """Entries in spoken order. A place is reserved when something begins, and filled when its outcome is known.

    The serving session normally takes part in whatever fills a place. Where it does not, because it was opened
    meanwhile, it is sent the entry when the place is filled.
    """

    def __init__(self, earlier: Iterable[Entry], serving: Serving, reporter: Reporter) -> None:
        self._entries: dict[int, Entry | None] = dict(enumerate(earlier))
        self._serving, self._reporter = serving, reporter
        self._unknown: set[int] = set()  # places that the serving session knows nothing of
        self._next_number = len(self._entries)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self._entries.values() if entry is not None)

    @property
    def first_unsettled(self) -> int:
        return next((number for number, entry in self._entries.items() if entry is None), self._next_number)

    def reserve(self, *, unknown: bool = False) -> int:
        number, self._next_number = self._next_number, self._next_number + 1
        self._entries[number] = None
        if unknown:
            self._unknown.add(number)
        if len(self._entries) > MAX_ENTRIES:
            self.drop(next(iter(self._entries)))
            self._reporter.count("history_entries_dropped")
        return number

    def put(self, number: int, entry: Entry) -> None:
        """Fill a place, or correct it."""
        if number in self._entries:
            self._entries[number] = entry
        if number in self._unknown:
            self._unknown.remove(number)
            if entries := bounded([entry]):
                self._serving.send(AddHistory(entries))

    def drop(self, number: int) -> None:
        self._entries.pop(number, None)
        self._unknown.discard(number)

    def tell(self, entry: Entry) -> int:
        """Add an entry, and send it to the session."""
        number = self.reserve(unknown=True)
        self.put(number, entry)
        return number

    def seed(self, since: int, before: float = inf) -> tuple[Entry, ...]:
        """What a new session is told, of the entries numbered from ``since`` up to ``before``."""
        return bounded(self._newest_first(since, before))

    def session_changed(self) -> None:
        self._unknown = {number for number, entry in self._entries.items() if entry is None}

    def _newest_first(self, since: int, before: float) -> Iterator[Entry]:
        for number, entry in reversed(self._entries.items()):
            if number < since:
                return
            if entry is not None and number < before:
                yield entry
