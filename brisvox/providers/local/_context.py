"""What one session's chat model is told."""

import attrs

from brisvox._containers import BoundedDict
from brisvox._types.commands import RequestResponse
from brisvox._types.entries import CallerTurn, Entry, Note, ToolUse
from brisvox._types.tools import ToolSpec
from brisvox._types.trimming import characters_in, fit_history
from brisvox.providers.local._kept import Kept
from brisvox.providers.local._stages import ChatRequest

MAX_ENTRIES = 2000
MAX_CHARACTERS = 24_000


@attrs.define(repr=False)
class Context:
    """The newest part of the conversation. An entry keeps its place while its text is awaited or cut."""

    instructions: str
    tools: tuple[ToolSpec, ...]
    kept: Kept = attrs.Factory(Kept)
    _entries: dict[str, Entry] = attrs.Factory(lambda: BoundedDict(MAX_ENTRIES))
    _added: int = 0

    def add(self, entry: Entry) -> str:
        """Append ``entry`` and return its item id."""
        self._added += 1
        item_id = f"item_{self._added}"
        self._entries[item_id] = entry
        return item_id

    def replace(self, item_id: str, entry: Entry) -> None:
        if item_id in self._entries:
            self._entries[item_id] = entry

    def request(self, command: RequestResponse) -> ChatRequest | None:
        """What to ask the model. None if a turn without words is all that there is to answer."""
        entries = [entry for entry in self._entries.values() if characters_in(entry)]
        if command.instructions:
            entries.append(Note(command.instructions))
        elif self._ends_in_noise() and not (entries and isinstance(entries[-1], CallerTurn | ToolUse)):
            return None
        fitted = fit_history(entries, MAX_CHARACTERS, {tool.name for tool in self.tools if tool.read_only})
        offered = tuple(tool for tool in self.tools if tool.name not in command.withheld)
        return ChatRequest(self.instructions, fitted.entries, offered, command.tools, _kept=self.kept)

    def _ends_in_noise(self) -> bool:
        return next(reversed(self._entries.values()), None) == CallerTurn("")
