"""Fitting a history into a model's budget, losing first what is easiest to get again."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import attrs

from brisvox._types.entries import AgentTurn, CallerTurn, Entry, ToolUse

_LONG_TEXT = 4000
_OPENING = 4  # entries at the start of a call, in which callers say who they are and what they want
_RECENT = 8  # entries at its end, which the caller's next words are likely to refer to
_MAX_IN_FLIGHT = 16
_MAX_IN_FLIGHT_SIZE = 128 * 1024
_LEFT_OUT = '"This old result is left out. Call the tool again if it is needed."'

_Shed = Callable[[Entry], Entry | None]


@attrs.frozen
class Fitted:
    entries: tuple[Entry, ...]
    shed: int
    """How many entries were shortened or left out."""


def characters_in(entry: Entry) -> int:
    return len(entry.arguments) + len(entry.output) if isinstance(entry, ToolUse) else len(entry.text)


def fit_history(entries: Sequence[Entry], characters: int, look_ups: Collection[str]) -> Fitted:
    """Shed entries until they fit in ``characters``. ``look_ups`` names the read-only tools.

    What the model has yet to reply to is *in flight*: the caller's last turn, and the results and notes since the
    agent last spoke. It is kept whole, on top of the budget. A tool's call and answer are one entry, so neither is
    ever kept alone.
    """
    in_flight = _in_flight(entries)
    older = [index for index in range(len(entries)) if index not in in_flight]
    kept = dict(enumerate(entries))
    excess = sum(characters_in(entries[index]) for index in older) - characters
    for shed, indexes in _steps(older, look_ups):
        for index in indexes:
            if excess <= 0:
                break
            if (entry := kept.get(index)) is None:
                continue
            excess -= characters_in(entry)
            if (smaller := shed(entry)) is None:
                del kept[index]
            else:
                kept[index] = smaller
                excess += characters_in(smaller)
    whole = sum(entry is entries[index] for index, entry in kept.items())
    return Fitted(tuple(kept.values()), len(entries) - whole)


def _in_flight(entries: Sequence[Entry]) -> set[int]:
    newest_first = range(len(entries) - 1, -1, -1)
    found = set()
    size = 0
    for index in newest_first[:_MAX_IN_FLIGHT]:
        entry = entries[index]
        if isinstance(entry, AgentTurn) or size >= _MAX_IN_FLIGHT_SIZE:
            break
        if not isinstance(entry, CallerTurn):
            found.add(index)
            size += characters_in(entry)
    last_turn = next((index for index in newest_first if isinstance(entries[index], CallerTurn)), None)
    return found if last_turn is None else found | {last_turn}


def _steps(older: Sequence[int], look_ups: Collection[str]) -> Iterator[tuple[_Shed, Sequence[int]]]:
    """Each way of shedding, with the entries to try it on, oldest first."""

    def is_look_up(entry: Entry) -> bool:
        return isinstance(entry, ToolUse) and entry.name in look_ups

    yield (lambda entry: _without_result(entry) if is_look_up(entry) else entry), older
    yield _shortened, older
    yield (lambda entry: None if is_look_up(entry) else entry), older
    yield partial(_unless, AgentTurn), older[:-_RECENT]
    yield partial(_unless, CallerTurn), older[_OPENING:-_RECENT]
    yield (lambda entry: None), [*older[_OPENING:], *older[:_OPENING]]


def _unless(kind: type, entry: Entry) -> Entry | None:
    return None if isinstance(entry, kind) else entry


def _without_result(entry: Entry) -> Entry:
    assert isinstance(entry, ToolUse)
    return attrs.evolve(entry, output=_LEFT_OUT) if len(entry.output) > len(_LEFT_OUT) else entry


def _shortened(entry: Entry) -> Entry:
    """A tool's arguments stay whole, because half of a JSON text is refused."""
    if isinstance(entry, ToolUse):
        return attrs.evolve(entry, output=entry.output[:_LONG_TEXT]) if len(entry.output) > _LONG_TEXT else entry
    return attrs.evolve(entry, text=entry.text[:_LONG_TEXT]) if len(entry.text) > _LONG_TEXT else entry
