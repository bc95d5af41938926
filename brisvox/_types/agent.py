"""What an application says about its agent."""

from collections import Counter
from collections.abc import Callable, Iterable

import attrs

from brisvox._types.checks import between, positive
from brisvox._types.listening import ListeningSetup
from brisvox._types.tools import Tool
from brisvox.errors import ConfigError


@attrs.frozen(kw_only=True)
class Silence:
    """Prompt a caller who says nothing for ``after`` seconds from the end of playback; in the end, hang up."""

    after: float = attrs.field(default=8.0, validator=positive)
    prompts: int = attrs.field(default=2, validator=between(0, 100))
    prompt: str = "The caller has gone quiet. Briefly ask whether they are still there."
    goodbye: str = "The caller is not answering. Say a brief goodbye."


@attrs.frozen(kw_only=True)
class Keypad:
    """Digits form a group that ends at ``terminator`` (left out), at ``length`` digits, or after ``pause`` seconds."""

    terminator: str = "#"
    length: int = attrs.field(default=32, validator=between(1, 256))
    pause: float = attrs.field(default=3.0, validator=positive)
    to_model: bool = False
    """Also give each group to the model as the caller's turn, which puts it in the transcript."""
    in_report: bool = False


def _tools(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    tools = tuple(tools)
    for tool in tools:
        if not hasattr(tool, "spec"):
            raise ConfigError(f"{getattr(tool, '__name__', type(tool).__name__)} is not a tool: decorate it with @tool")
    for name, count in Counter(tool.spec.name for tool in tools).items():
        if count > 1:
            raise ConfigError(f"{count} tools are named {name}: give each its own with @tool(name=...)")
    return tools


@attrs.frozen
class Agent:
    """An agent's instructions, tools and manners. One object serves any number of calls."""

    instructions: str
    tools: tuple[Tool, ...] = attrs.field(default=(), converter=_tools)
    greeting: str | None = attrs.field(default=None, kw_only=True)
    """Instructions for speaking first, at the start of a call or after a hand-off."""
    protect_greeting: bool = attrs.field(default=False, kw_only=True)
    """The caller is not heard until the greeting has played."""
    interruptible: bool = attrs.field(default=True, kw_only=True)
    """If false, the caller is not heard while the agent speaks."""
    name: str = attrs.field(default="agent", kw_only=True)
    voice: str | None = attrs.field(default=None, kw_only=True)
    silence: Silence | None = attrs.field(default=None, kw_only=True)
    keypad: Keypad = attrs.field(factory=Keypad, kw_only=True)
    listening: ListeningSetup | None = attrs.field(default=None, kw_only=True)
    """That of a call's first agent holds for the whole call."""
    state: Callable[[], object] | None = attrs.field(default=None, kw_only=True)
    """Makes each call's ``ToolContext.state``, unless ``open_call`` is given one."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.instructions, str) or not isinstance(self.greeting, str | None):
            raise ConfigError("an Agent's instructions and greeting must be strings")
