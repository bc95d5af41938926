"""What a tool may ask of its call."""

from typing import Protocol

from brisvox._types.agent import Agent


class CallControls(Protocol):
    """The synchronous methods record a request and return. Call them on the event loop's thread."""

    def hang_up(self) -> None:
        """End the call once the goodbye has played."""

    def transfer(self, number: str) -> None:
        """Send the caller to ``number`` once the agent has finished speaking. ``ConfigError`` if that cannot be."""

    def hand_off(self, agent: Agent) -> None:
        """Let ``agent`` take over, with the history. ``ConfigError`` if the call cannot honour its options."""

    def note(self, text: str) -> None:
        """Tell the model something, without making it speak."""

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0) -> str:
        """The next group of keypad digits, kept from the model and the report. Empty if no key comes in ``wait``."""
