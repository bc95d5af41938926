"""The sessions that a fake of Gemini Live has stored for resumption."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from brisvox._containers import BoundedDict
from brisvox._types.entries import Entry, ToolUse
from brisvox.testing._service import FakeSession

_MAX_HANDLES = 1024


class Stored(NamedTuple):
    session: FakeSession
    conversation: tuple[Entry, ...]


class HandleStore:
    """A handle brings back the conversation as it was when the handle was issued, and nothing later."""

    def __init__(self) -> None:
        self._stored = BoundedDict[str, Stored](_MAX_HANDLES)
        self._numbers = count(1)

    def issue(self, session: FakeSession) -> str:
        handle = f"handle-{next(self._numbers)}"
        self._stored[handle] = Stored(session, _finished(session.conversation))
        return handle

    def find(self, handle: str) -> Stored | None:
        return self._stored.get(handle)

    def clear(self) -> None:
        self._stored.clear()


def _finished(conversation: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(entry for entry in conversation if not isinstance(entry, ToolUse) or entry.output)
