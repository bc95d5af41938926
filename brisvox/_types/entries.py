"""The entries of a conversation as it was heard. ``at`` is in seconds from the start of their call."""

import attrs


@attrs.frozen
class CallerTurn:
    """What the caller said or typed. ``text`` is empty if no transcript arrived."""

    text: str
    at: float = 0.0


@attrs.frozen
class AgentTurn:
    """The words of the agent that were played, which lasted ``seconds``."""

    text: str
    at: float = 0.0
    seconds: float = 0.0
    interrupted: bool = False


@attrs.frozen
class ToolUse:
    """A tool call with the answer that the model got. Both are JSON text, though a model's arguments may be broken."""

    name: str
    arguments: str
    output: str
    at: float = 0.0


@attrs.frozen
class Note:
    """Text for the model that nobody spoke, such as a tool's late result."""

    text: str
    at: float = 0.0


Entry = CallerTurn | AgentTurn | ToolUse | Note
