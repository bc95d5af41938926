"""What the agent has been asked to say, one thing at a time."""

from collections import deque
from math import inf

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.requests import Heard, Prompt


class PromptQueue:
    def __init__(self, speech: AgentSpeech) -> None:
        self._speech = speech
        self._waiting = deque[Prompt]()
        self._current: Prompt | None = None
        self.heard_at = -inf
        """When a prompt last played to its end."""
        self._heard_before = 0  # the count of utterances heard, when the current prompt began

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def pending(self) -> bool:
        return self._current is not None or bool(self._waiting)

    @property
    def under_way(self) -> bool:
        return self._current is not None

    @property
    def awaited(self) -> bool:
        if self._current is not None and self._current.awaited:
            return True
        return bool(self._waiting) and any(prompt.awaited for prompt in self._waiting)

    @property
    def protected(self) -> bool:
        """A protected greeting counts while it waits too, or the caller's "Hello?" would withdraw it."""
        if self._current is not None and self._current.protected:
            return True
        return bool(self._waiting) and any(prompt.protected and prompt.opening for prompt in self._waiting)

    @property
    def opening_waits(self) -> bool:
        return any(prompt.opening for prompt in self._waiting)

    def add(self, prompt: Prompt, *, before_opening: bool = False) -> None:
        if before_opening and self.opening_waits:
            self._waiting.insert(len(self._waiting) - 1, prompt)
        else:
            self._waiting.append(prompt)

    def withdraw(self, prompt: Prompt) -> None:
        """Forget a prompt that has not begun."""
        if prompt in self._waiting:
            self._waiting.remove(prompt)
            prompt.finish("unspoken")

    def begin_next(self) -> Prompt | None:
        if self._current is not None or not self._waiting:
            return None
        self._current = self._waiting.popleft()
        self._heard_before = self._speech.utterances_heard
        return self._current

    def finish(self, outcome: Heard, now: float) -> bool:
        """End the current prompt, if there is one. It is "unspoken" if nothing played, whatever ``outcome`` says."""
        if self._current is None:
            return False
        self._current.finish(outcome if self._speech.utterances_heard > self._heard_before else "unspoken")
        if self._current.outcome == "heard":
            self.heard_at = now
        self._current = None
        return True

    def caller_took_turn(self, now: float) -> list[Prompt]:
        """Returns the openings that had not begun, and now will not."""
        self.finish("cut", now)
        openings = [prompt for prompt in self._waiting if prompt.opening]
        for prompt in openings:
            self.withdraw(prompt)
        return openings

    def close(self, now: float) -> None:
        self.finish("cut", now)
        while self._waiting:
            self.withdraw(self._waiting[0])
