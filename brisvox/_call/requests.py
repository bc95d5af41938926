"""The two requests that the application or a tool can wait for."""

from typing import Literal

import attrs
import trio

from brisvox.audio import Clip

Heard = Literal["heard", "cut", "unspoken"]
"""What became of something that the agent was asked to say: it played whole, in part, or not at all."""


@attrs.define(eq=False)
class Prompt:
    """Something for the agent to say that is not an answer to the caller."""

    text: str = attrs.field(repr=False)
    """Instructions for the model, or the words of ``clip``."""
    clip: Clip | None = None
    protected: bool = False
    """The caller is muted while it plays."""
    opening: bool = False
    """A greeting or a prompt after silence, which is pointless once the caller has spoken."""
    awaited: bool = False
    """The application is waiting for it, and may collect digits next."""
    outcome: Heard = "unspoken"
    done: trio.Event = attrs.Factory(trio.Event)

    def finish(self, outcome: Heard) -> None:
        self.outcome = outcome
        self.done.set()


@attrs.define(eq=False)
class Collection:
    """A wait for one group of keypad digits. It ends empty at ``give_up_at``, unless the caller has begun to type."""

    length: int | None
    give_up_at: float
    by_tool: bool
    digits: str = attrs.field(default="", repr=False)
    done: trio.Event = attrs.Factory(trio.Event)

    @property
    def finished(self) -> bool:
        return self.done.is_set()

    def finish(self, digits: str = "") -> None:
        if not self.finished:
            self.digits = digits[: self.length]
            self.done.set()
