"""What the application asks the agent to say, one thing at a time, each when the floor is free."""

from collections import deque
from typing import Literal

import attrs
import trio

from brisvox._call.conversation.responses import Want
from brisvox._call.conversation.turn_taking import Turns
from brisvox.audio import Clip
from brisvox.errors import BrisvoxError

Heard = Literal["heard", "cut", "unspoken"]
_MAX_QUEUED = 32


@attrs.define(eq=False)
class Speech:
    text: str
    """Instructions for the model, or the words of ``clip``."""
    clip: Clip | None = None
    protected: bool = False
    opening: bool = False
    """A greeting or a prompt, which is pointless once the caller has spoken."""
    outcome: Heard = "unspoken"
    done: trio.Event = attrs.Factory(trio.Event)


class Speeches:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._queue = deque[Speech]()
        self._current: Speech | None = None
        self._epoch = turns.epoch
        self._heard_before = 0

    @property
    def pending(self) -> bool:
        return self._current is not None or bool(self._queue)

    @property
    def protected(self) -> bool:
        current = self._current
        return (current is not None and current.protected) or any(s.protected and s.opening for s in self._queue)

    @property
    def greeting_waits(self) -> bool:
        return any(speech.opening for speech in self._queue)

    def add(self, speech: Speech) -> None:
        self._queue.append(speech)

    def check_room(self) -> None:
        if len(self._queue) >= _MAX_QUEUED:
            raise BrisvoxError(f"{_MAX_QUEUED} replies are already waiting: await one before asking for the next")

    def withdraw(self, speech: Speech) -> None:
        """Forget a speech that has not begun."""
        if speech in self._queue:
            self._queue.remove(speech)
            speech.done.set()

    def advance(self, now: float) -> None:
        turns = self._turns
        if turns.epoch != self._epoch:
            self._epoch = turns.epoch
            self._finish("cut")
            for speech in [speech for speech in self._queue if speech.opening]:
                self.withdraw(speech)
        if not turns.idle:
            return
        self._finish("heard")
        if self._queue:
            speech = self._current = self._queue.popleft()
            self._heard_before = turns.voice.utterances_heard
            if speech.clip is None:
                turns.responses.owe(Want(speech.text))
            else:
                turns.voice.play(speech.clip, speech.text, now)
            turns.wake()

    def close(self) -> None:
        self._finish("cut")
        while self._queue:
            self.withdraw(self._queue[0])

    def _finish(self, outcome: Heard) -> None:
        if (speech := self._current) is not None:
            self._current = None
            if self._turns.voice.utterances_heard > self._heard_before:
                speech.outcome = outcome
            speech.done.set()
