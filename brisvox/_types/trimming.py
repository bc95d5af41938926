"""Fitting a history into a model's budget."""

from collections.abc import Iterable
from math import inf

from brisvox._types.entries import Entry, ToolUse


def characters_in(entry: Entry) -> int:
    return len(entry.arguments) + len(entry.output) if isinstance(entry, ToolUse) else len(entry.text)


def newest_that_fit(
    newest_first: Iterable[Entry], *, characters: int, items: float = inf, at_least: int = 0
) -> tuple[Entry, ...]:
    """The newest entries within both limits, oldest first, but never fewer than ``at_least``.

    A tool's call and its answer are two items to a model. They are one entry, so neither is ever kept alone.
    """
    kept: list[Entry] = []
    for entry in newest_first:
        characters -= characters_in(entry)
        items -= 2 if isinstance(entry, ToolUse) else 1
        if (characters < 0 or items < 0) and len(kept) >= at_least:
            break
        kept.append(entry)
    return tuple(reversed(kept))
