"""How the Live models differ, as far as their names tell."""

import re
from typing import Literal

import attrs

ThinkingLevel = Literal["minimal", "low", "medium", "high"]
LEVELS: tuple[ThinkingLevel, ...] = ("minimal", "low", "medium", "high")

_VERSION = re.compile(r"gemini-(?:live-)?(\d+)(?:\.(\d+))?")


@attrs.frozen
class Model:
    """A name that holds no version is taken for a model like 3.8, which may take any thinking level."""

    name: str = ""

    @property
    def before_3(self) -> bool:
        """It has no ``contextUpdate`` and no history phase, and any text that it is sent may cut off its answer."""
        return self._version < (3, 0)

    @property
    def thinking_levels(self) -> tuple[ThinkingLevel, ...]:
        if self._always_thinks:
            return LEVELS[1:]
        return () if "gemini-3.8-live" in self.name else LEVELS

    @property
    def default_thinking_level(self) -> ThinkingLevel | None:
        return "low" if self._always_thinks else None  # it refuses a setup that names none

    def tool_behavior(self, level: ThinkingLevel | None) -> str | None:
        """Blocking wherever the model allows it, because it may invent the result of a tool that does not block."""
        if self._always_thinks or (self._version >= (4, 0) and level not in (None, "minimal")):
            return "NON_BLOCKING"
        return "BLOCKING" if self._version >= (3, 8) else None  # earlier models block unasked

    @property
    def _always_thinks(self) -> bool:
        return "extended-thinking" in self.name

    @property
    def _version(self) -> tuple[int, int]:
        found = _VERSION.search(self.name.rpartition("/")[2])
        return (int(found[1]), int(found[2] or 0)) if found else (3, 8)
