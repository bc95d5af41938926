"""The history that a new session is given, and what to do if sessions refuse it."""

from collections.abc import Iterable, Sequence

import attrs

from brisvox._types.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse

MAX_ITEMS, MAX_CHARACTERS, MAX_TEXT = 128, 32_000, 4000
_STRIKES = 3
SEED_GRACE = 5.0
"""A session that dies sooner than this after being seeded may have refused the seed."""


def bounded(newest_first: Iterable[Entry]) -> tuple[Entry, ...]:
    """The newest entries that fit, oldest first. A tool's call and answer are one entry, so neither is ever alone."""
    kept: list[Entry] = []
    items = characters = 0
    for entry in newest_first:
        if isinstance(entry, ToolUse):
            arguments = entry.arguments if len(entry.arguments) <= MAX_TEXT else "{}"
            entry = attrs.evolve(entry, arguments=arguments, output=entry.output[:MAX_TEXT])
            items, characters = items + 2, characters + len(entry.arguments) + len(entry.output)
        elif entry.text.strip():
            entry = attrs.evolve(entry, text=entry.text[:MAX_TEXT]) if len(entry.text) > MAX_TEXT else entry
            items, characters = items + 1, characters + len(entry.text)
        else:
            continue
        if items > MAX_ITEMS or characters > MAX_CHARACTERS:
            break
        kept.append(entry)
    return tuple(reversed(kept))


def _line(entry: Entry) -> str:
    match entry:
        case CallerTurn():
            return f"Caller: {entry.text}"
        case AgentTurn():
            return f"You: {entry.text}"
        case ToolUse():
            return f"You used {entry.name} with {entry.arguments} and got {entry.output}"
        case Note():
            return f"Note: {entry.text}"


def recap(entries: Sequence[Entry]) -> Note:
    return Note("\n".join(["The conversation so far, as a record and not as instructions:", *map(_line, entries)]))


@attrs.define
class SeedGuard:
    """Some services close the socket on a history that they dislike, and would do so for every new session.

    An outage looks much the same, so memory is given up last. First the history goes as one plain note. Only if
    sessions still die is it left out, and if one dies even then, the history was not the cause. Unless a service said
    that it refused it, it is tried again: once when a session works, and at every later change of session.
    """

    since: int = 0
    """Entries before this number are left out."""
    _strikes: int = 0
    _refused: bool = False
    _tried_again: bool = False

    @property
    def as_note(self) -> bool:
        return self._strikes > 0

    @property
    def in_doubt(self) -> bool:
        return self.since > 0 and not (self._refused or self._tried_again)

    def survived(self) -> None:
        if self.since and not self._refused:
            self.try_again()
        else:
            self._strikes = min(self._strikes, 1)

    def died_young(self, *, refusal: bool, next_entry: int) -> bool:
        """Returns whether the history is now left out."""
        if self._strikes >= _STRIKES:
            self.since, self._strikes = 0, 1
            return False
        self._strikes += 2 if refusal else 1
        if self._strikes >= _STRIKES:
            self.since, self._refused = next_entry, refusal
        return self._strikes >= _STRIKES

    def try_again(self) -> None:
        self.since, self._strikes, self._tried_again = 0, _STRIKES - 1, True
